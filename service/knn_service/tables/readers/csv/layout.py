"""Where a delimited file's table starts, what separates its cells, and what its columns are called.

This is written by hand because the libraries that guess a layout miss some: of 6 trial files, DuckDB got 5 right and
CleverCSV 4.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from knn_service.errors import Fault, Invalid, listing, shorten
from knn_service.tables.names import check_names, check_width, folded, numbering_warnings
from knn_service.tables.readers.csv.header import (
    NUMBER,
    is_data,
    is_quoted_as_r_does,
    is_renamed_header,
    resembles_rows,
)
from knn_service.tables.readers.csv.notes import table_end
from knn_service.tables.readers.csv.text_rows import TextRow, text_rows, trimmed
from knn_service.tables.source import File
from knn_service.tables.table import Notice
from knn_service.tables.untyped import Wanted, no_rows

HEAD_LINES = 100
HEAD_BYTES = 2**21
HEADER_CANDIDATES = 50  # the first lines that are not blank
SEPARATORS = ",;\t| "

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*\r?\n', re.IGNORECASE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Layout:
    """How the reader finds a file's rows. `width` exceeds the number of names where rows end in spare separators."""

    separator: str
    names: list[str]
    width: int
    start: int  # the offset of the first row
    stop: int  # and of the end of the last
    first_line: int
    warnings: list[Notice]
    trailing_blank_rows: int
    quotes_text: bool  # as R does, so that "NA" is text and NA is missing
    keeps_blank_rows: bool
    skips_bad_rows: bool


class _HeaderScore(NamedTuple):
    """How much a line looks like the header. Scores compare field by field, so the first field matters most."""

    required_names: int
    heads_a_table: bool
    is_not_split_at_spaces: bool
    has_plausible_width: bool
    matches_next_row: bool  # counts only where no names are required
    earliness: int


class _SeparatorScore(NamedTuple):
    """How well a separator suits a file whose columns the caller named. The first field matters most."""

    fitting_rows: int
    is_not_space: bool
    width: int


def line_start(data: bytes, line: int, limit: int) -> int:
    """The offset of a line, counted from 1, or `limit` if it starts later."""
    offset = 0
    for _ in range(line - 1):
        offset = data.find(b"\n", offset, limit) + 1 or limit
    return min(offset, len(data))


def find_layout(data: bytes, file: File, wanted: Wanted) -> Layout:
    declared = _SEPARATOR_LINE.match(data)
    separators = _given_separator(file.separator)
    if not separators:
        separators = declared[1].decode() if declared else SEPARATORS
    readings = _readings(data, separators, skipped_rows=int(bool(declared)))
    if not any(readings.values()):
        raise no_rows()
    if file.feature_names:
        check_names([name for name in file.feature_names if name and wanted.reads(name)])
        separator, first, header = _with_given_names(readings, file.feature_names, wanted)
    else:
        separator, first, header = _with_header(readings, wanted)
    found = readings[separator]
    if first >= len(found):
        raise no_rows()
    names, width = _fit_to_rows(header, found[first:], may_have_row_names=not file.feature_names)
    titles = [row for row in found[:first] if row.cells != header]
    first_line = found[first].line
    if wanted.are_queries:  # the first rows may be empty ones
        first_line = found[first - 1].next_line if first else 1 + bool(declared)
    start = line_start(data, first_line, len(data))
    end = table_end(
        data,
        line_start(data, found[first].next_line, len(data)),
        separator,
        len(names),
        found[first:],
        are_queries=wanted.are_queries,
    )
    above = data[line_start(data, found[first - 1].line, start) : start] if first else b'"'
    return Layout(
        separator=separator,
        names=wanted.spelled(names),
        width=width,
        start=start,
        stop=end.offset,
        first_line=first_line,
        warnings=_title_warnings(titles) + end.warnings + numbering_warnings([] if wanted.features else names),
        trailing_blank_rows=end.blank_rows,
        quotes_text=above.startswith(b'"')
        and is_quoted_as_r_does(data[start : min(start + 2**14, end.offset)], separator),
        keeps_blank_rows=wanted.are_queries,
        skips_bad_rows=wanted.skipped is not None,
    )


def _readings(data: bytes, separators: str, skipped_rows: int) -> dict[str, list[TextRow]]:
    """The file's first rows as each likely separator splits them."""
    head = data[: line_start(data, HEAD_LINES + 1, HEAD_BYTES)].decode(errors="ignore")
    likely = [separator for separator in separators if separator in head or separator in separators[:2]]
    return {separator: _filled_rows(head, separator)[skipped_rows:] for separator in likely}


def _given_separator(given: str | None) -> str | None:
    separator = given and _SEPARATOR_NAMES.get(given.lower(), given)
    if separator and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
        detail = f"The separator '{shorten(separator)}' cannot be used; give one character, such as ';', or 'tab'."
        raise Invalid(detail, [Fault("separator", "expected one character")])
    return separator


def _filled_rows(head: str, separator: str) -> list[TextRow]:
    found: list[TextRow] = []
    with suppress(csv.Error):  # the reader of the rows says what is wrong
        filled = (row for row in text_rows(head, separator) if any(row.cells))
        found.extend(islice(filled, HEAD_LINES))
    return found


