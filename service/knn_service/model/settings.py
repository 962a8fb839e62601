"""A model's settings: what a caller may choose, and what holds once the defaults are filled in."""

from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, Strict, WithJsonSchema

from knn_service.errors import listing, refusal, shorten
from knn_service.tables import MAX_MAGNITUDE, Schema, Table, list_name
from knn_service.validation import Cell, Frozen, Number

MAX_K = 10_000
DEFAULT_K = 3
TEXT_K_SHARE = 0.3  # of the square root of the rows
MOST_TEXT_K = 50
MAX_GUESSED_CLASSES = 20
MAX_LEARNED_FEATURES = 2000
VOTE_SETTINGS = frozenset({"k", "weights", "class_weights", "threshold", "tuned"})  # which change no distance

K = Annotated[int, Strict(), Field(ge=1, le=MAX_K, description="Neighbors that vote.")]
P = Annotated[
    Annotated[float, Strict(), Field(ge=1, allow_inf_nan=False)] | Literal["inf"],
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 1}, {"type": "string", "pattern": "^inf$"}]}),
]
Factor = Annotated[float, Strict(), Field(ge=0, le=MAX_MAGNITUDE)]
Metric = Literal["minkowski", "cosine", "learned"]
Weights = Literal["uniform", "distance", "tapered"]
Scaler = Literal["standard", "minmax", "robust", "none"]
Task = Literal["classification", "regression"]


class ProjectionChoice(Frozen):
    """Principal components, or a metric learned from the labels, on the scaled numeric features."""

    method: Literal["pca", "nca"]
    dimensions: Annotated[int, Strict(), Field(ge=1)]


class Threshold(Frozen):
    """A label that is predicted whenever its probability is at least this, and never otherwise."""

    label: Cell
    probability: Number = Field(gt=0, le=1)


class FoldChoices(Frozen):
    """The settings that tuning chooses among."""

    k: K | None = Field(
        None, description="Neighbors that vote. Default: 3 or the row count; more with text; or learned."
    )
    p: P | None = Field(None, description='Minkowski order: a number from 1 up, or "inf". Default: 2.')
    metric: Metric | None = Field(None, description="`learned` fits the distance to the labels. Default: minkowski.")
    weights: Weights | None = Field(
        None,
        description="`distance` is 1/d, and `tapered` fades out. Default: uniform; tapered with text, or if learned.",
    )
    scaler: Scaler | None = Field(None, description="Default: standard, or none with cosine.")
    task: Task | None = Field(None, description="Default: from the labels.")
    feature_weights: dict[str, Factor] | None = Field(None, description="Name to factor, applied after scaling.")
    class_weights: Literal["balanced"] | None = Field(None, description="Gives every class the same total weight.")
    projection: ProjectionChoice | None = None
    threshold: Threshold | None = None

    @property
    def learns(self) -> bool:
        return _learns(self)

    @property
    def given(self) -> set[str]:
        """The settings that the caller named, with a value or with null."""
        return self.model_fields_set & set(Choices.model_fields)

    def over(self, earlier: "Choices") -> "Choices":
        return earlier.model_copy(update={name: getattr(self, name) for name in self.given})


class SplitColumns(Frozen):
    """The columns that say which rows may score which."""

    group_column: str | None = Field(None, description="A row is scored only by rows with another value here.")
    time_column: str | None = Field(None, description="A row is scored only by rows that are earlier here.")


class Fold(Frozen):
    """The rows whose keys are at least `low` and below `high`, and settings that were tuned without them."""

    low: Number
    high: Number
    settings: FoldChoices


class Folds(SplitColumns):
    """What `tune` leaves with its settings, so that no row is later scored by settings that its own label chose."""

    folds: list[Fold] = Field(min_length=1, max_length=10)

    def following(self, changes: dict[str, Any]) -> Self:
        """A setting that the caller changes by hand is the same in every fold."""
        folds = [fold.model_copy(update={"settings": fold.settings.model_copy(update=changes)}) for fold in self.folds]
        return self.model_copy(update={"folds": folds})


class Choices(FoldChoices):
    """Settings to change. A field that is left out stays as it is, and `null` restores its default."""

    tuned: Folds | None = Field(None, description="Set by `tune`. Send it back as it is, with the rest of `best`.")


