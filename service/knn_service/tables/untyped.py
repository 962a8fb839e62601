"""The form that every reader produces, before any typing rule is applied."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from knn_service.errors import MAX_FAULTS, Fault, Invalid, listing, shorten
from knn_service.tables.table import MAX_FEATURES, Notice, rows_of

Syntax = Literal["json", "typed", "text"]
"""How cells were written: in a JSON body, in a file whose cells have types, or in a file of text."""

Mark = Literal[".", ","]

MAX_COLUMNS = MAX_FEATURES + 100  # room for the label, ids and metadata
CELL_BYTES = 32  # the memory that is claimed for a cell outside the matrix

_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1|rownames")
_ENDS_IN_ID = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z0-9](?:Id|ID)$|[A-Z]Id$")
_LIST_ITEM = re.compile(r"(.*)\[\d+\]", re.DOTALL)


class UnusableColumn(Invalid):
    """A column of objects, uneven lists or the like, which can only be metadata or be ignored."""

    def __init__(self, name: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail, faults)
        self.name = list_name(name)

    def __reduce__(self) -> tuple[Any, ...]:
        # By default an exception is unpickled from its message alone.
        return type(self), (self.name, self.detail, self.faults), self.__dict__


def is_index_name(name: str) -> bool:
    """Whether pandas or R give this name to a table's index."""
    return bool(_INDEX_NAME.fullmatch(name))


def is_identifier_name(name: str) -> bool:
    return is_index_name(name) or bool(_ENDS_IN_ID.search(name))


def list_name(name: str) -> str:
    """`v` for `v[3]`, and any other name as it is."""
    if not name.endswith("]"):
        return name
    item = _LIST_ITEM.fullmatch(name)
    return item[1] if item else name


def item_names(name: str, length: int) -> list[str]:
    check_width(length)
    return [f"{name}[{place}]" for place in range(length)]


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise too_wide(count)


def too_wide(count: int) -> Invalid:
    return Invalid(f"The table has {count:,} columns, and a model takes at most {MAX_FEATURES:,} features; send fewer.")


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise Invalid(f"More than one column is named '{shorten(repeated)}'; give each a name of its own.")


def counted(count: int, noun: str) -> str:
    """`1 cell` or `2 cells`, for an error sentence."""
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


def folded(name: str) -> str:
    """The form in which names are compared when case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def _filled_in(names: list[str]) -> list[str]:
    """Empty names as pandas fills them in. A table that it saved, read and saved again has its first choice already."""
    taken = set(names)
    return [name or _unused(f"Unnamed: {place}", taken) for place, name in enumerate(names)]


def _unused(name: str, taken: set[str]) -> str:
    candidate = name
    suffix = 0
    while candidate in taken:
        suffix += 1
        candidate = f"{name}.{suffix}"
    return candidate


@dataclass(frozen=True)
class Wanted:
    """What the typing rules tell a reader about the columns before it starts."""

    required: tuple[str, ...] = ()  # a header is known by these
    optional: tuple[str, ...] = ()
    verbatim: frozenset[str] = frozenset()  # a float64 could change their values
    unmeasured: frozenset[str] = frozenset()  # an object may lack them, and a list in them stays whole
    nested: frozenset[str] = frozenset()  # metadata, which keeps lists and objects as JSON text
    ignored: frozenset[str] = frozenset()
    features: tuple[str, ...] | None = None  # of a fitted model, which reads no column that is not named here
    non_features: tuple[str, ...] = ()  # a fitted model's columns that are not features
    model: str = "the model"
    decimal: Mark | None = None
    check_early: Callable[["Column"], None] | None = None  # refuses a column's start, if no later cell could mend it

    @cached_property
    def named(self) -> frozenset[str]:
        return frozenset(self.required + self.optional)

    @cached_property
    def lists(self) -> Counter[str]:
        """The length of each list that the model's features came from."""
        features = self.features or ()
        lists_in_features = {list_name(name) for name in features if list_name(name) != name}
        items = [name for name in features + self.non_features if list_name(name) != name]
        return Counter(name for name in map(list_name, items) if name in lists_in_features)

    def reads(self, name: str) -> bool:
        if self.features is None:
            return name not in self.ignored
        return name in self.named or name in self.lists

    def may_be_float(self, name: str) -> bool:
        if name in self.verbatim or list_name(name) in self.verbatim:
            return False
        return name in self.named or not is_identifier_name(name)

    def spelled(self, header: Sequence[str]) -> list[str]:
        """A file's column names, in the caller's or model's spelling where they differ only in case or spaces."""
        names = _filled_in([name if name in self.named else name.strip() for name in header])
        absent = {folded(name): name for name in sorted(self.named.difference(names))}
        if absent:
            names = [name if name in self.named else absent.get(folded(name), name) for name in names]
        check_names([name for name in names if self.reads(name)])
        return names

    def positions(self, given: Sequence[str] | None, width: int) -> list[str]:
        """The names of the values in an array row."""
        if given is None and self.features is None:
            check_width(width)
        names = list(given or self.features or (f"x{place}" for place in range(width)))
        check_names(names)
        return names

    def width_rule(self, given: Sequence[str] | None, names: Sequence[str]) -> str:
        if given:
            return f"feature_names has {len(names)} ({listing(names)})"
        if self.features:
            return f"{self.model} takes {len(names)} ({listing(names)})"
        return f"row 0 has {len(names)}"


