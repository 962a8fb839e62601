"""What a model's state would still show of rows that are gone.

Beside averages, a state holds a few of the rows' very values: the ends of each feature's usual range, those of a
min-max scaler, a guide's knots, categories and hashes of repeated rows, and any text that a warning quotes.
"""

from collections.abc import Iterator

import numpy as np

from knn_service.errors import shorten
from knn_service.matrices import row_slices
from knn_service.model.guide.space import Guide
from knn_service.model.rows import Rows
from knn_service.model.state import State
from knn_service.tables import Notice
from knn_service.tables.inference.doubtful import sentinel_in

NEARBY_CELLS = 1 << 15  # of the first rows and of the last, which hold most values that more than one row does


def without_traces(state: State, rows: Rows, before: Rows, removed: np.ndarray) -> State:
    """The state of `rows`, after those `removed` from `before`. It is outdated if only a refit can drop a value."""
    if not len(removed):
        return state
    scaling = state.scaling
    ends = np.array([scaling.low, scaling.high])
    for place in _lost(rows, _found_among(ends, before, removed)):
        scaling = scaling.narrowed(place, rows.feature(place))
    changed = state.changed_rows
    fitted = {} if state.is_outdated else _fitted_values(state, rows.space.guide, before, removed)
    if next(_lost(rows, fitted), None) is not None or _loses_repeated_row(state, rows, before, removed):
        changed += state.fitted_rows
    quoted = {f'"{shorten(text.strip())}"' for text in _lost_categories(state, rows, before)}
    warnings = [
        warning
        for warning in state.warnings
        if not any(text in warning["msg"] for text in quoted) and not _is_of_lost_number(warning, rows, before, removed)
    ]
    return state.model_copy(update={"scaling": scaling, "changed_rows": changed, "warnings": warnings})


def _loses_repeated_row(state: State, rows: Rows, before: Rows, removed: np.ndarray) -> bool:
    guide = rows.space.guide
    if state.is_outdated or not (guide and guide.state.repeated):
        return False
    hashes = before.hashes(removed)
    held = hashes[guide.are_repeated(hashes)]
    return bool(len(held)) and not np.isin(held, rows.hashes(rows.all())).all()


def _found_among(values: np.ndarray, rows: Rows, numbers: np.ndarray) -> dict[int, np.ndarray]:
    """Those of the (values, numeric features) that one of these rows has, by the feature's place."""
    is_found = np.zeros(values.shape, bool)
    for piece in row_slices((len(numbers), len(rows.schema.features))):
        own = rows.values(numbers[piece])[:, : values.shape[1]]
        is_found |= (own == values[:, None]).any(axis=1)
    return {place: values[is_found[:, place], place] for place in np.flatnonzero(is_found.any(axis=0)).tolist()}


def _fitted_values(state: State, guide: Guide | None, rows: Rows, removed: np.ndarray) -> dict[int, np.ndarray]:
    """The keys of the removed rows that the fit holds, by the feature's place."""
    if not (guide or state.settings.scaler == "minmax"):
        return {}
    found: dict[int, list[np.ndarray]] = {}
    for piece in row_slices((len(removed), len(rows.schema.features))):
        keys = rows.keys(removed[piece])
        is_held = np.zeros(keys.shape, bool)
        if state.settings.scaler == "minmax":
            above_least = keys[:, : rows.space.n_numeric] - state.scaling.centers
            is_held[:, : rows.space.n_numeric] = (above_least == 0) | (above_least == state.scaling.scales)
        if guide:
            is_held |= guide.are_knots(keys)
        for place in np.flatnonzero(is_held.any(axis=0)).tolist():
            found.setdefault(place, []).append(np.unique(keys[is_held[:, place], place]))
    return {place: np.concatenate(values) for place, values in found.items()}


def _lost(rows: Rows, values: dict[int, np.ndarray]) -> Iterator[int]:
    """The places of the features for which no row has one of these keys."""
    if not values:
        return
    n_numeric = rows.space.n_numeric
    count = min(rows.count, 1 + NEARBY_CELLS // len(rows.schema.features))
    latest = rows.parts[-1].row_numbers()[-count:] if len(rows.parts) > 1 else np.zeros(0, np.int64)
    nearby = rows.values(np.append(rows.at(np.arange(count)), latest))
    for place, own in values.items():
        if place >= n_numeric:
            vocabulary = rows.vocabularies[place - n_numeric]
            is_held = np.isin(own, vocabulary.hashes[:-1][vocabulary.counts > 0]).all()
        else:
            is_held = np.isin(own, nearby[:, place]).all() or np.isin(own, rows.feature(place)).all()
        if not is_held:
            yield place


def _lost_categories(state: State, rows: Rows, before: Rows) -> Iterator[str]:
    """Of the features that a warning is about."""
    warned = {warning.get("feature") for warning in state.warnings}
    for feature, now, earlier in zip(rows.schema.textual, rows.vocabularies, before.vocabularies, strict=True):
        if feature.name in warned and now.codes is not earlier.codes:
            yield from filter(None, earlier.codes.keys() - now.codes.keys())


def _is_of_lost_number(warning: Notice, rows: Rows, before: Rows, removed: np.ndarray) -> bool:
    number = sentinel_in(warning)
    if number is None or warning["feature"] not in rows.schema.by_name:
        return False
    place = rows.schema.by_name[warning["feature"]][0]
    numbers = np.full((2, rows.space.n_numeric), np.nan)
    numbers[:, place] = [number, np.float32(number)]
    return place in _lost(rows, _found_among(numbers, before, removed))
