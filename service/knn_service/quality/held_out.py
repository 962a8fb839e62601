"""Stand-ins for a model that have not learned from the rows that they score.

What a model learned from labels is a projection, a guide, or settings that tuning chose. Each is scored only on rows
that it did not see, if need be by fitting it again without them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.model import Choices, Model, SplitColumns, State, fit_state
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
    if tuned is None:
        yield from _cross_fitted(model, None, split, places, np.arange(len(places)), None, for_all=for_all)
        return
    columns = SplitColumns(group_column=tuned.group_column, time_column=tuned.time_column)
    tuning_split = split if columns == split.columns else Split.of(model, columns)
    is_left = np.ones(len(places), bool)
    for fold in tuned.folds:
        span = Span(fold.low, fold.high)
        own = np.flatnonzero(span.holds(tuning_split.keys[places]) & is_left)
        is_left[own] = False
        other_split = None if split.columns in (columns, BY_ROW) else split
        if len(own):
            yield from _cross_fitted(model, fold.settings, other_split, places, own, tuning_split.shown_to(span))
    if is_left.any() and (for_all or is_left.all()):
        yield from _cross_fitted(model, None, split, places, np.flatnonzero(is_left), None, for_all=for_all)


def _cross_fitted(
    model: Model,
    settings: FoldChoices | None,
    split: Split | None,
    places: np.ndarray,
    own: np.ndarray,
    shown: np.ndarray | None,
    *,
    for_all: bool = False,
) -> Iterator[Scorer]:
    """Under these settings or the model's own, having learned only from the rows `shown` and outside `split`'s fold."""
    choices = Choices(**dict(settings or model.settings) | {"tuned": None})
    if not choices.learns or split is None:
        yield from _stand_in(model, choices, shown, own)
    elif settings is None and split.columns == BY_ROW and model.state.guide:
        yield from _by_guide_fold(model, places, own)
    elif settings is None and split.columns == BY_ROW and not (split.groups or for_all):
        assert model.state.projection
        is_unseen = hashes_of_ids(model, model.rows.at(places[own])) <= (model.state.projection.held_out or 0)
        if is_unseen.any():
            yield Scorer(model, own[is_unseen])
        else:
            yield from _cross_fitted(model, None, split, places, own, None, for_all=True)
    else:
        for fold in split.folds(places[own]):
            outside = split.shown_to(fold) if shown is None else split.shown_to(fold) & shown
            yield from _stand_in(model, choices, outside, own[fold.holds(split.keys[places[own]])])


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
