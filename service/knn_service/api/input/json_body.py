"""A JSON body, as its small fields and its long arrays."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from knn_service import work
from knn_service.errors import Fault, Invalid, shorten
from knn_service.tables.readers.json.scanner import MAX_ITEM_BYTES, arrays_in, parse_plain

SMALL_BYTES = 2**16  # a body that may be parsed on the event loop
MAX_ARRAYS = 64
OBJECT_BYTES = 80  # of a parsed value
ROW_FIELDS = ("rows", "labels", "row_ids")


def parse_body(data: bytes) -> tuple[dict[str, Any], dict[str, Sequence[Any]]]:
    """The fields to validate, and a mapping that has the `ROW_FIELDS`: as lists, or unparsed if the body is large."""
    fields = parse_plain(data) if len(data) <= SMALL_BYTES else None
    if fields is not None:
        return fields, fields
    rest, arrays = split_body(data)
    work.reserve(OBJECT_BYTES * rest.count(b","))
    return json_object(rest or b"{}"), arrays


def split_body(data: bytes) -> tuple[bytes, dict[str, Sequence[Any]]]:
    """The body with `[]` in place of each of the `ROW_FIELDS`, and those arrays unparsed."""
    rest: list[bytes | memoryview] = []
    arrays: dict[str, Sequence[Any]] = {}
    copied = 0
    for count, array in enumerate(arrays_in(data), 1):
        if array.name in arrays:
            raise Invalid(f"The body gives '{array.name}' twice; give it once.", [Fault(array.name, "twice")])
        if count == MAX_ARRAYS:
            advice = "send one object with the rows under 'rows'"
            raise Invalid(f"The body holds more arrays than any request takes; {advice}.")
        if array.name in ROW_FIELDS:
            rest += [data[copied : array.start], b"[]"]
            arrays[array.name] = array
            copied = array.end
    return _joined([*rest, memoryview(data)[copied:]]), arrays


def json_object(text: bytes) -> dict[str, Any]:
    try:
        value = from_json(text)
    except ValueError as error:
        advice = "correct it or, if it is a file, send its Content-Type"
        raise Invalid(f"The body is not valid JSON ({shorten(error, 100)}); {advice}.") from None
    if not isinstance(value, dict):
        raise Invalid('The body is not a JSON object; send one, such as {"rows": [[1, 2]]}.')
    return value


def _joined(rest: list[bytes | memoryview]) -> bytes:
    if sum(map(len, rest)) > MAX_ITEM_BYTES:
        size = MAX_ITEM_BYTES >> 20
        raise Invalid(f"Apart from its rows the body is over {size} MB; send one object with the rows under 'rows'.")
    return b"".join(rest)
