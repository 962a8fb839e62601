"""The reader of JSON files: a row on each line, or one array of rows."""

import re
from bisect import bisect_right
from dataclasses import replace
from typing import Any

import orjson

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.encoding import utf8_text
from knn_service.tables.readers.json.reader import read_json
from knn_service.tables.readers.json.scanner import (
    MAX_ITEM_BYTES,
    PIECE_BYTES,
    JsonArray,
    Unparsed,
    syntax_problem,
    with_long_integers,
)
from knn_service.tables.source import File, JsonRows
from knn_service.tables.untyped import Origin, UntypedTable, Wanted

_ARRAY_OF_ROWS = re.compile(rb"\s*(\[)\s*[\[{]")
_FILLED = re.compile(rb"\S")


def read_json_file(file: File, wanted: Wanted) -> UntypedTable:
    data, warnings = utf8_text(file)
    rows: Unparsed | None = _single_array(data)
    origin = Origin("typed")
    if rows is None:
        rows = _Lines(data)
        origin = Origin("typed", rows.line_of)
    untyped = read_json(JsonRows(rows, feature_names=file.feature_names), wanted, origin)
    return replace(untyped, warnings=warnings)


def _single_array(data: bytes) -> JsonArray | None:
    """The array of rows, if the file holds that and nothing else."""
    opening = _ARRAY_OF_ROWS.match(data)
    if not opening:
        return None
    array = JsonArray(data, opening.start(1), "rows")
    if _FILLED.search(data, array.end):
        return None
    return array


class _Lines(Unparsed):
    """The lines that are not blank."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.firsts = [0]
        self.spans: list[slice] = []
        self.first_lines: list[int] = []
        start = 0
        line = 1
        while start < len(data):
            work.checkpoint()
            end = data.find(b"\n", start + PIECE_BYTES) + 1 or len(data)
            if end - start > PIECE_BYTES + MAX_ITEM_BYTES:
                line += data.count(b"\n", start, start + PIECE_BYTES)
                raise _wrong_line(line, f"is over {MAX_ITEM_BYTES >> 20} MB; put one row on each line.", "too large")
            lines = data[start:end].split(b"\n")
            filled = len(list(filter(bytes.strip, lines)))
            if filled:
                self.spans.append(slice(start, end))
                self.first_lines.append(line)
                self.firsts.append(self.firsts[-1] + filled)
            start = end
            line += len(lines) - 1

    def piece(self, number: int, long_integers: bool = True) -> list[Any]:
        lines = list(filter(bytes.strip, self.data[self.spans[number]].split(b"\n")))
        rows: list[Any] = []
        try:
            rows.extend(map(orjson.loads, lines))
        except orjson.JSONDecodeError as error:
            line = self.line_of(self.firsts[number] + len(rows))
            raise _wrong_line(line, f"is not one valid JSON row{syntax_problem(error)}", error.msg) from None
        array = JsonArray(b"[%b]" % b",".join(lines), 0, "rows")  # refuses deep nesting
        if long_integers:
            return with_long_integers(rows, array.data)
        return rows

    def line_of(self, row: int) -> int:
        number = bisect_right(self.firsts, row) - 1
        lines = enumerate(self.data[self.spans[number]].split(b"\n"), self.first_lines[number])
        return [line for line, text in lines if text.strip()][row - self.firsts[number]]


def _wrong_line(line: int, problem: str, message: str) -> Invalid:
    return Invalid(f"Line {line} of the file {problem}", [Fault("file", message, row=line)])
