"""The reader of JSON files: a row on each line, or one array of rows."""

import re
from dataclasses import replace

import numpy as np
import orjson

from service import work
from service.errors import Fault, Invalid
from service.tables.json_body import MAX_ITEM_BYTES, PIECE_BYTES, JsonArray, syntax_problem
from service.tables.json_rows import read_json
from service.tables.raw import Origin, Raw, Wanted
from service.tables.source import File, JsonRows
from service.tables.text import utf8_text

_ARRAY_OF_ROWS = re.compile(rb"\s*(\[)\s*[\[{]")


def read_json_file(file: File, wanted: Wanted) -> Raw:
    data, warnings = utf8_text(file)
    if (opening := _ARRAY_OF_ROWS.match(data)) and _is_whole(rows := JsonArray(data, opening.start(1), "rows")):
        origin = Origin("typed")
    else:
        rows, lines = _lines_as_array(data)
        origin = Origin("typed", lambda row: int(lines[row]))
    return replace(read_json(JsonRows(rows, feature_names=file.feature_names), wanted, origin), warnings=warnings)


def _is_whole(array: JsonArray) -> bool:
    return not array.data[array.end :].strip()


def _lines_as_array(data: bytes) -> tuple[JsonArray, np.ndarray]:
    """The lines that are not blank, and their numbers."""
    work.reserve(2 * len(data))
    parts, numbers = [], [np.empty(0, np.int64)]
    start, line = 0, 1
    while start < len(data):
        work.checkpoint()
        end = data.find(b"\n", start + PIECE_BYTES) + 1 or len(data)
        lines = data[start:end].split(b"\n")
        if filled := {number: text for number, text in enumerate(lines, line) if text.strip()}:
            parts.append(b",".join(filled.values()))
            numbers.append(np.fromiter(filled, np.int64))
            _check_lines(filled)
        start, line = end, line + len(lines) - 1
    return JsonArray(b"[%b]" % b",".join(parts), 0, "rows"), np.concatenate(numbers)


def _check_lines(lines: dict[int, bytes]) -> None:
    for number, text in lines.items():
        if len(text) > MAX_ITEM_BYTES:
            continue  # refused unparsed, as any item of that size is
        try:
            orjson.loads(text)
        except orjson.JSONDecodeError as error:
            detail = f"Line {number} of the file is not one valid JSON row{syntax_problem(error)}"
            raise Invalid(detail, [Fault(("body", "file", number), error.msg)]) from None
