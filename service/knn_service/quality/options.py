"""What a caller may say about tuning. The server's request and Python's keywords are these fields."""

from pydantic import Field, StrictBool

from knn_service.validation import Frozen, Number


class TuneOptions(Frozen):
    """How long to search, and whether to keep what is found."""

    time_budget_s: Number = Field(30, gt=0, le=3600, description="Seconds after which the search stops.")
    apply: StrictBool = Field(False, description="Store the best settings.")
