"""Fields that arrive as text, in a query string or a multipart form."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import from_json

from knn_service.errors import Fault, Invalid, shorten

Spelling = Literal["list", "text", "json"]

_BARE_POINT = re.compile(r"[+-]?(\.[0-9]+|[0-9]+\.)")  # which JSON does not take


def typed_fields(schema: type[BaseModel], pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """The values that the same fields would have in JSON. A list is a repeated field, and an object is JSON text."""
    fields: dict[str, Any] = {}
    for name, text in pairs:
        spelling = _spellings(schema).get(name, "text")
        if spelling == "list":
            fields.setdefault(name, []).append(text)
        elif name in fields:
            raise given_twice(name)
        else:
            fields[name] = text if spelling == "text" else _parsed(text)
    return fields


def given_twice(name: str) -> Invalid:
    shown = shorten(name)
    return Invalid(f"The field '{shown}' is given twice; give it once.", [Fault(shown, "given twice")])


def _parsed(text: str) -> Any:
    """Words such as `inf` and `cosine` stay text. Python's clients write `True`."""
    try:
        return from_json(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return float(text) if _BARE_POINT.fullmatch(text) else text


@cache
def _spellings(schema: type[BaseModel]) -> dict[str, Spelling]:
    return {name: _spelling(set(_members(field.annotation))) for name, field in schema.model_fields.items()}


def _spelling(types: set[Any]) -> Spelling:
    if list in types:
        return "list"
    return "text" if str in types or "null" in types else "json"


def _members(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _members(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _members(member)
    elif origin is Literal:
        yield from get_args(annotation)
    else:
        yield origin or annotation
