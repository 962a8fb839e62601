"""The columns of JSON rows, which are arrays, objects or a mixture."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import polars as pl

from knn_service.errors import Invalid, listing, shorten
from knn_service.tables.names import check_width, item_names, list_name
from knn_service.tables.readers.json.scanner import pieces
from knn_service.tables.readers.vectors import parsed_vectors
from knn_service.tables.source import JsonRows
from knn_service.tables.untyped import Origin, UnusableColumn, Wanted, counted


def cells_getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but giving a sequence for any number of keys."""
    if len(keys) > 1:
        return itemgetter(*keys)
    return lambda row: [row[key] for key in keys]


class UnevenKeys(Exception):
    """A file's objects do not all have the same keys, so it has to be read again with a `specimen`."""


def specimen_of(rows: Sequence[Any]) -> dict[str, Any]:
    """Every key that any of the objects has, with its first value that is not null."""
    specimen: dict[str, Any] = {}
    unseen = set[str]()
    for piece in pieces(rows, long_integers=False):
        for row in piece:
            if isinstance(row, dict) and (not specimen.keys() >= row.keys() or not unseen.isdisjoint(row)):
                specimen |= {key: value for key, value in row.items() if specimen.get(key) is None}
                unseen = {key for key, value in specimen.items() if value is None}
                check_width(len(specimen))
    return specimen


