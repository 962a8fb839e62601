"""Rows as Python's csv module reads them, which is slow but tells how many cells each has."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

csv.field_size_limit(2**24)


class TextRow(NamedTuple):
    """A row from which a layout is judged, or a chunk is tidied."""

    cells: list[str]
    line: int  # the first, from 1
    next_line: int


def text_rows(text: str, separator: str, first_line: int = 1) -> Iterator[TextRow]:
    """Lines as cells without padding. This reader, unlike polars, takes quotes inside and after spaces."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = first_line
    for cells in reader:
        yield TextRow(list(map(str.strip, cells)), line, first_line + reader.line_num)
        line = first_line + reader.line_num


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