class Settings(Frozen):
    """A fitted model's settings, with every default filled in."""

    k: K
    p: P = 2.0
    metric: Metric = "minkowski"
    weights: Weights = "uniform"
    scaler: Scaler
    task: Task
    feature_weights: dict[str, Factor] = Field(default_factory=dict)
    class_weights: Literal["balanced"] | None = None
    projection: ProjectionChoice | None = None
    threshold: Threshold | None = None
    tuned: Folds | None = None

    @property
    def learns(self) -> bool:
        return _learns(self)

    @property
    def order(self) -> float:
        """The power to which gaps are raised."""
        return float(self.p) if self.metric == "minkowski" else 2.0

    def weight_of(self, feature: str) -> float:
        """A weight for the list-valued column `v` holds for each of `v[0]`, `v[1]`, ..."""
        weights = self.feature_weights
        return weights.get(feature, weights.get(list_name(feature), 1.0)) if weights else 1.0


def _learns(settings: FoldChoices | Settings) -> bool:
    """Whether fitting learns the distance from the labels."""
    return settings.metric == "learned" or (settings.projection is not None and settings.projection.method == "nca")


def resolve(choices: Choices, table: Table) -> Settings:
    assert table.labels is not None
    chosen: dict[str, Any] = {name: value for name, value in choices if value is not None}
    chosen = default_vote(table.schema, choices.metric, len(table)) | chosen
    chosen.setdefault("scaler", "none" if choices.metric == "cosine" else "standard")
    chosen["task"] = choices.task or _task_of(table.labels)
    settings = Settings(**chosen)
    check(settings, table.schema, len(table))
    return settings


def default_vote(schema: Schema, metric: Metric | None, n_rows: int) -> dict[str, Any]:
    """Texts are all about equally far, so many vote, and the nearest far more than the rest."""
    k = min(MOST_TEXT_K, round(TEXT_K_SHARE * n_rows**0.5)) if schema.prose else 0
    tapers = metric == "learned" or schema.prose
    return {"k": max(1, min(max(k, DEFAULT_K), n_rows)), "weights": "tapered" if tapers else "uniform"}


def check(settings: Settings, schema: Schema, n_rows: int) -> None:
    """Refuse settings that do not suit these columns and rows."""
    check_k(settings.k, n_rows)
    if settings.task == "regression" and schema.label_kind in ("text", "boolean"):
        raise refusal(
            "task", f"Regression needs numbers as labels, and these are {schema.label_kind}; use classification."
        )
    if settings.task == "regression" and settings.class_weights:
        raise refusal("class_weights", "A regression model has no classes to weigh; set class_weights to null.")
    if settings.task == "regression" and settings.threshold:
        raise refusal("threshold", "A regression model has no label to set a threshold for; set threshold to null.")
    if settings.metric == "learned" and settings.projection:
        raise refusal("projection", "The learned metric needs no projection; set projection to null.")
    if settings.metric == "learned" and len(schema.features) > MAX_LEARNED_FEATURES:
        raise refusal("metric", f"The learned metric takes at most {MAX_LEARNED_FEATURES:,} features; ignore some.")
    if schema.prose and settings.order != 2:
        raise refusal("p", "Text is measured by the angle between vectors, which takes p = 2; set p to null.")
    if settings.metric == "cosine" and schema.categorical:
        names = listing([feature.name for feature in schema.categorical])
        raise refusal(
            "metric", f"Cosine cannot measure categories ({names}); use minkowski, or list them under metadata."
        )
    if settings.projection and settings.projection.dimensions > len(schema.numeric):
        asked = settings.projection.dimensions
        most = len(schema.numeric)
        raise refusal(
            "projection",
            f"A projection to {shorten(asked)} dimensions needs as many numeric features, and there are {most}.",
        )
    _check_feature_weights(settings, [feature.name for feature in schema.features])


def check_k(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise refusal("k", f"k is {k} and there are only {n_rows} training rows; lower k or add rows.")


def _check_feature_weights(settings: Settings, names: list[str]) -> None:
    if not settings.feature_weights:
        return
    unknown = sorted(set(settings.feature_weights) - set(names) - set(map(list_name, names)))
    if unknown:
        raise refusal(
            "feature_weights",
            f"There is no feature '{shorten(unknown[0])}' to weigh; the features are {listing(names)}.",
        )
    if not any(map(settings.weight_of, names)):
        raise refusal("feature_weights", "Every feature has weight 0; give at least one a positive weight.")


def _task_of(labels: pl.Series) -> Task:
    if not labels.dtype.is_numeric():
        return "classification"
    if (labels != labels.round()).any():
        return "regression"
    distinct = labels.n_unique()
    if distinct <= MAX_GUESSED_CLASSES and (labels.is_between(-1, 20).all() or len(labels) >= 2 * distinct):
        return "classification"
    raise refusal(
        "task",
        f"The labels are {distinct} distinct whole numbers, which could be classes or amounts; "
        "set task to classification or regression.",
    )
