"""Where a delimited file's table ends: before any empty rows, and before the notes or the totals under it."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from knn_service.tables.readers.csv.header import NUMBER
from knn_service.tables.readers.csv.text_rows import TextRow, text_rows
from knn_service.tables.table import Notice

MOST_NOTE_LINES = 50
LONGEST_NOTE = 2**16
_STEP = 2**16
_KEYWORD = re.compile(r"(?i)[*#©†]+\s*\S+\s|\(\d+ rows?|(data )?(sources?|notes?|footnotes?|legend|key)\s*:|notes?$")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?")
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


def table_end(data: bytes, least: int, separator: str, width: int, head: Sequence[TextRow]) -> TableEnd:
    """`least` is the end of the first row, which is never a note. `head` has the first rows."""
    end = _last_row_end(data, least, len(data), separator)
    rows = [row.cells for row in head[: max(1, len(head) // 2)]]
    for line in _last_sparse_lines(data, least, end, separator, width):
        if data.count(b'"', line.offset, end) % 2 == 0 and _opens_notes(line, width, rows, data):
            number = data.count(b"\n", 0, line.offset) + 1
            warning: Notice = {"msg": f"The text under the table was passed over (from line {number})."}
            return TableEnd(_last_row_end(data, least, line.offset, separator), 0, [warning])
    if width == 1:
        return TableEnd(end, data.count(b'""', end), [])
    return TableEnd(end, data.count(separator.encode(), end) // (width - 1), [])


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


def _last_sparse_lines(data: bytes, least: int, end: int, separator: str, width: int) -> list[_Line]:
    """The last lines, for as far back as each could be part of a note, in order."""
    lines: list[_Line] = []
    for _ in range(2 * MOST_NOTE_LINES):
        if end <= least:
            break
        begin = data.rfind(b"\n", 0, end - 1) + 1
        cells = _cells(data[begin:end], separator) if end - begin <= LONGEST_NOTE else None
        end = begin
        if cells is None:
            break
        filled = list(filter(None, cells))
        if not filled:
            lines[:1] = [line._replace(follows_gap=True) for line in lines[:1]]
        elif len(filled) <= min(2, width - 1) or _KEYWORD.match(filled[0]) or _TOTAL.fullmatch(filled[0]):
            lines.insert(0, _Line(begin, cells, follows_gap=False))
        else:
            break
    return lines


def _cells(line: bytes, separator: str) -> list[str] | None:
    try:
        return next(text_rows(line.decode(errors="replace"), separator)).cells
    except (csv.Error, StopIteration):
        return None


def _opens_notes(line: _Line, width: int, rows: list[list[str]], data: bytes) -> bool:
    """A row that merely lacks values is no note, so a note needs a sign: a keyword, a gap, or words among numbers."""
    filled = list(filter(None, line.cells))
    text = filled[0]
    place = line.cells.index(text)
    if _TOTAL.fullmatch(text):
        is_new = data.find(text.encode(), data.find(b"\n"), line.offset) < 0
        return place == 0 and is_new and all(map(NUMBER.fullmatch, filled[1:]))
    above = [row[place] for row in rows if place < len(row) and row[place]]
    is_among_numbers = bool(above) and all(map(NUMBER.fullmatch, above))
    is_short = len(line.cells) < width
    is_like_a_row = not is_short and any(sum(map(bool, row)) <= len(filled) for row in rows)
    if _KEYWORD.match(text):
        return line.follows_gap or is_among_numbers or not is_like_a_row
    if is_like_a_row or not _WORD.search(text) or any(map(NUMBER.fullmatch, filled[1:])) or text in above:
        return False
    words = len(" ".join(filled).split())
    if line.follows_gap:
        return words > 1 or is_short or is_among_numbers
    return len(filled) == 1 and words > (1 if is_among_numbers else 2) and (is_among_numbers or is_short)
