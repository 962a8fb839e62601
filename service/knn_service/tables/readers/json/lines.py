"""The reader of JSON files: a row on each line, or one array of rows."""

import re
from bisect import bisect_right
from dataclasses import replace
from itertools import islice
from typing import Any

import orjson

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.encoding import utf8_text
from knn_service.tables.readers.json.alignment import UnevenKeys, specimen_of
from knn_service.tables.readers.json.reader import read_json
from knn_service.tables.readers.json.scanner import (
    MAX_ITEM_BYTES,
    PIECE_BYTES,
    JsonArray,
    Unparsed,
    syntax_problem,
    with_long_integers,
)
from knn_service.tables.readers.other_formats import pandas_json, refuse_other_formats
from knn_service.tables.source import File, JsonRows
from knn_service.tables.untyped import Origin, UntypedTable, Wanted

_ARRAY_OF_ROWS = re.compile(rb"\s*(\[)\s*[\[{]")
# A bounded run of texts and of what lies between them, and the NaN that ends it, if one does.
_UP_TO_NAN = re.compile(rb'((?:[^"N]++|"(?:[^"\\\n]++|\\.)*+"?|N(?!aN)){0,2000}+)(NaN)?')
_FILLED = re.compile(rb"\S")


def read_json_file(file: File, wanted: Wanted) -> UntypedTable:
    data, warnings = utf8_text(file)
    refuse_other_formats(data)
    data = _nan_as_null(data)
    rows: Unparsed | None = _single_array(data)
    origin = Origin("typed")
    if rows is None:
        rows = _Lines(data, skips_bad_lines=wanted.skipped is not None)
        origin = Origin("typed", rows.line_of)
    if len(rows) == 1 and _is_by_column(rows[0]):
        raise pandas_json()
    source = JsonRows(rows, feature_names=file.feature_names)
    try:
        untyped = read_json(source, wanted, origin)
    except UnevenKeys:
        untyped = read_json(source, wanted, origin, specimen_of(rows))
    return replace(untyped, warnings=warnings)


def _is_by_column(row: Any) -> bool:
    return isinstance(row, dict) and len(row) > 1 and all(isinstance(value, dict) for value in row.values())


def _nan_as_null(data: bytes) -> bytes:
    """Python writes a missing number as NaN, which JSON does not have. A text that says NaN stays as it is."""
    if b"NaN" not in data:
        return data
    work.reserve(2 * len(data))
    pieces = []
    start = 0
    while start < len(data):
        work.checkpoint()
        found = _UP_TO_NAN.match(data, start)
        assert found
        pieces.append(data[start : found.end(1)] + (b"null" if found[2] else b""))
        start = found.end()
    return b"".join(pieces)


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

    def __init__(self, data: bytes, *, skips_bad_lines: bool) -> None:
        self.data = data
        self._skips_bad_lines = skips_bad_lines
        self._numbered: tuple[int, list[int]] = (-1, [])  # the lines of the piece that was last asked about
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
        errors = {}
        while len(rows) < len(lines):
            try:
                rows.extend(map(orjson.loads, islice(lines, len(rows), None)))
            except orjson.JSONDecodeError as error:
                line = self.line_of(self.firsts[number] + len(rows))
                wrong = _wrong_line(line, f"is not one valid JSON row{syntax_problem(error)}", error.msg)
                if not self._skips_bad_lines:
                    raise wrong from None
                errors[len(rows)] = wrong
                lines[len(rows)] = b"null"
        array = JsonArray(b"[%b]" % b",".join(lines), 0, "rows")  # refuses deep nesting
        if long_integers:
            rows = with_long_integers(rows, array.data)
        for place, wrong in errors.items():
            rows[place] = wrong
        return rows

    def line_of(self, row: int) -> int:
        number = bisect_right(self.firsts, row) - 1
        if self._numbered[0] != number:
            lines = enumerate(self.data[self.spans[number]].split(b"\n"), self.first_lines[number])
            self._numbered = (number, [line for line, text in lines if text.strip()])
        return self._numbered[1][row - self.firsts[number]]


def _wrong_line(line: int, problem: str, message: str) -> Invalid:
    return Invalid(f"Line {line} of the file {problem}", [Fault("file", message, row=line)])
