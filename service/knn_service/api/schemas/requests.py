"""What callers may send. The cells of rows are checked by `knn_service.tables`, against the model's features."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, Strict, StrictBool, WithJsonSchema, model_validator

from knn_service.model import Choices, K, Weights
from knn_service.tables import Roles

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
MAX_PAGE = 10_000
MAX_SAMPLE = 5_000

_SCALAR = [{"type": "number"}, {"type": "string"}, {"type": "boolean"}, {"type": "null"}]
_CELL = {"anyOf": [*_SCALAR, {"type": "array", "items": {"anyOf": _SCALAR}}]}
_ROW = {"anyOf": [{"type": "array", "items": _CELL}, {"type": "object", "additionalProperties": _CELL}]}

RowList = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _ROW, "minItems": 1})]
Labels = Annotated[list[Any], WithJsonSchema({"type": "array", "items": {"anyOf": _SCALAR}})]
Ids = Annotated[list[Any], WithJsonSchema({"type": "array", "items": {"type": ["string", "integer"]}})]
Names = Annotated[list[str], Field(fail_fast=True)]
Number = Annotated[float, Strict()]
Value = StrictBool | Annotated[int, Strict(), Field(ge=-(2**63), lt=2**63)] | Number | str | None
Version = Annotated[int, Field(ge=0, lt=2**63, description="Catch up to this version of the model first.")]


class Fields(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Reading(Fields):
    """How to read the rows."""

    feature_names: Names | None = Field(None, description="Names for array rows, or for a file with no header.")
    separator: str | None = Field(None, description="The character between the cells of a text file.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of a text file.")
    encoding: str | None = Field(None, description="The encoding of a text file, such as windows-1252.")


class SurveyRequest(Reading):
    rows: RowList = Field(description="Arrays, or objects keyed by column name.")


class AddRequest(SurveyRequest):
    labels: Labels | None = Field(None, description="A label for each row.")
    label_column: str | None = Field(None, description="The column that holds the labels.")
    row_ids: Ids | None = Field(None, description="Distinct ids of your own, text or integers.")
    id_column: str | None = Field(None, description="The column that holds the ids.")


class FitRequest(Choices, AddRequest):
    """A table and the settings with which to fit it."""

    id: str | None = Field(None, pattern=ID_PATTERN, description="Default: generated.")
    numeric: Names | None = Field(None, description="Columns to measure as numbers.")
    categorical: Names | None = Field(None, description="Columns to measure as categories.")
    metadata: Names | None = Field(None, description="Columns to store, show and filter on, but not measure.")
    ignore: Names | None = Field(None, description="Columns not to store.")
    weight_column: str | None = Field(None, description="A column of positive factors on each row's vote.")

    @property
    def roles(self) -> Roles:
        lists = (self.numeric, self.categorical, self.metadata, self.ignore)
        return Roles(self.label_column, self.id_column, self.weight_column, *(names or () for names in lists))


class NeighborsRequest(Reading):
    rows: RowList = Field(description="Arrays in the order of the model's features, or objects keyed by their names.")
    k: K | None = Field(None, description="Default: the model's.")
    where: dict[str, Value | Annotated[list[Value], Field(fail_fast=True)]] | None = Field(
        None, max_length=100, description="Only rows with these values of categories or metadata count."
    )
    max_distance: Number | None = Field(None, ge=0, description="Only rows at most this far away count.")
    min_version: Annotated[Version, Strict()] | None = None


class PredictRequest(NeighborsRequest):
    weights: Weights | None = Field(None, description="Default: the model's.")
    probabilities: StrictBool = Field(False, description="Add each label's share of the vote, or `spread`.")
    explain: StrictBool = Field(False, description="Add the neighbors, and what made each one near.")
    coverage: Number | None = Field(None, gt=0, lt=1, description="Add sets or intervals that are this often right.")
    novelty: StrictBool = Field(False, description="Add how unlike the training rows each row is, from 0 to 1.")

    @property
    def needs_calibration(self) -> bool:
        return self.novelty or self.coverage is not None

    @model_validator(mode="after")
    def _calibrated_on_all_rows(self) -> Self:
        if (self.where or self.max_distance is not None) and self.needs_calibration:
            raise ValueError("coverage and novelty are calibrated on all rows; remove them, or where and max_distance")
        return self


class PreviewRequest(PredictRequest):
    settings: Choices = Field(Choices(), description="Settings to try, as for PATCH.")


class EvaluateRequest(Reading):
    """Labelled rows to score or, with none, leave-one-out on the training rows."""

    rows: RowList | None = Field(None, description="Arrays, or objects keyed by column name.")
    labels: Labels | None = Field(None, description="The true label of each row.")
    label_column: str | None = Field(None, description="Default: the model's.")
    min_version: Annotated[Version, Strict()] | None = None

    @model_validator(mode="after")
    def _labels_have_rows(self) -> Self:
        if self.rows is None and (self.labels is not None or self.label_column is not None):
            raise ValueError("labels need their rows; send rows too, or {} for leave-one-out")
        return self


class TuneRequest(Fields):
    time_budget_s: Number = Field(30, gt=0, le=3600, description="Seconds after which the search stops.")
    apply: StrictBool = Field(False, description="Store the best settings.")
    min_version: Annotated[Version, Strict()] | None = None


class ReadQuery(Fields):
    min_version: Version | None = None


class PageQuery(Fields):
    limit: int = Field(100, ge=1, le=MAX_PAGE, description="The most entries on one page.")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")


class RowsQuery(PageQuery, ReadQuery):
    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE, description="A fixed random sample instead of a page.")


class DeleteRowsQuery(Fields):
    id: list[str] = Field(min_length=1, description="The id of a row to remove; repeat it for more.")
