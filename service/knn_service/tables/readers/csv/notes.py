"""Where a delimited file's table ends: before any empty rows, and before the notes or the totals under it."""

import csv
import re
from collections.abc import Iterator, Sequence
from math import isclose
from typing import NamedTuple

from knn_service.tables.readers.csv.header import NUMBER
from knn_service.tables.readers.csv.text_rows import TextRow, text_rows
from knn_service.tables.table import Notice
from knn_service.tables.values.markers import AMONG_NUMBERS

MOST_NOTE_LINES = 50
LONGEST_NOTE = 2**16
_STEP = 2**16
_KEYWORD = re.compile(r"(?i)[*#©†]+\s*\S+\s|\(\d+ rows?|(data )?(sources?|notes?|footnotes?|legend|key)\s*:|notes?$")
_SUMMARY = re.compile(r"(?i)(?P<total>(grand )?totals?|sum):?|(average|mean|median):?")
_WORD = re.compile(r"[^\W\d_]{2}")


class TableEnd(NamedTuple):
    """The offset after the last row, and what was passed over below it."""

    offset: int
    blank_rows: int
    warnings: list[Notice]


class _Line(NamedTuple):
    offset: int
    cells: list[str]
    follows_gap: bool


class _Head:
    """The table's first rows, by which a line at its end is told from a row."""

    def __init__(self, rows: Sequence[TextRow], width: int, *, are_queries: bool) -> None:
        self.width = width
        self._rows = [row.cells for row in rows if len(row.cells) >= width]
        self._early = self._rows[: max(1, len(self._rows) // 2)]  # which are not themselves among the last lines
        self._are_queries = are_queries

    def holds_numbers(self, place: int) -> bool:
        values = [row[place] for row in self._early if place < len(row) and row[place] not in AMONG_NUMBERS]
        return bool(values) and all(map(NUMBER.fullmatch, values))

    def reads_as_row(self, cells: list[str]) -> bool:
        """Whether a line has a number where rows have theirs, a value that a row has, or no word at all."""
        filled = [(place, cell) for place, cell in enumerate(cells) if cell]
        if not any(_WORD.search(cell) for _, cell in filled):
            return True
        if len(cells) < self.width:
            return False
        for place, cell in filled:
            if self.holds_numbers(place) and NUMBER.fullmatch(cell):
                return True
            if any(row[place : place + 1] == [cell] for row in self._rows if row != cells):
                return True
        return len(filled) >= self.width and not any(self.holds_numbers(place) for place, _ in filled)

    def is_summary(self, line: "_Line") -> bool:
        """A row of averages or totals after a gap, or one of totals that add up. To a query it is one more row."""
        found = _SUMMARY.fullmatch(line.cells[0])
        if not found or self._are_queries or not all(map(NUMBER.fullmatch, filter(None, line.cells[1:]))):
            return False
        others = [row for row in self._rows if row != line.cells]
        if any(row[0] == line.cells[0] for row in others):
            return False
        if line.follows_gap:
            return True
        totals = [(place, _amount(cell)) for place, cell in enumerate(line.cells[: self.width]) if place and cell]
        sums = [sum(_amount(row[place]) for row in others) for place, _ in totals]
        is_whole = len(others) < len(self._rows)
        fits = (
            isclose(total, own, rel_tol=0.01) or (total > own > 0 and not is_whole)
            for (_, total), own in zip(totals, sums, strict=True)
        )
        return bool(found["total"] and totals) and len(others) > 1 and all(fits)

    def opens_notes(self, line: "_Line") -> bool:
        """A row that merely lacks values is no note, so a note needs a sign: a keyword, a gap, or a sentence."""
        filled = list(filter(None, line.cells))
        is_out_of_place = len(line.cells) < self.width or self.holds_numbers(line.cells.index(filled[0]))
        words = len(" ".join(filled).split())
        if _KEYWORD.match(filled[0]):
            return line.follows_gap or is_out_of_place or (len(filled) == 1 and not self._has_prose_first())
        if line.follows_gap:
            return is_out_of_place or (words > 2 and not self._has_prose_first())
        return len(filled) == 1 and words > 2 and is_out_of_place

    def _has_prose_first(self) -> bool:
        return any(len(row[0].split()) > 2 or _KEYWORD.match(row[0]) for row in self._early)


def table_end(
    data: bytes, least: int, separator: str, width: int, rows: Sequence[TextRow], *, are_queries: bool
) -> TableEnd:
    """`least` is the end of the first row, which is never a note. No line that reads as a row is under a note."""
    end = _last_row_end(data, least, len(data), separator)
    head = _Head(rows, width, are_queries=are_queries)
    first = None
    for line in _last_lines(data, least, end, separator):
        is_summary = head.is_summary(line)
        is_credit = line.follows_gap and ":" in line.cells[0] and _KEYWORD.match(line.cells[0])  # Source: census, 2020
        if not (is_summary or is_credit) and head.reads_as_row(line.cells):
            break
        if (is_summary or head.opens_notes(line)) and data.count(b'"', line.offset, end) % 2 == 0:
            first = line
    if first:
        number = data.count(b"\n", 0, first.offset) + 1
        last = number + data.count(b"\n", first.offset, end - 1)
        lines = f"line {number}" if last == number else f"lines {number} to {last}"
        warning: Notice = {"msg": f"The text under the table was passed over ({lines})."}
        return TableEnd(_last_row_end(data, least, first.offset, separator), 0, [warning])
    if width == 1:
        return TableEnd(end, data.count(b'""', end), [])
    return TableEnd(end, data.count(separator.encode(), end) // (width - 1), [])


def _amount(cell: str) -> float:
    try:
        return float(cell.replace(",", ""))
    except ValueError:
        return 0


def _last_row_end(data: bytes, least: int, stop: int, separator: str) -> int:
    """The end of the last line before `stop` that has more than separators and empty quotes."""
    filler = f'{separator} \t\r\n"\x1a'.encode()
    end = stop
    while end > least and data[end - 1] in filler:
        begin = max(least, end - _STEP)
        end = begin + len(data[begin:end].rstrip(filler))
    end = data.find(b"\n", max(end, 1) - 1, stop) + 1 or stop
    while data.count(b'"', end, stop) % 2:  # the last cell's closing quote is on a line of its own
        end = data.find(b"\n", data.find(b'"', end), stop) + 1 or stop
    return end - data.endswith(b"\x1a", 0, end)


def _last_lines(data: bytes, least: int, end: int, separator: str) -> Iterator[_Line]:
    """The last lines that are not blank, from the end backwards."""
    waiting = None
    for _ in range(2 * MOST_NOTE_LINES):
        begin = data.rfind(b"\n", 0, max(0, end - 1)) + 1
        cells = _cells(data[begin:end], separator) if end > least and end - begin <= LONGEST_NOTE else None
        if waiting:
            yield waiting._replace(follows_gap=cells is not None and not any(cells))
        if cells is None:
            return
        waiting = _Line(begin, cells, follows_gap=False) if any(cells) else None
        end = begin


def _cells(line: bytes, separator: str) -> list[str] | None:
    try:
        return next(text_rows(line.decode(errors="replace"), separator)).cells
    except (csv.Error, StopIteration):
        return None
