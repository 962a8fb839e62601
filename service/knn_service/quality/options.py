"""What a caller may say about scoring and tuning. The server's request and Python's keywords are these fields."""

from pydantic import Field, StrictBool

from knn_service.model import SplitColumns
from knn_service.quality.tuning.objectives import Name
from knn_service.validation import Cell, Frozen, Number


class ScoreOptions(SplitColumns):
    """How training rows are scored."""

    positive: Cell | None = Field(None, description="Of two classes, the one to find. Default: the rarer.")


class TuneOptions(ScoreOptions):
    """What to aim at, how long to search, and whether to keep what is found."""

    objective: Name | None = Field(None, description="Default: accuracy, balanced under class weights, or r2.")
    time_budget_s: Number = Field(30, gt=0, le=3600, description="Seconds after which the search stops.")
    apply: StrictBool = Field(False, description="Store the best settings.")


class SuspectOptions(Frozen):
    """How many suspects to list."""

    limit: int = Field(20, ge=1, le=1000, description="The most rows to list.")
