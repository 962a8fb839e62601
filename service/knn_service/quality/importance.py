"""The score that a model loses without each of its features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knn_service import work
from knn_service.errors import Invalid
from knn_service.model import Model
from knn_service.model.nca import Examples
from knn_service.quality.held_out import scorers
from knn_service.quality.split import Split
from knn_service.quality.tuning.feature_weights import relevance
from knn_service.quality.tuning.objectives import Ballots, Objective
from knn_service.quality.tuning.trials import Vote, gathered, predict_held_out, true_targets
from knn_service.tables import Table, list_name

MOST_FEATURES = 100
MOST_ROWS = 2000
MOST_CELLS = 1 << 21  # rows times features, over all the refits
FEWEST_ROWS = 200


def importance(model: Model) -> dict[str, float]:
    """In tuning's default objective, on a fixed sample, highest first. A vector counts as one feature."""
    groups = _groups(model)
    limit = int(np.clip(MOST_CELLS / len(groups) / model.schema.width, FEWEST_ROWS, MOST_ROWS))
    if model.n_rows > limit:
        table = model.rows.table(model.rows.sample(limit))
        k = max(1, min(model.settings.k, limit // 4))
        model = Model.restore(
            model.state.model_copy(update={"settings": model.settings.model_copy(update={"k": k})}), table
        )
    if model.settings.k >= model.n_rows:
        return {}
    split = Split.of(model)
    places = split.scorable()
    dropped = [[], *groups.values()]
    parts = []
    for scorer, own in scorers(model, split, places):
        parts.append((own, [_ballots(scorer, split, places[own], each) for each in dropped]))
    truth = true_targets(model, np.sort(np.concatenate([own for own, _ in parts])))
    objective = Objective.of(model)
    scores = []
    for number in range(len(dropped)):
        ballots = gathered([(own, found[number]) for own, found in parts])
        scores.append(float(objective.score(objective.losses(ballots, truth).mean(axis=0), truth)[0]))
    lost = {name: scores[0] - score for name, score in zip(groups, scores[1:], strict=True)}
    return dict(sorted(lost.items(), key=lambda item: -item[1]))


def _groups(model: Model) -> dict[str, list[int]]:
    """The places among the values of each feature or vector. Of many, those that say most about the label alone."""
    groups: dict[str, list[int]] = {}
    for name, place in zip(model.schema.names, model.schema.places, strict=True):
        groups.setdefault(list_name(name), []).append(place)
    if len(groups) <= MOST_FEATURES:
        return groups
    table = model.rows.table(model.rows.sample(MOST_ROWS))
    scaled = model.rows.space.scaler_of(table)
    alone = relevance(Examples.of(scaled, table, np.arange(len(table)), classify=model.rows.classes is not None))
    most = max(10, MOST_FEATURES**2 // len(groups))
    return dict(sorted(groups.items(), key=lambda item: -alone[item[1]].max())[:most])


def _ballots(model: Model, split: Split, places: np.ndarray, dropped: Sequence[int]) -> Ballots:
    vote = [Vote(model.settings.weights, model.settings.k)]
    with work.temporarily():
        try:
            return predict_held_out(_without(model, dropped), split, places, vote, [])
        except Invalid:  # under cosine, a row has nothing else
            return predict_held_out(model, split, places, vote, [])


def _without(model: Model, dropped: Sequence[int]) -> Model:
    """Every row gets the same values in these places, and nothing is learned again."""
    if not dropped:
        return model
    table: Table = model.rows.table()
    n_numeric = len(model.schema.numeric)
    numeric = [place for place in dropped if place < n_numeric]
    numbers = table.numbers.astype(np.float64)
    scaling = model.state.scaling
    numbers[:, numeric] = np.array(scaling.centers if model.rows.space.cosine else scaling.medians)[numeric]
    categories = list(table.texts)
    for place in set(dropped).difference(numeric):
        column = categories[place - n_numeric]
        categories[place - n_numeric] = column.mode().sort().head(1).new_from_index(0, len(column))
    if table.vectors is not None:
        is_dropped = np.isin(n_numeric + np.arange(len(model.schema.prose)), dropped).repeat(model.schema.text_width)
        table = replace(table, vectors=np.where(is_dropped, table.vectors[0], table.vectors))
    table = replace(table, numbers=numbers, texts=tuple(categories))
    if model.state.guide:  # a row's fold goes by its values, and has to stay the one that did not see it
        table = replace(table, hashes=model.rows.hashes(model.rows.all()))
    return Model.restore(model.state, table)
