"""Stand-ins for a model that have not learned from the rows that they score.

What a model learned from labels is a projection, a guide, or settings that tuning chose. Each is scored only on rows
that it did not see, if need be by fitting it again without them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.errors import Invalid, refusal
from knn_service.model import Choices, Model, Settings, SplitColumns, State, fit_state
from knn_service.model.guide.fitting import fold_of
from knn_service.model.settings import VOTE_SETTINGS, FoldChoices
from knn_service.quality.split import BY_ROW, Span, Split, hashes_of_ids
from knn_service.tables import Table


class Scorer(NamedTuple):
    """A model with the same rows in the same order, and which of the asked places it is to score, as indexes."""

    model: Model
    own: np.ndarray


def scorers(model: Model, split: Split, places: np.ndarray, *, for_all: bool = False) -> Iterator[Scorer]:
    """Each is gone before the next is built. Some places may get none, unless one is needed `for_all`."""
    tuned = model.settings.tuned
    everyone = np.arange(len(places))
    if tuned is None:
        yield from _under_own_settings(model, split, places, everyone, for_all)
        return
    columns = SplitColumns(group_column=tuned.group_column, time_column=tuned.time_column)
    keys_split = split if columns == split.columns else split_as_tuned(model, columns)
    keys = keys_split.keys[places]
    is_left = np.ones(len(places), bool)
    for fold in tuned.folds:
        span = Span(fold.low, fold.high)
        own = np.flatnonzero(span.holds(keys) & is_left)
        is_left[own] = False
        choices = _untuned(fold.settings)
        if choices.learns and split.columns not in (columns, BY_ROW):
            yield from _fold_by_fold(model, choices, split, places, own, keys_split.shown_to(span))
        else:
            yield from _stand_in(model, choices, keys_split.shown_to(span), own)
    if not (for_all or is_left.all()):  # of the others, tuning has seen all but those that came after it
        is_left &= (keys >= tuned.folds[-1].high) & (tuned.time_column is not None)
    if is_left.any():
        yield from _under_own_settings(model, split, places, everyone[is_left], for_all)


def split_as_tuned(model: Model, columns: SplitColumns) -> Split:
    """By columns that tuning was given, and that this request does not name."""
    try:
        return Split.of(model, columns)
    except Invalid:
        detail = "The rows can no longer be split as they were for tuning; tune again, or set tuned to null."
        raise refusal("tuned", detail) from None


def _untuned(settings: FoldChoices | Settings) -> Choices:
    return Choices(**dict(settings) | {"tuned": None})


def _under_own_settings(
    model: Model, split: Split, places: np.ndarray, own: np.ndarray, for_all: bool
) -> Iterator[Scorer]:
    choices = _untuned(model.settings)
    if not choices.learns:
        return _stand_in(model, choices, None, own)
    if split.columns == BY_ROW and model.state.guide:
        return _by_guide_fold(model, places, own)
    if split.columns == BY_ROW and model.state.projection and not (split.groups or for_all):
        is_unseen = hashes_of_ids(model, model.rows.at(places[own])) <= (model.state.projection.held_out or 0)
        if is_unseen.any():
            return iter([Scorer(model, own[is_unseen])])
    return _fold_by_fold(model, choices, split, places, own, np.ones(model.n_rows, bool))


def _fold_by_fold(
    model: Model, choices: Choices, split: Split, places: np.ndarray, own: np.ndarray, shown: np.ndarray
) -> Iterator[Scorer]:
    """Each learns from the rows `shown` that are outside its fold."""
    for fold in split.folds(places[own]) if len(own) else ():
        yield from _stand_in(model, choices, shown & split.shown_to(fold), own[fold.holds(split.keys[places[own]])])


def _stand_in(model: Model, choices: Choices, shown: np.ndarray | None, own: np.ndarray) -> Iterator[Scorer]:
    if not len(own):
        return
    choices = choices.model_copy(update={"k": choices.k and min(choices.k, model.n_rows)})
    changed = {name for name, value in choices if (value or None) != (getattr(model.settings, name) or None)}
    if changed <= VOTE_SETTINGS and not choices.learns:
        yield Scorer(model.voting_by(choices), own)
        return
    learned_from = None if shown is None or shown.sum() < 2 else np.flatnonzero(shown)
    yield from _rebuilt(model, lambda table: fit_state(table, choices, learned_from), own)


def _rebuilt(model: Model, state_of: Callable[[Table], State], own: np.ndarray) -> Iterator[Scorer]:
    with work.temporarily():
        table = model.rows.table()
        stand_in = Model.restore(state_of(table), table)
    with work.holding(stand_in.nbytes):
        yield Scorer(stand_in, own)


def _by_guide_fold(model: Model, places: np.ndarray, own: np.ndarray) -> Iterator[Scorer]:
    """A row's score is from a guide that did not see it, and here so are the features' weights."""
    guide = model.state.guide
    assert guide
    folds = fold_of(model.rows.hashes(model.rows.at(places[own])), guide.n_folds)
    for fold in np.unique(folds):
        state = model.state.model_copy(update={"guide": guide.model_copy(update={"weights": guide.fold_weights[fold]})})
        yield from _rebuilt(model, lambda table, state=state: state, own[folds == fold])  # type: ignore[misc]
