"""The reader of JSON rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from knn_service import work
from knn_service.errors import Fault, Invalid
from knn_service.tables.readers.json.alignment import Shape
from knn_service.tables.readers.json.columns import ColumnBuilder
from knn_service.tables.readers.json.matrix import MatrixBuilder
from knn_service.tables.readers.json.scanner import JsonArray, pieces
from knn_service.tables.source import JsonRows
from knn_service.tables.untyped import CELL_BYTES, Column, Origin, UntypedTable, Wanted, no_rows


def read_json(
    source: JsonRows, wanted: Wanted, origin: Origin | None = None, specimen: dict[str, Any] | None = None
) -> UntypedTable:
    if not len(source.rows):
        raise no_rows()
    shape = Shape(source, wanted, wanted.applied_to(origin or Origin("json")), specimen)
    in_matrix = [name for name in shape.names if wanted.reads(name) and wanted.may_be_float(name)]
    other_count = len(shape.names) - len(in_matrix)
    work.reserve(len(source.rows) * (8 * len(in_matrix) + CELL_BYTES * other_count))
    labels = _separate_column(source.labels, "labels", shape)
    ids = _separate_column(source.row_ids, "row_ids", shape)
    untyped = _read_plain_numbers(shape, in_matrix) or _read_pieces(shape, in_matrix)
    if labels or ids:
        return replace(untyped, labels=labels, ids=ids)
    return untyped


def _read_plain_numbers(shape: Shape, in_matrix: list[str]) -> UntypedTable | None:
    """The quick way, for unparsed arrays that hold nothing but numbers and nulls."""
    rows = shape.source.rows
    if not (isinstance(rows, JsonArray) and in_matrix == shape.names == shape.positions):
        return None
    matrix = rows.matrix(len(in_matrix))
    if matrix is None:
        return None
    return UntypedTable(shape.names, shape.origin, matrix, in_matrix, {})


def _read_pieces(shape: Shape, in_matrix: list[str]) -> UntypedTable:
    """In one pass: a column leaves the matrix at the first piece in which it holds more than numbers."""
    wanted = shape.wanted
    places = {name: place for place, name in enumerate(shape.names)}
    numbers = MatrixBuilder(in_matrix, places, len(shape.source.rows))
    others = {name: _builder(name, shape) for name in places if wanted.reads(name) and not wanted.may_be_float(name)}
    for rows in shape.aligned(long_integers=bool(others)):
        while not numbers.add(rows):
            others |= _move_out_of_matrix(numbers, rows, shape)
        for name, builder in others.items():
            place = places[name]
            builder.add(shape.cells(name, [row[place] for row in rows]))
    matrix = numbers.finish()
    columns = {name: builder.finish() for name, builder in others.items()}
    return UntypedTable(shape.names, shape.origin, matrix, numbers.names, columns, left_out=shape.left_out)


def _move_out_of_matrix(
    numbers: MatrixBuilder, rows: Sequence[Sequence[Any]], shape: Shape
) -> dict[str, ColumnBuilder]:
    """A builder for each column in which `rows` hold more than numbers, filled with the rows before them."""
    builders = {}
    for name in numbers.not_numbers(rows):
        work.reserve(CELL_BYTES * len(shape.source.rows))
        builders[name] = _builder(name, shape)
        builders[name].start_with(numbers.column(name))
    numbers.remove(builders)
    return builders


def _builder(name: str, shape: Shape) -> ColumnBuilder:
    return ColumnBuilder(name, shape.origin, len(shape.source.rows), shape.wanted.check_early)


def _separate_column(values: Sequence[Any] | None, field: str, shape: Shape) -> Column | None:
    """The labels or ids that were sent in an array of their own."""
    if values is None:
        return None
    length = len(shape.source.rows)
    if len(values) != length:
        detail = f"There are {length} rows and {len(values)} {field}; send one for each row."
        raise Invalid(detail, [Fault(field, f"expected {length} values, got {len(values)}")])
    builder = ColumnBuilder(
        field, shape.wanted.applied_to(Origin("json", field=field)), length, shape.wanted.check_early
    )
    for piece in pieces(values):
        builder.add(piece)
    return builder.finish()
