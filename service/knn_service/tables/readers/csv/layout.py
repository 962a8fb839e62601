"""Where a delimited file's table starts, what separates its cells, and what its columns are called."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from knn_service.errors import Fault, Invalid, listing, shorten
from knn_service.tables.source import File
from knn_service.tables.table import Notice
from knn_service.tables.untyped import Wanted, check_width, folded, no_rows

HEAD_LINES = 100
HEAD_BYTES = 2**21
SEPARATORS = ",;\t| "

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*\r?\n', re.IGNORECASE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")

csv.field_size_limit(2**24)


class Record(NamedTuple):
    cells: list[str]
    line: int  # the first, from 1
    next_line: int


@dataclass(frozen=True)
class Layout:
    """`width` is more than the number of names where rows end in spare separators."""

    separator: str
    names: list[str]
    width: int
    start: int
    first_line: int
    warnings: list[Notice]


def records(text: str, separator: str, first_line: int = 1) -> Iterator[Record]:
    """Lines as cells without padding. This reader, unlike polars, takes quotes inside and after spaces."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    for cells in reader:
        yield Record(list(map(str.strip, cells)), line, first_line + reader.line_num)
        line = first_line + reader.line_num


def line_start(data: bytes, line: int, limit: int) -> int:
    """The offset of a line, counted from 1, or `limit` if it starts later."""
    offset = 0
    for _ in range(line - 1):
        offset = data.find(b"\n", offset, limit) + 1 or limit
    return min(offset, len(data))


def find_layout(data: bytes, file: File, wanted: Wanted) -> Layout:
    declared = _SEPARATOR_LINE.match(data)
    separators = _given_separator(file.separator) or (declared[1].decode() if declared else SEPARATORS)
    head = data[: line_start(data, HEAD_LINES + 1, HEAD_BYTES)].decode(errors="ignore")
    readings = {
        each: _filled_records(head, each)[bool(declared) :]
        for each in separators
        if each in head or each in separators[:2]
    }
    if not any(readings.values()):
        raise no_rows()
    if file.feature_names:
        separator, first, header = _without_header(readings, file.feature_names)
    else:
        separator, first, header = _with_header(readings, wanted)
    found = readings[separator]
    if first >= len(found):
        raise no_rows()
    names, width = _fit_to_rows(header, found[first:], may_have_row_names=not file.feature_names)
    titles = [record for record in found[:first] if record.cells != header]
    start = line_start(data, found[first].line, len(data))
    return Layout(separator, wanted.spelled(names), width, start, found[first].line, _title_warnings(titles))


def _given_separator(given: str | None) -> str | None:
    separator = given and _SEPARATOR_NAMES.get(given.lower(), given)
    if separator and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
        detail = f"The separator '{shorten(separator)}' cannot be used; give one character, such as ';', or 'tab'."
        raise Invalid(detail, [Fault("separator", "expected one character")])
    return separator


def _filled_records(head: str, separator: str) -> list[Record]:
    found: list[Record] = []
    with suppress(csv.Error):  # the reader of the rows says what is wrong
        found.extend(islice((record for record in records(head, separator) if any(record.cells)), HEAD_LINES))
    return found


def _with_header(readings: dict[str, list[Record]], wanted: Wanted) -> tuple[str, int, list[str]]:
    """The header is the first line that has the most of the required names, and rows of its width below it."""
    required = {folded(name) for name in wanted.required}

    def merit(candidate: tuple[str, int]) -> tuple[int, bool, bool, bool, bool, int]:
        separator, place = candidate
        cells, below = readings[separator][place].cells, readings[separator][place + 1 : place + 6]
        named = len(required.intersection(map(folded, cells))) if required else 0
        filled = sum(map(bool, cells))
        fits = sum(0 <= len(row.cells) - len(_trimmed(cells)) <= 1 or len(row.cells) == len(cells) for row in below)
        is_table = filled > 1 and 2 * filled >= len(cells) and 2 * fits >= len(below) > 0
        exact = all(len(row.cells) == len(cells) for row in below[:1])
        return (
            named if separator != " " or is_table else 0,
            is_table,
            separator != " ",
            filled > 1 or exact,
            exact and not required,
            -place,
        )

    candidates = [(separator, place) for separator, found in readings.items() for place in range(min(len(found), 50))]
    best = max(candidates, key=merit)
    header = readings[best[0]][best[1]].cells
    check_width(len(header) if wanted.features is None else 0)
    if not merit(best)[0] and _is_data(header):
        lacks = f"No line names {listing(wanted.required)}, and the" if required else "The"
        detail = f"{lacks} file seems to have no header; add one, or name all its columns in feature_names."
        raise Invalid(detail, [Fault("feature_names", "required for a file with no header")])
    return best[0], best[1] + 1, header


def _is_data(cells: list[str]) -> bool:
    """A third of a header's names are rarely numbers, unless pandas numbered the columns."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    numbered = len(numbers) > 1 and numbers == [str(place) for place in range(len(numbers))]
    return 3 * len(numbers) >= len(cells) and not numbered


def _without_header(readings: dict[str, list[Record]], names: Sequence[str]) -> tuple[str, int, list[str]]:
    """Rows start after any title lines, and after a header that only repeats the names."""

    def merit(separator: str) -> tuple[int, bool, int]:
        widths = [(len(_trimmed(record.cells)), len(record.cells)) for record in readings[separator]]
        return (
            sum(least <= len(names) <= most for least, most in widths),
            separator != " ",
            max(widths, default=(0, 0))[1],
        )

    separator = max(readings, key=merit)
    found = readings[separator]
    rows = (place for place, record in enumerate(found) if len(record.cells) > 1 or _is_data(record.cells))
    first = next(rows, 0) if len(names) > 1 else 0
    if found and list(map(folded, _trimmed(found[first].cells))) == list(map(folded, names)):
        found[first] = found[first]._replace(cells=list(names))
        first += 1
    return separator, first, list(names)


def _fit_to_rows(header: list[str], rows: list[Record], may_have_row_names: bool) -> tuple[list[str], int]:
    """The column names and the cells in a row, allowing for trailing separators and for R's unnamed first column."""
    names = _trimmed(header)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    used = max((len(_trimmed(row.cells)) for row in rows if len(row.cells) == width), default=0)
    if width >= len(names) >= used:
        return names, width
    if len(names) < used <= len(header):
        return header[:used], width
    if may_have_row_names and width == len(header) + 1 and _are_row_names([row.cells[0] for row in rows]):
        return ["", *header], width
    return names, len(names)


def _are_row_names(cells: list[str]) -> bool:
    """Distinct texts, or row numbers from 1; anything else is more likely a cell that a stray separator split."""
    if all(map(_NUMBER.fullmatch, cells)):
        numbers = [int(cell) for cell in cells if cell.isascii() and cell.isdigit() and len(cell) < 19]
        return len(set(numbers)) == len(cells) and (len(cells) >= 20 or numbers == list(range(1, len(cells) + 1)))
    return len(set(cells)) == len(cells) > 1


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _title_warnings(titles: list[Record]) -> list[Notice]:
    if not titles:
        return []
    lines = listing([record.line for record in titles])
    return [{"msg": f"The text above the table was passed over (line{'s' if titles[1:] else ''} {lines})."}]