def _with_header(readings: dict[str, list[TextRow]], wanted: Wanted) -> tuple[str, int, list[str]]:
    """The header is the first line that has the most of the required names, and rows of its width below it."""
    required = {folded(name) for name in (*wanted.required, *wanted.lists)}
    scores = {}
    for separator, rows in readings.items():
        for place in range(min(len(rows), HEADER_CANDIDATES)):
            scores[separator, place] = _header_score(rows, place, separator, required)
    separator, place = max(scores, key=scores.__getitem__)
    rows = readings[separator]
    is_named = scores[separator, place].required_names > 0
    if not is_named:
        place = _before_ragged_rows(rows, place)
    header = rows[place].cells
    if wanted.features is None:
        check_width(len(header))
    below = [row.cells for row in rows[place + 1 :]]
    if is_named:
        # A label column named y, beside rows that hold y and n.
        is_row = wanted.features is None and len(set(header)) < len(header) and resembles_rows(header, below)
    else:
        is_row = is_data(header) or resembles_rows(header, below)
    if is_row:
        lacks = f"No line names {listing(wanted.required)}, and the" if required and not is_named else "The"
        detail = f"{lacks} file seems to have no header; add one, or name all its columns in feature_names."
        raise Invalid(detail, [Fault("feature_names", "required for a file with no header")])
    return separator, place + 1, header


def _before_ragged_rows(rows: list[TextRow], place: int) -> int:
    """The line that best heads the rows below it is itself a row, if the real header has a ragged row under it."""
    chosen = rows[place].cells
    earlier = [each for each in range(place) if sum(map(bool, rows[each].cells)) > 1]
    for each in earlier:
        cells = trimmed(rows[each].cells)
        if len(cells) == len(trimmed(chosen)) and 2 * sum(map(bool, cells)) >= len(cells):
            return each
    if earlier and (is_data(chosen) or resembles_rows(chosen, [row.cells for row in rows[place + 1 :]])):
        return next((each for each in reversed(earlier) if not is_data(rows[each].cells)), place)
    return place


def _header_score(rows: list[TextRow], place: int, separator: str, required: set[str]) -> _HeaderScore:
    cells = rows[place].cells
    below = rows[place + 1 : place + 6]
    filled = sum(map(bool, cells))
    heads_a_table = filled > 1 and 2 * filled >= len(cells) and _mostly_fit(below, cells)
    matches_next_row = not below or len(below[0].cells) == len(cells)
    required_names = 0
    if required and (separator != " " or heads_a_table):  # a title may mention a name among its words
        required_names = len(required.intersection(map(folded, cells)))
    return _HeaderScore(
        required_names=required_names,
        heads_a_table=heads_a_table,
        is_not_split_at_spaces=separator != " ",
        has_plausible_width=filled > 1 or matches_next_row,
        matches_next_row=matches_next_row and not required,
        earliness=-place,
    )


def _mostly_fit(rows: list[TextRow], header: list[str]) -> bool:
    """Whether at least half of the rows have the header's width, allowing for spare separators and row names."""
    name_count = len(trimmed(header))
    fitting = sum(len(row.cells) in (name_count, name_count + 1, len(header)) for row in rows)
    return 2 * fitting >= len(rows) > 0


def _with_given_names(
    readings: dict[str, list[TextRow]], names: Sequence[str], wanted: Wanted
) -> tuple[str, int, list[str]]:
    """Rows start after any title lines, and after a header. A row to predict is never taken for a renamed one."""
    separator = max(readings, key=lambda each: _separator_score(readings[each], each, len(names)))
    found = readings[separator]
    first = 0
    if len(names) > 1:
        places = (place for place, row in enumerate(found) if len(row.cells) > 1 or is_data(row.cells))
        first = next(places, 0)
    if found and list(map(folded, trimmed(found[first].cells))) == list(map(folded, names)):
        found[first] = found[first]._replace(cells=list(names))
        first += 1
    elif found and not wanted.are_queries:
        first += is_renamed_header(found[first].cells, names, [row.cells for row in found[first + 1 :]])
    return separator, first, list(names)


def _separator_score(rows: list[TextRow], separator: str, name_count: int) -> _SeparatorScore:
    widths = [(len(trimmed(row.cells)), len(row.cells)) for row in rows]
    _, width_of_fullest_row = max(widths, default=(0, 0))
    return _SeparatorScore(
        fitting_rows=sum(least <= name_count <= most for least, most in widths),
        is_not_space=separator != " ",
        width=width_of_fullest_row,
    )


def _fit_to_rows(header: list[str], rows: list[TextRow], may_have_row_names: bool) -> tuple[list[str], int]:
    """The column names and the cells in a row, allowing for trailing separators and for R's unnamed first column."""
    names = trimmed(header)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    used = max((len(trimmed(row.cells)) for row in rows if len(row.cells) == width), default=0)
    if width >= len(names) >= used:
        return names, width
    if len(names) < used <= len(header):
        return header[:used], width
    if may_have_row_names and width == len(header) + 1 and _are_row_names([row.cells[0] for row in rows]):
        return ["", *header], width
    return names, len(names)


def _are_row_names(cells: list[str]) -> bool:
    """Distinct texts, or row numbers from 1; anything else is more likely a cell that a stray separator split."""
    if all(map(NUMBER.fullmatch, cells)):
        numbers = [int(cell) for cell in cells if cell.isascii() and cell.isdigit() and len(cell) < 19]
        return len(set(numbers)) == len(cells) and (len(cells) >= 20 or numbers == list(range(1, len(cells) + 1)))
    return len(set(cells)) == len(cells) > 1


def _title_warnings(titles: list[TextRow]) -> list[Notice]:
    if not titles:
        return []
    lines = listing([row.line for row in titles])
    noun = "lines" if len(titles) > 1 else "line"
    return [{"msg": f"The text above the table was passed over ({noun} {lines})."}]
