"""The reader of JSON rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.json.alignment import Shape, getter
from knn_service.tables.readers.json.columns import NUMBER_TYPES, ColumnBuilder
from knn_service.tables.readers.json.scanner import JsonArray, pieces
from knn_service.tables.source import JsonRows
from knn_service.tables.untyped import Column, Origin, UntypedTable, Wanted, no_rows


def read_json(source: JsonRows, wanted: Wanted, origin: Origin | None = None) -> UntypedTable:
    if not len(source.rows):
        raise no_rows()
    shape = Shape(source, wanted, origin or Origin("json"))
    in_matrix = [name for name in shape.names if wanted.reads(name) and wanted.may_be_float(name)]
    work.reserve(len(source.rows) * (8 * len(in_matrix) + 32 * (len(shape.names) - len(in_matrix))))
    labels, ids = _beside(source.labels, "labels", shape), _beside(source.row_ids, "row_ids", shape)
    untyped = _read_matrix(shape, in_matrix) or _read(shape, in_matrix)
    return replace(untyped, labels=labels, ids=ids) if labels or ids else untyped


def _read_matrix(shape: Shape, in_matrix: list[str]) -> UntypedTable | None:
    rows = shape.source.rows
    if isinstance(rows, JsonArray) and in_matrix == shape.names == shape.positions:
        matrix = rows.matrix(len(in_matrix))
        return None if matrix is None else UntypedTable(shape.names, shape.origin, matrix, in_matrix, {})
    return None


def _read(shape: Shape, in_matrix: list[str]) -> UntypedTable:
    """In one pass: a column leaves the matrix at the first piece in which it holds more than numbers."""
    length, vet, places = len(shape.source.rows), shape.wanted.vet, {name: at for at, name in enumerate(shape.names)}
    others = [name for name in shape.names if shape.wanted.reads(name) and not shape.wanted.may_be_float(name)]
    builders = {name: ColumnBuilder(name, shape.origin, length, vet) for name in others}
    matrix, slots = np.empty((length, len(in_matrix))), {name: slot for slot, name in enumerate(in_matrix)}
    chosen, filled = [places[name] for name in slots], list(slots.values())
    for start, rows in shape.aligned(long_integers=bool(builders)):
        while (numbers := _floats(_flat(rows, chosen))) is None:
            for name in [name for name in slots if _floats([row[places[name]] for row in rows]) is None]:
                work.reserve(32 * length)
                builders[name] = ColumnBuilder(name, shape.origin, length, vet)
                builders[name].start_with(matrix[:start, slots.pop(name)])
            if start == 0:
                matrix, slots = np.empty((length, len(slots))), {name: slot for slot, name in enumerate(slots)}
            chosen, filled = [places[name] for name in slots], list(slots.values())
        columns = filled if len(filled) < matrix.shape[1] else slice(None)
        matrix[start : start + len(rows), columns] = numbers.reshape(len(rows), len(chosen))
        for name, builder in builders.items():
            builder.add(shape.cells(name, [row[places[name]] for row in rows]))
    if len(filled) < matrix.shape[1]:
        work.reserve(8 * length * len(filled))
        matrix = matrix.take(np.array(filled, np.intp), axis=1)
    return UntypedTable(
        shape.names, shape.origin, matrix, list(slots), {name: each.finish() for name, each in builders.items()}
    )


def _flat(rows: Sequence[Sequence[Any]], places: list[int]) -> list[Any]:
    return list(chain.from_iterable(rows if len(places) == len(rows[0]) else map(getter(places), rows)))


def _floats(values: list[Any]) -> np.ndarray | None:
    """The values, if each is a number or null."""
    if not set(map(type, values)) <= NUMBER_TYPES:
        return None
    try:
        numbers = np.fromiter(values, np.float64, len(values))
    except OverflowError:
        return None
    gaps = np.count_nonzero(np.isnan(numbers))
    return None if gaps and gaps != values.count(None) else numbers


def _beside(values: Sequence[Any] | None, name: str, shape: Shape) -> Column | None:
    if values is None:
        return None
    if len(values) != (length := len(shape.source.rows)):
        detail = f"There are {length} rows and {len(values)} {name}; send one for each row."
        raise Invalid(detail, [Fault(name, f"expected {length} values, got {len(values)}")])
    builder = ColumnBuilder(name, Origin("json", field=name), length, shape.wanted.vet)
    for piece in pieces(values):
        builder.add(piece)
    return builder.finish()
