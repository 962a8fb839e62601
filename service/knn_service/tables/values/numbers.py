"""Numbers as people write them in files."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from knn_service.tables.untyped import Mark
from knn_service.tables.values.markers import AMONG_NUMBERS

UNIT_PATTERN = r"[$€£¥₩₹%]"
SAMPLE_CELLS = 1000

_GROUP_SPACES = "[ '\u2019\u00a0\u2009\u202f]"
_IP_ADDRESS = r"^[12]?\d?\d(\.[12]\d\d){3}$"
_LETTERS = "a-df-zA-DF-Z"  # all but an exponent's
_NO_WORD = rf"^[^{_LETTERS}]*\d[^{_LETTERS}]*$"
# Not A11, 10-19, 60+, <30 or 1/2.
_LIKE_A_NUMBER = re.compile(rf"(?=\D*\d)(?!.*\d(-\d|\+))[^{_LETTERS}/:<>]*|\W*(?i:inf|infinity|nan)\W*")
_CELL = pl.col("cell")


def of_cells(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    return cells.to_frame("cell").select(expression).to_series()


def without_markers(text: pl.Series) -> pl.Series:
    """Null for each cell that stands for a missing number."""
    return of_cells(text, pl.when(~_CELL.str.strip_chars().is_in(AMONG_NUMBERS)).then(_CELL))


def without_nulls(cells: pl.Series) -> pl.Series:
    """`drop_nulls`, which takes as long when there are none."""
    return cells.drop_nulls() if cells.has_nulls() else cells


def sample(cells: pl.Series) -> pl.Series:
    """Enough of a column's values to rule a type out cheaply."""
    present = without_nulls(cells)
    if len(present) <= SAMPLE_CELLS:
        return present
    return present.sample(SAMPLE_CELLS, seed=0)


def plain_numbers(text: pl.Series, mark: Mark | None) -> pl.Series:
    """The cells that are digits with at most a sign, `mark` and an exponent; null for the others."""
    if mark == ",":
        text = text.str.replace_many([",", "."], [".", "_"])
    return text.cast(pl.Float64, strict=False)


def written_numbers(text: pl.Series, mark: Mark | None, *, percent: bool = True) -> pl.Series:
    """Also reads thousands separators, typographic and accounting minus signs, and currency and percent signs.

    70% is 0.7, or without `percent` 70.
    """
    numbers = plain_numbers(text, mark)
    if numbers.null_count() == text.null_count() or not text.filter(numbers.is_null()).str.contains(_NO_WORD).any():
        return numbers
    point, group = (",", r"\.") if mark == "," else (r"\.", ",")
    bare = _CELL.str.strip_chars().str.replace("\u2212", "-").str.replace(rf"\s?{UNIT_PATTERN}\s?", "")
    bare = bare.str.replace(r"^\(([\d.,]+)\)$", "-${1}").str.replace(r"^([\d.,]+)-$", "-${1}")
    groups = rf"({group}\d{{3}})+|({_GROUP_SPACES}\d{{3}})+|({group}\d\d)+{group}\d{{3}}"
    grouped = _CELL.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({groups})({point}\d*)?$")
    digits = pl.when(grouped).then(_CELL.str.replace_all(f"{group}|{_GROUP_SPACES}", "")).otherwise(_CELL)
    plain = of_cells(of_cells(text, bare), digits)
    numbers = plain_numbers(plain, mark)
    is_percent = text.str.contains("%", literal=True).fill_null(False)
    if not (percent and is_percent.any()):
        return numbers
    # Moving the point gives the very number that a workbook holds, and dividing by 100 may not.
    hundredths = plain_numbers(plain + "e-2", mark).fill_null(numbers / 100)
    return hundredths.zip_with(is_percent, numbers)


def are_numbers(text: pl.Series) -> pl.Series:
    """With either decimal mark, so that a column that mixes the two is refused and not taken for categories."""
    with_dot = written_numbers(text, ".").is_not_null()
    if with_dot.all():
        return with_dot
    return with_dot | (written_numbers(text, ",").is_not_null() & ~text.str.contains(_IP_ADDRESS))


def is_word(text: str) -> bool:
    """A quick way to rule a number out. A call to polars takes a hundred times as long."""
    return not _LIKE_A_NUMBER.fullmatch(text)


def may_be_numbers(text: pl.Series) -> bool:
    """False if a sample shows that far fewer than half of the cells are numbers."""
    few = sample(text)
    if all(map(is_word, set(few.to_list()))):
        return False
    return 4 * int(are_numbers(few).sum()) >= len(few) > 0


def proven_marks(columns: Iterable[pl.Series]) -> set[Mark]:
    """The decimal marks without which some column of numbers could not be read. The columns are equally long."""
    stacked = [column.rename("cell") for column in columns]
    if not stacked or not len(stacked[0]):
        return set()
    n_rows = len(stacked[0])
    text = pl.concat(stacked, rechunk=True)
    has_mark = text.str.contains("[.,]").fill_null(False).to_numpy().reshape(-1, n_rows).any(axis=1)
    if not has_mark.any():
        return set()
    text = without_markers(text.filter(pl.Series(has_mark.repeat(n_rows))).str.strip_chars())
    text = text.set(text.str.contains(_IP_ADDRESS), None)
    shape = (-1, n_rows)
    filled = text.is_not_null().to_numpy().reshape(shape).sum(axis=1)
    with_dot = written_numbers(text, ".").is_not_null().to_numpy().reshape(shape)
    with_comma = written_numbers(text, ",").is_not_null().to_numpy().reshape(shape)
    proven: set[Mark] = set()
    if _is_needed(with_dot, with_comma, filled):
        proven.add(".")
    if _is_needed(with_comma, with_dot, filled):
        proven.add(",")
    return proven


def _is_needed(with_mark: np.ndarray, with_other: np.ndarray, filled: np.ndarray) -> bool:
    """Whether a mark reads nearly all of some column, and a cell of it that the other mark does not read.

    `with_mark` and `with_other` are (columns, rows), and `filled` counts each column's values.
    """
    reads_nearly_all = with_mark.sum(axis=1) >= 0.9 * filled
    reads_more = (with_mark & ~with_other).any(axis=1)
    return bool((reads_nearly_all & reads_more).any())
