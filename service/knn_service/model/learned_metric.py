"""Fitting the learned metric: the guide, and then by leave-one-out the score's pull and k."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from knn_service import work
from knn_service.model.guide.fitting import fit_guide
from knn_service.model.guide.space import MARK_WEIGHT
from knn_service.model.guide.state import GuideState
from knn_service.model.hashing import text_hashes
from knn_service.model.packed import Packed
from knn_service.model.prediction import Neighbors, Prediction, Rules
from knn_service.model.prose import Prose, texts_in
from knn_service.model.rows import Rows
from knn_service.model.scaling import Scaling
from knn_service.model.settings import Settings
from knn_service.model.space import Space
from knn_service.tables import Table
from knn_service.tables.table import rows_of
from knn_service.text import PIECE_BYTES, Terms, pieces_of

MOST_ROWS = 200_000
MOST_CELLS = 1 << 23
MOST_TEXT_PIECES = 80  # of about 130,000 characters
MOST_CLASSES = 100  # that the guide tells apart; the rarer ones only vote
MOST_TRIAL_ROWS = 20_000
TRIAL_QUERIES = 1500
PULLS = (0.3, 2, 6)
KS = (5, 10, 20, 50, 100, 200, 300)
LEAST_SHARE = 0.003  # so that one row that no neighbor gets right does not decide k


def learn(
    table: Table, settings: Settings, scaling: Scaling, rarities: list[Packed], shown: np.ndarray, *, choose_k: bool
) -> tuple[GuideState, int]:
    """A guide that has seen only the rows `shown`, and the k for it."""
    assert table.labels is not None
    classify = settings.task == "classification"
    n_outputs = min(table.labels.n_unique(), MOST_CLASSES) if classify else 1
    limit = min(MOST_ROWS, MOST_CELLS // len(table.schema.features), MOST_CELLS // (4 * n_outputs))
    sample = table.take(np.random.default_rng(0).permutation(shown)[:limit])
    terms: list[Terms] = []
    if table.schema.prose:
        sample, terms = _with_terms(sample, Prose(table.schema, rarities))
    assert sample.labels is not None
    targets, unit = (_indicators(sample.labels), 1.0) if classify else _standardized(sample.labels)
    features = table.schema.as_held
    used = np.array([settings.weight_of(feature.name) > 0 for feature in features])
    guide = fit_guide(_keys(sample), len(table.schema.numeric), terms, targets, used, classify=classify)
    guide = guide.model_copy(update={"unit": unit})
    trial = sample.take(slice(MOST_TRIAL_ROWS))
    return _choose(replace(trial, arrivals=np.arange(len(trial))), settings, scaling, rarities, guide, choose_k)


def _with_terms(table: Table, prose: Prose) -> tuple[Table, list[Terms]]:
    """As many of the first rows as there is room to learn from, and their texts' terms."""
    texts = texts_in(table)
    pieces = pieces_of(*texts)[:MOST_TEXT_PIECES]

    def terms_of(rows: slice) -> list[Terms]:
        with work.holding(PIECE_BYTES):
            found = prose.encode([each[rows] for each in texts], rows_of(table.vectors, rows)).terms
        work.reserve(sum(16 * len(each.hashes) for each in found))
        return found

    by_feature = zip(*work.in_parallel(terms_of, pieces), strict=True)
    return table.take(slice(pieces[-1].stop)), list(map(Terms.joined, by_feature))


def _keys(table: Table) -> np.ndarray:
    work.reserve(16 * len(table) * len(table.schema.features))
    hashed = []
    for feature, column in zip(table.schema.textual, table.texts, strict=True):
        distinct = column.unique()
        hashes = text_hashes(distinct, by_words=feature.type == "text")
        hashed.append(column.replace_strict(distinct, hashes, return_dtype=pl.Float64).to_numpy())
    return np.ascontiguousarray(np.column_stack([table.numbers, *hashed]), np.float64)


def _indicators(labels: pl.Series) -> np.ndarray:
    """A column for each class or, for two classes, one for both."""
    _, codes, counts = np.unique(labels.rank("dense").to_numpy(), return_inverse=True, return_counts=True)
    if len(counts) <= 2:
        return codes[:, None]
    commonest = np.argsort(-counts, kind="stable")[: MOST_CLASSES - (len(counts) > MOST_CLASSES)]
    indicators = codes[:, None] == commonest
    return indicators if len(counts) <= MOST_CLASSES else np.column_stack([indicators, ~indicators.any(axis=1)])


def _standardized(labels: pl.Series) -> tuple[np.ndarray, float]:
    values = labels.cast(pl.Float64).to_numpy()
    values = values - values[0]
    unit = float(values.std())
    return ((values - values.mean()) / (unit or 1))[:, None], unit


def _choose(
    table: Table, settings: Settings, scaling: Scaling, rarities: list[Packed], guide: GuideState, choose_k: bool
) -> tuple[GuideState, int]:
    space = Space(table.schema, settings, scaling, None, guide, rarities)
    assert space.guide
    rows = Rows.of(table, space, classify=settings.task == "classification")
    work.reserve(16 * rows.count * len(space.factors))
    points = rows.points(rows.all()).astype(np.float64)
    spread = float(np.sqrt(points[:, space.guide.scores].var(axis=0).sum()))
    pulls = [pull / max(spread, 1e-3) for pull in PULLS]
    ks = sorted({max(1, min(k, len(table) - 2)) for k in (_ks(rows) if choose_k else [settings.k])})
    losses = []
    for done, pull in enumerate(pulls, 1):
        pulled = Space(table.schema, settings, scaling, None, guide.model_copy(update={"pull": pull}), rarities)
        neighbors = _left_out(rows, pulled, points, ks[-1] + 1)
        losses += [_loss(rows, neighbors.first(k), settings) for k in ks]
        work.report("k and the guide's weight", 0.8 + 0.1 * done / len(pulls))
    pull, k = list(product(pulls, ks))[int(np.argmin(losses))]
    return guide.model_copy(update={"pull": pull}), k if choose_k else settings.k


def _ks(rows: Rows) -> tuple[int, ...]:
    """A rare class takes many neighbors to show its share."""
    has_rare_class = rows.classes and len(rows.classes.counts) == 2 and 10 * rows.classes.counts.min() < rows.count
    return (*KS, 500) if has_rare_class else KS


def _left_out(rows: Rows, space: Space, points: np.ndarray, k: int) -> Neighbors:
    """The first rows' neighbors, without themselves and, in a table that is mostly copies, without those."""
    assert space.guide
    queries = points[:TRIAL_QUERIES]
    work.reserve(64 * len(queries) * k)
    distances, found = space.index(points).query(queries, k + 1)
    is_own = found == np.arange(len(queries))[:, None]
    is_copy = distances <= 2 * MARK_WEIGHT
    if is_copy.sum() - is_own.sum() >= len(queries) / 2 and not is_copy[:, min(k, 10)].any():
        is_own = is_copy
    scores = None if rows.classes else queries[:, space.guide.scores.start]
    return Neighbors(distances, found, None, scores).without(is_own, k)


def _loss(rows: Rows, neighbors: Neighbors, settings: Settings) -> float:
    """Log loss, or squared error."""
    prediction = Prediction(rows, neighbors, settings.weights, Rules(None, None))
    truth = rows.targets(np.arange(len(neighbors.rows)))
    if not rows.classes:
        return float(np.nansum(np.square(prediction.outcomes - truth)))
    shares = (prediction.shares() * (prediction.targets == truth[:, None])).sum(axis=1)
    return float(-np.log(shares + LEAST_SHARE).sum())
