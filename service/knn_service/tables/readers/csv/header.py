"""Telling a header from a row, and how the file's writer quotes."""

import re
from collections import Counter
from collections.abc import Sequence

from knn_service.tables.names import folded
from knn_service.tables.values.markers import AMONG_NUMBERS

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
MOST_COLUMNS = 200  # to judge by
_FIGURES = re.compile(r"[-+$€£(]*\d[-\d.,:/ T%)]*([eE][-+]?\d+)?")  # a number, an amount, a date or a time
_YEAR = re.compile(r"(19|20)\d\d(-\d\d)?")
_USUAL_NAME = re.compile(
    r"(?i)_|^(text|name|word|tag|label|class|type|title|message|id|size|colou?r|category|status)s?$"
)
_MARKERS = frozenset(AMONG_NUMBERS)
_BARE_IN_R = re.compile(r"NA|NaN|-?Inf|TRUE|FALSE|[-+\d.,: e]*")


def is_data(cells: list[str]) -> bool:
    """A third of a header's names are rarely numbers, unless pandas numbered the columns."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    return 3 * len(numbers) >= len(cells) and not _is_numbering(numbers)


def resembles_rows(cells: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a line is one more row like those below it.

    A word above a column of figures makes it a header. Failing that, figures above figures make it a row, and so does
    a cell that comes again in its own column, unless another cell looks like a name.
    """
    rows = [row for row in below if len(row) == len(cells) and row != cells]
    if not rows or _is_numbering([cell for cell in cells if NUMBER.fullmatch(cell)]):
        return False
    signs = repeats = 0
    has_name = False
    for cell, column in zip(cells[:MOST_COLUMNS], zip(*rows, strict=True), strict=False):
        values = [value for value in column if value not in _MARKERS]
        if cell in _MARKERS or not values:
            continue
        if _holds_figures(values):
            if not _FIGURES.fullmatch(cell):
                return False
            signs += not _YEAR.fullmatch(cell) or all(map(_YEAR.fullmatch, values))
        elif cell in values:
            repeats += 1
            has_name |= len(cell) == 1  # the column y may hold y and n, as the column spam may hold spam
        has_name |= _is_name(cell, values)
    return signs > 0 or repeats > (max(1, min(len(cells), MOST_COLUMNS) // 3) if has_name else 0)


def is_renamed_header(cells: list[str], names: Sequence[str], below: Sequence[list[str]]) -> bool:
    """Whether a line is the header that `names` replace: it has one of them, or a word above each column of figures."""
    rows = [row for row in below if len(row) == len(cells)]
    if not rows or is_data(cells) or resembles_rows(cells, rows):
        return False
    if any(folded(cell) == folded(name) for cell, name in zip(cells, names, strict=False)):
        return True
    above = [cell for cell, column in zip(cells, zip(*rows, strict=True), strict=True) if _holds_figures(column)]
    return bool(above) and not any(cell in _MARKERS or _FIGURES.fullmatch(cell) for cell in above)


def _holds_figures(column: Sequence[str]) -> bool:
    values = [value for value in column if value not in _MARKERS]
    return bool(values) and all(map(_FIGURES.fullmatch, values))


def _is_name(cell: str, values: list[str]) -> bool:
    """Whether a cell is a usual column name, or stands apart from values that all repeat or all have several words."""
    if _USUAL_NAME.search(cell):
        return True
    if cell in values:
        return False
    return min(Counter(values).values()) > 1 or (" " not in cell and all(" " in value for value in values))


def is_quoted_as_r_does(head: bytes, separator: str) -> bool:
    """Whether these first rows quote all of their text, and no number but their row names."""
    if b'"' not in head:
        return False
    end = re.escape(separator) + r"\r\n"
    text = head.decode(errors="ignore")
    text = text[: text.rfind("\n") + 1] or text
    bare = re.findall(rf"[^{end}]+", re.sub(r'"[^"]*"', "", text))
    if bare:
        return all(map(_BARE_IN_R.fullmatch, bare))
    return not re.search(rf'{re.escape(separator)}"[-+.\d]+"', text)


def _is_numbering(numbers: list[str]) -> bool:
    return len(numbers) > 1 and numbers == [str(place) for place in range(len(numbers))]
