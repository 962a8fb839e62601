"""What callers may send. The cells of rows are checked by `knn_service.tables`, against the model's features."""

from typing import Annotated, Any, Self

from pydantic import Field, Strict, WithJsonSchema, model_validator

from knn_service.model import Choices, FitOptions, LabeledRowOptions, Where
from knn_service.predict import PredictOptions, SearchOptions
from knn_service.quality.options import ScoreOptions, SuspectOptions, TuneOptions
from knn_service.registry import ID_PATTERN
from knn_service.tables import ReadOptions
from knn_service.validation import Frozen

MAX_PAGE = 10_000
MAX_SAMPLE = 5_000

_SCALAR = [{"type": "number"}, {"type": "string"}, {"type": "boolean"}, {"type": "null"}]
_CELL = {"anyOf": [*_SCALAR, {"type": "array", "items": {"anyOf": _SCALAR}}]}
_ROW = {"anyOf": [{"type": "array", "items": _CELL}, {"type": "object", "additionalProperties": _CELL}]}

RowList = Annotated[list[Any], WithJsonSchema({"type": "array", "items": _ROW, "minItems": 1})]
Labels = Annotated[list[Any], WithJsonSchema({"type": "array", "items": {"anyOf": _SCALAR}})]
RowIds = Annotated[list[Any], WithJsonSchema({"type": "array", "items": {"type": ["string", "integer"]}})]
Version = Annotated[int, Field(ge=0, lt=2**63, description="Catch up to this version of the model first.")]


class AtVersion(Frozen):
    """A request in a body that may wait for a write made elsewhere."""

    min_version: Annotated[Version, Strict()] | None = None


class SurveyRequest(ReadOptions):
    """A table to look at."""

    rows: RowList = Field(description="Arrays, or objects keyed by column name.")


class AddRequest(LabeledRowOptions, SurveyRequest):
    """Training rows."""

    labels: Labels | None = Field(None, description="A label for each row.")
    row_ids: RowIds | None = Field(None, description="Distinct ids of your own, text or integers.")


class FitRequest(FitOptions, AddRequest):
    """A table and the settings with which to fit it."""

    id: str | None = Field(None, pattern=ID_PATTERN, description="Default: generated.")


class QueryRows(ReadOptions):
    """Rows to ask a model about."""

    rows: RowList | None = Field(
        None, description="Arrays in the order of the model's features, or objects keyed by their names. Or give `ids`."
    )


class NeighborsRequest(AtVersion, SearchOptions, QueryRows):
    """Rows whose neighbors are wanted."""


class PredictRequest(AtVersion, PredictOptions, QueryRows):
    """Rows to predict."""


class PreviewRequest(PredictRequest):
    """Rows to predict with settings that are not stored."""

    settings: Choices = Field(Choices(), description="Settings to try, as for PATCH.")


class EvaluateRequest(AtVersion, ScoreOptions, ReadOptions):
    """Labeled rows to score or, with none, leave-one-out on the training rows."""

    rows: RowList | None = Field(None, description="Arrays, or objects keyed by column name.")
    labels: Labels | None = Field(None, description="The true label of each row.")
    label_column: str | None = Field(None, description="Default: the model's.")

    @model_validator(mode="after")
    def _labels_have_rows(self) -> Self:
        if self.rows is None and (self.labels is not None or self.label_column is not None):
            raise ValueError("labels need their rows; send rows too, or {} for leave-one-out")
        return self


class TuneRequest(AtVersion, TuneOptions):
    """A search for better settings."""


class ReadQuery(Frozen):
    """The query string of a read."""

    min_version: Version | None = None


class SuspectsQuery(SuspectOptions, ReadQuery):
    """The query string of a list of suspects."""


class PageQuery(Frozen):
    """The query string of a list."""

    limit: int = Field(100, ge=1, le=MAX_PAGE, description="The most entries on one page.")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")


class RowsQuery(PageQuery, ReadQuery):
    """A page of training rows, or a sample."""

    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE, description="A fixed random sample instead of a page.")
    id: list[str] | None = Field(None, description="Only this row; repeat it for more.")
    where: str | None = Field(None, description="Only rows that meet these conditions, as JSON text.")


class RowFilter(Frozen):
    """The `where` of a query string, once it has been parsed."""

    where: Where | None = None


class DeleteRowsQuery(Frozen):
    """The rows to remove."""

    id: list[str] = Field(min_length=1, description="The id of a row to remove; repeat it for more.")
