"""What callers get back, for the OpenAPI schema. Answers are encoded directly, and the tests hold them to these."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from knn_service.model import ProjectionChoice, Threshold, Weights
from knn_service.model.settings import Folds, Metric, P, Scaler, Task
from knn_service.quality import Suspects, Tuning
from knn_service.quality.components import PrincipalComponents
from knn_service.quality.results import Label, Probability
from knn_service.tables import FeatureType, Notice

Permission = Literal["write", "read", "predict", "none"]
RowId = int | str


class FaultShown(BaseModel):
    """A wrong value: its place in the request, and what is wrong with it."""

    loc: list[str | int]
    msg: str


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    title: str
    status: int
    detail: str = Field(description="One sentence that says what to change.")
    errors: list[FaultShown] = Field([], description="With a 422: at most 20 places in the request.")


class Health(BaseModel):
    """The state of the process."""

    status: Literal["ok", "degraded"]
    models: int
    database: Literal["away"] | None = Field(None, description="Present while the database cannot be reached.")


class Access(BaseModel):
    """What a caller may do."""

    key_required: bool
    permission: Permission = Field(description="What this request's key may do.")


class Summary(BaseModel):
    """A model as a list shows it."""

    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    task: Task
    k: int
    p: P
    metric: Metric
    weights: Weights
    scaler: Scaler
    class_weights: Literal["balanced"] | None
    projection: ProjectionChoice | None
    threshold: Threshold | None
    n_rows: int
    n_features: int
    memory_bytes: int


class ModelList(BaseModel):
    """A page of models."""

    models: list[Summary]
    next_cursor: str | None


class FeatureShown(BaseModel):
    """A feature, with its scaling or its number of categories."""

    name: str
    type: FeatureType
    missing: int
    center: float | None = None
    scale: float | None = None
    n_categories: int | None = None
    order: list[Label] | None = Field(None, description="The categories that are measured as 0, 1, 2 and so on.")


class ClassShown(BaseModel):
    """A class and its number of training rows."""

    label: Label
    count: int


class Description(Summary):
    """All that a model says about itself."""

    read_only: bool = Field(description="Whether it is served from the folder of models.")
    sharded: bool = Field(description="Whether its rows are on a Dask cluster, where they can only be searched.")
    feature_weights: dict[str, float]
    tuned: Folds | None
    label_column: str | None
    id_column: str | None
    own_ids: bool = Field(description="Whether added rows need ids.")
    weight_column: str | None
    numeric: list[str]
    categorical: list[str]
    text: list[str]
    text_encoder: str | None = Field(description="For a model with text: `n-grams`, or a pretrained model's name.")
    ordered: dict[str, list[Label]]
    missing: list[str]
    metadata: list[str]
    ignore: list[str]
    features: list[FeatureShown]
    classes: list[ClassShown] | None
    warnings: list[Notice]


class Row(BaseModel):
    """A training row."""

    id: RowId
    label: Label
    features: dict[str, Any] = Field(description="The values as they were uploaded.")
    metadata: dict[str, Any] = {}


class Neighbor(Row):
    """A training row that voted."""

    distance: float = Field(description="Measured after scaling.")
    weight: float = Field(description="This neighbor's share of the vote.")
    contributions: dict[str, float] = Field(description="Each feature's share of the distance to the power p.")
    shared_words: dict[str, list[str]] | None = Field(
        None, description="With n-grams: by text feature, the words that the query has too."
    )
    adjustment: float | None = Field(None, description="In regression under a guide: what is added to its label.")
    adjustments: dict[str, float] | None = Field(None, description="The same by feature.")


class LabelWeight(BaseModel):
    """A label's share of the whole vote."""

    label: Label
    weight: float


class Rest(BaseModel):
    """The neighbors that voted and are not shown."""

    n_neighbors: int
    weight: float
    labels: list[LabelWeight] = []
    mean: float | None = Field(None, description="In regression: the weighted mean of what they voted for.")


class Explanation(BaseModel):
    """The rows that decided one prediction."""

    neighbors: list[Neighbor]
    rest: Rest | None = None


class AboutModel(BaseModel):
    """The model and the version that an answer is from."""

    model: str
    version: int


class AboutRows(AboutModel):
    """What any answer about rows may have."""

    kept: list[dict[str, Any]] = Field([], description="With `keep`: those columns of each row.")
    reasons: list[str | None] = Field([], description="With `on_error` null: why a row has no answer.")
    warnings: list[Notice] = Field([], description="At most 20.")
    n_warnings: int = Field(0, description="There if more than those were found.")


class Predictions(AboutRows):
    """Each list but `warnings` has an entry for each row, and is there only if it was asked for."""

    predictions: list[Label | None]
    probabilities: list[list[Probability]] = []
    spread: list[float | None] = []
    explanations: list[Explanation] = []
    prediction_sets: list[list[Label]] = []
    intervals: list[list[float | None]] = []
    novelty: list[float | None] = []


class NeighborLists(AboutRows):
    """For each row, its neighbors' ids and distances, nearest first."""

    ids: list[list[RowId]]
    distances: list[list[float]]


class RowsChanged(AboutModel):
    """A model after a write to its rows."""

    n_rows: int
    warnings: list[Notice] = []


class RowsDeleted(RowsChanged):
    """A model after rows were removed."""

    n_deleted: int


class RowsEdited(RowsChanged):
    """A model after rows were given new values."""

    n_changed: int


class RowsAdded(RowsChanged):
    """A model after rows were added, and their ids."""

    n_added: int
    n_replaced: int = Field(description="Rows that took the place of one with the same id.")
    row_ids: list[RowId]


class RowPage(RowsChanged):
    """A page or a sample of training rows."""

    rows: list[Row]
    n_matching: int | None = Field(None, description="With `id` or `where`: the rows on all the pages.")
    next_cursor: str | None


class Components(PrincipalComponents, AboutModel):
    """A row's coordinate j is the sum, over `features`, of `((value - center) * factor - origin) * directions[j]`."""


class SuspectList(Suspects, AboutModel):
    """A model's suspects."""


class Tuned(Tuning, AboutModel):
    """The outcome of tuning."""

    applied: bool = Field(description="Whether `best` was stored, in which case `version` is the new one.")