@dataclass
class Shape:
    """The columns of some JSON rows, and how the reader brings each row into their order.

    `positions` names the values of a row as it is sent. `names` has each list's items in place of the list.
    With a `specimen`, an object may lack any of its keys.
    """

    source: JsonRows
    wanted: Wanted
    origin: Origin
    specimen: dict[str, Any] | None = None
    lists: dict[str, list[str]] = field(default_factory=dict)  # the columns that each list becomes
    left_out: dict[str, np.ndarray] = field(default_factory=dict)  # as in `UntypedTable`

    def __post_init__(self) -> None:
        head = next(pieces(self.source.rows, long_integers=False))
        if self.origin.skipped is None:
            self._check_row(0, head[0])
        if self.specimen:
            head = [head[0] if isinstance(head[0], list) else self.specimen, self.specimen, *head]
        self._n_rows = len(self.source.rows)
        self.positions = self._positions(head[0])
        self.needs_same_keys = self.wanted.features is None and not self.source.feature_names
        if self.wanted.features is None:
            self.lists = {name: item_names(name, size) for name, size in self._list_lengths(head).items()}
        else:
            self.lists = {name: item_names(name, size) for name, size in self.wanted.lists.items()}
        self.names = self._names(head)
        self.origin = replace(self.origin, key_of=self._key_of)

    def aligned(self, long_integers: bool) -> Iterator[Sequence[Sequence[Any]]]:
        """Pieces of rows, each row with a value per name."""
        start = 0
        for piece in pieces(self.source.rows, long_integers):
            yield self._at_once(piece) or [self._align_or_skip(row, values) for row, values in enumerate(piece, start)]
            start += len(piece)

    def cells(self, name: str, values: list[Any]) -> list[Any]:
        """Lists and objects in metadata are kept as JSON text."""
        if name not in self.wanted.nested:
            return values
        return list(map(_nested_as_text, values))

    def _positions(self, first: Any) -> list[str]:
        if isinstance(first, dict) and not self.source.feature_names and self.wanted.features is None:
            check_width(len(first))
            return list(first)
        return self.wanted.positions(self.source.feature_names, len(first) if isinstance(first, list | dict) else 0)

    def _list_lengths(self, head: Sequence[Any]) -> dict[str, int]:
        """A column holds lists if its first value is one."""
        lengths: dict[str, int] = {}
        undecided = set(self.positions) - self.wanted.unmeasured
        for row in head:
            if undecided and isinstance(row, list | dict):
                named = self._by_name(row)
                decided = {name for name in undecided if named.get(name) is not None}
                lengths |= {name: len(named[name]) for name in decided if isinstance(named[name], list)}
                undecided -= decided
        check_width(sum(lengths.values()))
        return lengths

    def _by_name(self, row: list[Any] | dict[str, Any]) -> dict[str, Any]:
        if isinstance(row, dict):
            return dict(row)
        return dict(zip(self.positions, row, strict=False))

    def _names(self, head: Sequence[Any]) -> list[str]:
        names = self._with_items(self.positions)
        placed = set(self.positions)
        extra = [name for name in self.wanted.required + self.wanted.optional if name not in placed]
        if extra:
            available = set(names).union(*(row for row in head if isinstance(row, dict)))
            if self.wanted.features:
                # A model's metadata may first appear in a later piece.
                available |= self.wanted.nested.difference(self.wanted.kept)
            names += [name for name in extra if name in available]
            names = list(dict.fromkeys(names))
        check_width(len(names))
        return names

    def _with_items(self, keys: list[str]) -> list[str]:
        """The keys, with the names of each list's items in place of its own."""
        return [item for key in keys for item in self.lists.get(key, (key,))]

    def _at_once(self, piece: Sequence[Any]) -> Sequence[Sequence[Any]] | None:
        """The piece in the order of `names`, if it needs no work row by row."""
        types = set(map(type, piece))
        if types == {dict}:
            return self._objects_at_once(piece)
        if types == {list} and self.names == self.positions and set(map(len, piece)) == {len(self.names)}:
            return piece
        return None

    def _objects_at_once(self, piece: Sequence[Any]) -> Sequence[Sequence[Any]] | None:
        keys = self._keys if self.lists else self.names
        if not keys or (self.needs_same_keys and set(map(len, piece)) != {len(keys)}):
            return None
        try:
            rows = list(map(cells_getter(keys), piece))
        except KeyError:
            return None
        if self.lists:
            return self._spread(rows)
        return rows

    @cached_property
    def _keys(self) -> list[str]:
        """The keys of an object that sends its lists whole, if their items are the columns in order."""
        list_of = {name: list_name(name) for name in self.names if list_name(name) in self.lists}
        keys = list(dict.fromkeys(list_of.get(name, name) for name in self.names))
        if self._with_items(keys) != self.names:
            return []
        return keys

    def _spread(self, rows: list[Sequence[Any]]) -> list[list[Any]] | None:
        """The rows with each list's items in its place, if every list is there and of the right length."""
        parts: list[Iterable[Any]] = []
        for key, values in zip(self._keys, zip(*rows, strict=True), strict=True):
            items = self.lists.get(key)
            if items is None:
                parts.append(zip(values))
            elif set(map(type, values)) == {list} and set(map(len, values)) == {len(items)}:
                parts.append(values)
            else:
                return None
        return [list(chain.from_iterable(row)) for row in zip(*parts, strict=True)]

    def _align_or_skip(self, row: int, values: Any) -> Sequence[Any]:
        try:
            return self._align(row, values)
        except Invalid as error:
            self.origin.reject(row, error)
        kept = {name: values.get(name) for name in self.wanted.kept} if isinstance(values, dict) else {}
        return list(map(kept.get, self.names))

    def _align(self, row: int, values: Any) -> Sequence[Any]:
        self._check_row(row, values)
        if isinstance(values, list) and len(values) != len(self.positions):
            rule = self.wanted.width_rule(self.source.feature_names, self.positions)
            count = counted(len(values), "value")
            raise self._error(row, f"has {count}; {rule}", f"expected {len(self.positions)} values, got {len(values)}")
        named = self._by_name(values)
        if self.wanted.features:  # the training file's header may have been padded
            named = {key.strip(): value for key, value in named.items()} | named
        for name in [name for name in self.lists if name in named]:
            named.update(self._items(row, name, named.pop(name)))
        lacking = [name for name in self.names if name not in named and name not in self.wanted.unmeasured]
        if lacking and self.specimen:
            lacking = [name for name in lacking if name not in self.specimen and list_name(name) not in self.specimen]
        if lacking:
            raise self._lacks(row, lacking)
        if self.needs_same_keys:
            extra = named.keys() - self.names - self.wanted.unmeasured
            if extra:
                raise self._lacks(0, sorted(extra), f", which {self.origin.place(row).lower()} has")
        for name in self.wanted.nested.difference(named):
            if name not in self.left_out:
                self.left_out[name] = np.zeros(self._n_rows, bool)
            self.left_out[name][row] = True
        return list(map(named.get, self.names))

    def _items(self, row: int, name: str, value: Any) -> Any:
        items = self.lists[name]
        if value is None:
            return dict.fromkeys(items)
        if isinstance(value, str):
            value = parsed_vectors(pl.Series([value])).to_list()[0] or value
        if not isinstance(value, list) or len(value) != len(items):
            found = f"a list of {len(value)}" if isinstance(value, list) else "a single value"
            problem = f"has {found} in '{shorten(name)}'; send a list of {len(items)} in every row"
            if not self.wanted.features:
                problem += f", or list '{shorten(name)}' under metadata or ignore"
            error = self._error(row, problem, f"expected a list of {len(items)} values")
            raise UnusableColumn(name, error.detail, error.faults)
        return zip(items, value, strict=True)

    def _check_row(self, row: int, values: Any) -> None:
        if isinstance(values, Invalid):  # a line that did not parse
            raise values
        if not isinstance(values, list | dict):
            problem = "is a single value; send each row as an array or an object, as in [[1, 2], [3, 4]]"
            raise self._error(row, problem, "expected an array or an object")

    def _lacks(self, row: int, names: list[str], aside: str = "") -> Exception:
        if self.origin.syntax == "typed" and self.specimen is None:
            return UnevenKeys()
        lacking = listing([f"'{name}'" for name in dict.fromkeys(map(list_name, names))])
        rule = "every row needs the same keys"
        if self.wanted.features:
            rule = f"{self.wanted.model} takes {listing(self.wanted.features)}"
        problem = f"lacks {lacking}{aside}; {rule} (send null for a missing value)"
        return self._error(row, problem, f"lacks {lacking}")

    def _error(self, row: int, problem: str, message: str) -> Invalid:
        return Invalid(f"{self.origin.place(row)} {problem}.", [self.origin.fault(row, None, message)])

    def _key_of(self, row: int, name: str) -> str | int:
        if name in self.positions and isinstance(self.source.rows[row], list):
            return self.positions.index(name)
        return name


def _nested_as_text(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        return value  # refused, with its place, along with other lists and objects
