"""The form that every reader produces, before any typing rule is applied."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import MAX_FAULTS, Fault, Invalid, listing, shorten
from knn_service.tables.conventions import Conventions
from knn_service.tables.names import (
    check_names,
    check_width,
    filled_in,
    folded,
    is_identifier_name,
    is_postal_name,
    list_name,
    numbered,
    repeated_name,
)
from knn_service.tables.table import Notice, rows_of

Syntax = Literal["json", "typed", "text"]
"""How cells were written: in a JSON body, in a file whose cells have types, or in a file of text."""

Mark = Literal[".", ","]

CELL_BYTES = 32  # the memory that is claimed for a cell outside the matrix
REASON_BYTES = 400  # and for the reason why a row is skipped
FEW_TEXTS = 500


class UnusableColumn(Invalid):
    """A column of objects, uneven lists or the like, which can only be metadata or be ignored."""

    def __init__(self, name: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail, faults)
        self.name = list_name(name)

    def __reduce__(self) -> tuple[Any, ...]:
        # By default an exception is unpickled from its message alone.
        return type(self), (self.name, self.detail, self.faults), self.__dict__


def counted(count: int, noun: str) -> str:
    """`1 cell` or `2 cells`, for an error sentence."""
    if count == 1:
        return f"1 {noun}"
    return f"{count} {noun}s"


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
    conventions: Conventions = field(default_factory=Conventions)
    single: tuple[str | None, ...] = ()  # a file may repeat any name but these
    are_queries: bool = False  # so that a row of empty cells keeps its place
    kept: tuple[str, ...] = ()  # for the answer
    skipped: dict[int, str] | None = None  # if given, a bad row is entered here with its reason, and is not refused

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
        return name in self.named or not (is_identifier_name(name) or is_postal_name(name))

    def spelled(self, header: Sequence[str]) -> list[str]:
        """A file's column names, in the caller's or model's spelling where they differ only in case or spaces."""
        names = filled_in([name if name in self.named else name.strip() for name in header])
        absent = {folded(name): name for name in sorted(self.named.difference(names))}
        if absent:
            names = [name if name in self.named else absent.get(folded(name), name) for name in names]
        distinct = numbered(names)
        for name, renamed in zip(names, distinct, strict=True):
            if name != renamed and not self._may_repeat(name, renamed):
                raise repeated_name(name)
        check_width(sum(map(self.reads, distinct)))
        return distinct

    def _may_repeat(self, name: str, renamed: str) -> bool:
        """A fitted model takes a repeated name that it reads only if its training file repeated it too."""
        if self.features is None:
            return name not in self.single
        return not self.reads(name) or renamed in self.named or renamed in self.non_features

    def applied_to(self, origin: "Origin") -> "Origin":
        decimal = origin.decimal if origin.syntax == "text" else self.decimal or "."
        return replace(origin, conventions=self.conventions, skipped=self.skipped, decimal=decimal)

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
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    skipped: dict[int, str] | None = None  # as in `Wanted`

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

    def reject(self, row: int, error: Invalid) -> None:
        """Refuse the table for one row's sake or, if the caller would rather have that, skip the row."""
        if self.skipped is None:
            raise error
        work.reserve(REASON_BYTES)
        self.skipped.setdefault(row, error.detail)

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
    quoted: pl.Series | None = None  # in a file that quotes text as R does: which markers, such as NA, are text
    sent: pl.Series | None = None  # in a typed file: the cells in their own type, which may say more

    @cached_property
    def few_texts(self) -> set[str] | None:
        """The distinct texts, if they are so few that Python looks at them sooner than polars does at the cells."""
        cells = self.cells
        if cells.dtype != pl.String:
            return None
        if len(cells) > FEW_TEXTS:
            if 2 * cells.head(FEW_TEXTS).n_unique() > FEW_TEXTS:
                return None
            cells = cells.unique()
        return set(cells.to_list()) - {None} if len(cells) <= FEW_TEXTS else None

    def refuse(self, wrong: pl.Series, problem: str, advice: str) -> None:
        """Raise if `wrong` marks any cell: `Row 3 has "x" in column 'width', <problem>. <advice>.`"""
        if not wrong.any():
            return
        where = self.origin.column_phrase(self.name)
        cells = self.cells.filter(wrong)
        if cells.dtype == pl.Datetime:  # which may lie past Python's last year
            cells = pl.Series(np.datetime_as_string(cells.to_numpy(), "auto"))
        if self.origin.skipped is not None:
            work.reserve(REASON_BYTES * int(wrong.sum()))
            for row, cell in zip(wrong.arg_true().to_list(), cells.to_list(), strict=True):
                self.origin.skipped.setdefault(row, f"The row has {_shown_cell(cell)} in {where}, {problem}.")
            return
        rows = wrong.arg_true().head(MAX_FAULTS).to_list()
        shown = _shown_cell(cells[0])
        faults = [self.origin.fault(row, self.name, advice[0].lower() + advice[1:]) for row in rows]
        raise Invalid(f"{self.origin.place(rows[0])} has {shown} in {where}, {problem}. {advice}.", faults)

    def take(self, rows: np.ndarray) -> Self:
        parts = {name: rows_of(getattr(self, name), rows) for name in ("cells", "mixed_numbers", "quoted", "sent")}
        return replace(self, origin=replace(self.origin, rows=rows), **parts)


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
    index_names: Sequence[str] = ()  # the columns that were a pandas index
    sheets: Sequence[str] = ()  # of a workbook, and the one that was read
    sheet: str | None = None
    left_out: dict[str, np.ndarray] = field(default_factory=dict)  # for metadata: which objects lack the key

    @classmethod
    def of_column(cls, column: Column) -> Self:
        return cls([column.name], column.origin, np.empty((len(column.cells), 0)), [], {column.name: column})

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
            left_out={name: flags[rows] for name, flags in self.left_out.items()},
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
