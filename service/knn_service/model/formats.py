"""Reading a stored state of any released format."""

from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from knn_service.errors import Invalid
from knn_service.model.state import FORMAT, State
from knn_service.tables import is_index_name


class _Header(BaseModel):
    format: int


def read_state(text: str | bytes) -> State:
    try:
        found = _Header.model_validate_json(text).format
        if found > FORMAT:
            raise Invalid(f"This model has format {found} and this release reads up to {FORMAT}; upgrade knn-service.")
        if found == 1:
            text = orjson.dumps(_from_format_1(orjson.loads(text)))
        return State.model_validate_json(text).model_copy(update={"format": FORMAT})  # format 3 only adds fields
    except (ValidationError, orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        raise Invalid("The model's settings in this export are damaged; export it again.") from None


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """The model keeps its typing rules, and row numbers that nobody named as ids become generated ids."""
    columns = state["columns"] | {"rules": 1}
    id_column = columns["id_column"]
    was_inferred = any(warning.get("feature") == id_column for warning in state["warnings"])
    if id_column and is_index_name(id_column) and columns["id_kind"] == "integer" and was_inferred:
        columns["id_kind"] = None
    settings = state["settings"]
    is_default = {
        "k": settings["k"] == 3,
        "weights": settings["weights"] == "uniform",
        "scaler": not state.pop("scaler_chosen"),
    }
    return state | {"format": 2, "columns": columns, "defaults": [name for name in is_default if is_default[name]]}
