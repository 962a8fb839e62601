"""Checking fields with pydantic, and saying in our own words what it found."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, Strict, StrictBool, ValidationError

from knn_service.errors import MAX_FAULTS, Fault, Invalid, listing, shorten

Checked = TypeVar("Checked", bound=BaseModel)
Place = tuple[Any, ...]
Number = Annotated[float, Strict()]
Cell = StrictBool | Annotated[int, Strict(), Field(ge=-(2**63), lt=2**63)] | Number | str
Names = Annotated[list[str], Field(fail_fast=True)]

MAX_LISTED_ERRORS = 1000
_PLAINER = {
    "string_pattern_mismatch": "an id should be 1 to 64 letters, digits, '.', '_' or '-', the first a letter or digit",
    "model_type": "input should be an object",
    "dict_type": "input should be an object",
    "extra_forbidden": "unknown field",
}
_UNION_MEMBER = re.compile(
    r"(constrained-.*|as-(value|list|comparison)|(literal|list|dict|function-\w+)\[.*|str|int|float|bool)"
)


class Frozen(BaseModel):
    """Fields that never change once they are checked. An unknown field is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def validated(schema: type[Checked], fields: dict[str, Any]) -> Checked:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        count = error.error_count()
        if count > MAX_LISTED_ERRORS:
            raise Invalid(f"The request has {count:,} wrong or unknown fields; /docs lists the right ones.") from None
        raise invalid(error.errors(include_input=False), schema.model_fields) from None


def invalid(found: Sequence[Mapping[str, Any]], known: Collection[str] = ()) -> Invalid:
    """Pydantic's errors, without the input that they quote. `known` are the fields that there may be."""
    found = found[:MAX_FAULTS]
    messages: dict[Place, list[str]] = {}
    for error in found:
        messages.setdefault(_place(error), []).append(_message(error))
    faults = {place: _fault(place, texts) for place, texts in messages.items()}
    # A misspelled field also makes the right one missing, and the misspelling is the cause.
    cause = next((error for error in found if error["type"] == "extra_forbidden"), found[0])
    return Invalid(_sentence(cause["type"], faults[_place(cause)], known), list(faults.values()))


def no_such_field(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, 1)
    if close:
        return f"There is no field '{name}'; correct it to '{close[0]}', or remove it."
    others = f", or use one of {listing(list(known), 30)}" if known else ""
    return f"There is no field '{name}'; remove it{others}."


def _place(error: Mapping[str, Any]) -> Place:
    """Pydantic adds the member of a union that it tried, which is no place among the fields."""
    steps = error["loc"]
    own = {0, len(steps) - 1} if error["type"] == "extra_forbidden" else {0}
    steps = [step for place, step in enumerate(steps) if place in own or not _UNION_MEMBER.fullmatch(str(step))]
    return tuple(shorten(step) if isinstance(step, str) else step for step in steps)


def _message(error: Mapping[str, Any]) -> str:
    message = _PLAINER.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return message[:1].lower() + message[1:]


def _fault(place: Place, messages: list[str]) -> Fault:
    message = " or ".join(dict.fromkeys(messages)).replace(" or input should be ", " or ")
    return Fault(place[0] if place else None, message, keys=place[1:])


def _sentence(kind: str, fault: Fault, known: Collection[str]) -> str:
    name = ".".join(map(str, fault.place))
    if kind == "missing":
        return f"The field '{name}' is required; add it."
    if kind == "extra_forbidden":
        return no_such_field(name, () if fault.keys else known)
    if not name:
        return f"{fault.msg[:1].upper()}{fault.msg[1:]}."
    return f"The field '{name}' is wrong: {fault.msg}."