@dataclass(frozen=True)
class Origin:
    """Where cells came from, which tells the typing rules how to read their text and how to point at one."""

    syntax: Syntax
    line_of: Callable[[int], int] | None = None
    field: str = "rows"
    is_file: bool = True
    key_of: Callable[[int, str], str | int] = lambda row, name: name
    decimal: Mark | None = "."  # None where 1,234 could be read either way
    decimal_is_given: bool = False
    dots_may_group: bool = False  # so that without a known mark, 1.234 could be read either way too
    has_both_marks: bool = False  # in different columns, so that 1.234 could be read either way too
    rows: np.ndarray | None = None  # the sender's number for each row, once some are left out

    def sent_row(self, row: int) -> int:
        if self.rows is None:
            return int(row)
        return int(self.rows[row])

    def place(self, row: int) -> str:
        sent = self.sent_row(row)
        if self.line_of:
            return f"Line {self.line_of(sent)} of the file"
        if self.syntax == "json" or not self.is_file:
            return f"Row {sent}"
        return f"Row {sent} of the file"

    def column_phrase(self, name: str) -> str:
        """How an error sentence names a column: `column 'width'`, or `labels` for a field of its own."""
        if self.field == "rows":
            return f"column '{shorten(name)}'"
        return self.field

    def fault(self, row: int, name: str | None, message: str) -> Fault:
        sent = self.sent_row(row)
        if name is None or self.field != "rows":
            return Fault(self.field, message, sent)
        key = self.key_of(sent, name)
        if isinstance(key, str):
            key = shorten(key)
        return Fault(self.field, message, sent, (key,))


@dataclass(frozen=True)
class Column:
    """One column as a reader hands it to the typing rules.

    `cells` is String, Int64, Float64, Boolean or Datetime. JSON that mixes kinds is String, with `mixed_numbers`.
    """

    name: str
    cells: pl.Series
    origin: Origin
    mixed_numbers: pl.Series | None = None

    def refuse(self, wrong: pl.Series, problem: str, advice: str) -> None:
        """Raise if `wrong` marks any cell: `Row 3 has "x" in column 'width', <problem>. <advice>.`"""
        if not wrong.any():
            return
        rows = wrong.arg_true().head(MAX_FAULTS).to_list()
        shown = _shown_cell(self.cells[rows[0]])
        where = self.origin.column_phrase(self.name)
        faults = [self.origin.fault(row, self.name, advice[0].lower() + advice[1:]) for row in rows]
        raise Invalid(f"{self.origin.place(rows[0])} has {shown} in {where}, {problem}. {advice}.", faults)

    def take(self, rows: np.ndarray) -> Self:
        mixed = rows_of(self.mixed_numbers, rows)
        return replace(self, cells=self.cells[rows], mixed_numbers=mixed, origin=replace(self.origin, rows=rows))


@dataclass(frozen=True)
class UntypedTable:
    """A table's cells, as every reader hands them to the typing rules.

    The columns that hold nothing but numbers and gaps are kept together in `matrix`, (rows, `in_matrix`), so that a
    wide table is handled at once. The others are in `columns`. `names` also lists those that were not read.
    """

    names: list[str]
    origin: Origin
    matrix: np.ndarray
    in_matrix: list[str]
    columns: dict[str, Column]
    labels: Column | None = None
    ids: Column | None = None
    warnings: list[Notice] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            origin=replace(self.origin, rows=rows),
            matrix=self.matrix[rows],
            columns={name: column.take(rows) for name, column in self.columns.items()},
            labels=self.labels and self.labels.take(rows),
            ids=self.ids and self.ids.take(rows),
        )

    def column(self, name: str, field: str) -> Column:
        """The column that the request's `field` names."""
        if name not in self.columns:
            raise no_such_column(name, field, self.names)
        return self.columns[name]


def _shown_cell(cell: object) -> str:
    if cell is None:
        return "no value"
    if isinstance(cell, str):
        return f'"{shorten(cell)}"'
    return str(cell).lower()


def no_such_column(name: str, field: str, names: Sequence[str]) -> Invalid:
    detail = f"There is no column '{shorten(name)}' for {field}; the columns are {listing(names, 30)}."
    return Invalid(detail, [Fault(field, "no such column")])


def no_rows() -> Invalid:
    return Invalid("There are no rows; send at least one.", [Fault("rows", "expected at least one row")])
