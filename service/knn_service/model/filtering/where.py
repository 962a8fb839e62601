"""What a caller may say to choose training rows: their ids, or conditions on their columns."""

from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Strict,
    Tag,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from knn_service.validation import Cell, Frozen

MAX_VALUES = 100_000

Values = Annotated[list[Cell | None], Field(fail_fast=True)]
Bound = Annotated[int, Strict(), Field(ge=-(2**63), lt=2**63)] | Annotated[float, Strict()] | str
Comparison = TypedDict(
    "Comparison", {"lt": Bound, "lte": Bound, "gt": Bound, "gte": Bound, "not": Cell | Values | None}, total=False
)
with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(Comparison)


def _form(condition: Any) -> str:
    if isinstance(condition, dict):
        return "as-comparison"
    return "as-list" if isinstance(condition, list) else "as-value"


def listed(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) else [wanted]


def count_values(where: dict[str, Any]) -> int:
    return sum(len(listed(each.get("not") if isinstance(each, dict) else each)) for each in where.values())


def _few_enough_values(where: Any) -> Any:
    if isinstance(where, dict) and count_values(where) > MAX_VALUES:
        raise ValueError(f"where takes at most {MAX_VALUES:,} values; give the rows a column that groups them")
    return where


Condition = Annotated[
    Annotated[Cell | None, Tag("as-value")]
    | Annotated[Values, Tag("as-list")]
    | Annotated[Comparison, Field(min_length=1, json_schema_extra={"minProperties": 1}), Tag("as-comparison")],
    Discriminator(_form),
]
Where = Annotated[dict[str, Condition], Field(max_length=100), BeforeValidator(_few_enough_values)]
"""A column's name to a value, a list of values, or a comparison. A row has to meet all of them."""

Ids = Annotated[list[Annotated[int, Strict()] | str], Field(min_length=1, max_length=MAX_VALUES, fail_fast=True)]


class RowChoice(Frozen):
    """Some training rows: by id, or by what they hold."""

    ids: Ids | None = Field(None, description="The rows' ids. If one is unknown, nothing is changed.")
    where: Where | None = Field(None, description="Conditions that the rows meet.")

    @model_validator(mode="after")
    def _chosen_in_one_way(self) -> Self:
        if bool(self.ids) == bool(self.where):
            raise ValueError("choose the rows either by ids or by where, with at least one condition")
        return self


class Edit(RowChoice):
    """New values for some training rows, which keep all their others."""

    label: Cell | None = Field(None, description="The rows' new label.")
    values: dict[str, Cell | list[Any] | dict[str, Any] | None] | None = Field(
        None, description="New values of features, metadata or the weight, by column."
    )

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.label is None and not self.values:
            raise ValueError("give the rows a new label, new values or both")
        return self
