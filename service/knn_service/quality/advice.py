"""What to do about a model, in sentences."""

from collections.abc import Iterator

import numpy as np

from knn_service.errors import listing, shorten
from knn_service.model import Model
from knn_service.model.filtering.columns import column_named
from knn_service.quality.results import Diagnostics
from knn_service.tables import Notice, is_identifier_name, may_be_date

LOW_CONTRAST = 2
HIGH_DIMENSION = 10
MOST_VARIANCE = 0.95


def never_predicted(model: Model, truth: np.ndarray, is_predicted: np.ndarray) -> list[Notice]:
    """For the classes, in ascending order, that some scored row has and none was predicted as."""
    classes = model.rows.classes
    if not classes or not len(is_predicted):
        return []
    missed = np.flatnonzero((np.bincount(truth, minlength=len(is_predicted)) > 0) & ~is_predicted)
    if not len(missed):
        return []
    labels = listing([f"'{classes.ascending[place]}'" for place in missed])
    remedy = "set a threshold for it" if model.n_classes == 2 else 'set class_weights to "balanced"'
    return [
        {"msg": f'No row was predicted as {labels}. Tune with the objective "balanced_accuracy" or "f1", or {remedy}.'}
    ]


def advice(model: Model, found: Diagnostics, numbers: np.ndarray) -> list[str]:
    """`numbers` are a sample of the scaled numeric features."""
    on_distance = [] if model.state.guide else [*_on_scale(model, numbers), *_on_dimensions(model, found)]
    sentences = [*on_distance, *_on_votes(model, found), *_on_scoring(model)]
    return sentences or ["Nothing stands out. Run tune to see whether another k or feature_weights do better."]


def _on_scoring(model: Model) -> Iterator[str]:
    schema = model.schema
    others = [*(feature.name for feature in schema.categorical), *schema.metadata]
    dated = [feature.name for feature in schema.numeric if feature.type == "datetime"]
    dated += [name for name in others[-100:] if _holds_dates(model, name)]
    if dated:
        yield (
            f"'{shorten(dated[0])}' holds dates. If the model is to predict later rows, give it as time_column to "
            "evaluate and tune, or they will score it on rows whose future it has seen."
        )
    for name in filter(is_identifier_name, [*schema.names, *schema.metadata]):
        values = column_named(model.rows, name, "group_column").of_all_rows().drop_nulls()
        if 1 < values.n_unique() <= 0.9 * len(values):
            yield (
                f"Several rows share each value of '{shorten(name)}'. If new rows will have new values there, give it "
                "as group_column to evaluate and tune, or they will score rows by their own group."
            )
            return


def _holds_dates(model: Model, name: str) -> bool:
    column = column_named(model.rows, name, "time_column")
    return any(map(may_be_date, column.cells(model.rows.parts[0].block).drop_nulls().head(10))) and column.holds_dates


def _on_scale(model: Model, numbers: np.ndarray) -> Iterator[str]:
    settings = model.settings
    variances = numbers.var(axis=0)
    if len(variances) < 2 or settings.scaler == "standard" or settings.feature_weights or not variances.any():
        return
    share = variances.max() / variances.sum()
    if share > min(0.9, max(0.3, 3 / len(variances))):
        name = shorten(model.schema.numeric[int(variances.argmax())].name)
        yield (
            f"'{name}' holds {share:.0%} of the variance, so the other features hardly count. "
            'Set scaler to "standard".'
        )


def _on_dimensions(model: Model, found: Diagnostics) -> Iterator[str]:
    if model.schema.prose:
        yield 'Every word of a text counts alike. Set metric to "learned" to weigh those that tell the label.'
        return
    remedy = 'Run tune to learn feature_weights, or set projection to "nca" with fewer dimensions.'
    if found.dimensions > 3 and found.relative_contrast and found.relative_contrast < LOW_CONTRAST:
        yield (
            f"A typical row is only {found.relative_contrast:.2f} times as far as the nearest, "
            f"so being a neighbor says little. {remedy}"
        )
    elif found.intrinsic_dimension and min(found.intrinsic_dimension, found.dimensions) > HIGH_DIMENSION:
        yield (
            f"The rows spread in about {found.intrinsic_dimension:.0f} dimensions, "
            f"which {model.n_rows} rows fill thinly. {remedy}"
        )
    needed = int(np.searchsorted(np.cumsum(found.explained_variance), MOST_VARIANCE)) + 1
    if not model.settings.projection and len(found.explained_variance) >= max(HIGH_DIMENSION, 2 * needed):
        yield (
            f"{needed} of {len(model.schema.numeric)} dimensions hold {MOST_VARIANCE:.0%} of the variance. "
            f'Try projection {{"method": "pca", "dimensions": {needed}}}.'
        )


def _on_votes(model: Model, found: Diagnostics) -> Iterator[str]:
    settings = model.settings
    classes = model.rows.classes
    if found.duplicate_rows > model.n_rows / 10:
        yield (
            f"{found.duplicate_rows} rows repeat an earlier row's features, and among equals the earliest vote. "
            "Raise k, or merge them and give their counts as weight_column."
        )
    if settings.k == 1 and model.n_rows > 10:
        yield "With k = 1, every mislabeled row decides the answers around it. Raise k, or let tune choose it."
    if classes is None:
        return
    counts = classes.counts[classes.counts > 0]
    if counts.max() >= 10 * counts.min() and not settings.class_weights:
        yield (
            f"The commonest class has {counts.max()} rows and the rarest {counts.min()}, so rare ones get outvoted. "
            'If they matter as much, set class_weights to "balanced".'
        )
    if settings.k > 2 * counts.min() and settings.weights == "uniform":
        yield f'k is over twice the {counts.min()} rows of the rarest class. Lower k, or set weights to "distance".'
