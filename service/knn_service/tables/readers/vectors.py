"""Vectors that were written into one cell of text, as pandas, NumPy and PostgreSQL write them."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import shorten
from knn_service.tables.names import check_names
from knn_service.tables.readers.frames import flattened, matrix_of
from knn_service.tables.untyped import Column, UntypedTable, UnusableColumn, Wanted
from knn_service.tables.values import missing
from knn_service.tables.values.numbers import without_nulls

SHORTEST_EMBEDDING = 8  # shorter lists that are uneven are more likely tags than damaged vectors
_START = re.compile(r"\s*[\[{]\s*(?:np\.\w+\()?[-+.\d]")
_VECTOR = r"(?s)^\s*(?:\[.*\]|\{.*\})\s*$"
_NUMPY_SCALAR = r"np\.\w+\(|\)"


def with_vectors_spread(untyped: UntypedTable, wanted: Wanted) -> UntypedTable:
    """Each such column as `name[0]`, `name[1]` and so on, in the matrix."""
    for column in list(untyped.columns.values()):
        vectors = _vectors(column, wanted) if _may_hold_vectors(column, wanted) else None
        if vectors is not None:
            untyped = _spread(untyped, column.name, flattened(column.name, vectors, wanted, column.origin), wanted)
    return untyped


def parsed_vectors(text: pl.Series) -> pl.Series:
    """Lists of Float64, with null for each cell that is no list of numbers."""
    work.reserve(4 * int(text.str.len_bytes().cast(pl.Int64).sum()))
    items = text.str.replace_all(_NUMPY_SCALAR, "").str.extract_all(r"[^\s,\[\]{}]+")
    vectors = items.list.eval(pl.element().cast(pl.Float64, strict=False))
    is_vector = text.str.contains(_VECTOR) & (vectors.list.drop_nulls().list.len() == vectors.list.len())
    return pl.select(pl.when(is_vector).then(vectors)).to_series().rename("")


def _may_hold_vectors(column: Column, wanted: Wanted) -> bool:
    if column.cells.dtype != pl.String:
        return False
    if wanted.features is not None:
        return column.name in wanted.lists
    if column.name in wanted.verbatim:
        return False
    return any(cell and _START.match(cell) for cell in without_nulls(column.cells).head(5))


def _vectors(column: Column, wanted: Wanted) -> pl.Series | None:
    """None for a new column that is better left as text."""
    column = missing.among_numbers(column)
    vectors = parsed_vectors(column.cells)
    is_wrong = vectors.is_null() & column.cells.is_not_null()
    if wanted.features is not None:
        column.refuse(is_wrong, f"where {wanted.model} takes a vector", "Send a list of numbers, such as [0.1, 0.2]")
        return vectors
    if column.cells.filter(is_wrong).str.contains(r"^\s*\[.*\d\s+\.\.\.\s").any():
        problem = "holds vectors that NumPy shortened with '...'; save them with tolist(), or as Parquet"
        raise UnusableColumn(column.name, f"Column '{shorten(column.name)}' {problem}.")
    lengths = vectors.list.len().drop_nulls().to_numpy()
    if not len(lengths) or (lengths.max() < SHORTEST_EMBEDDING and (is_wrong.any() or np.ptp(lengths))):
        return None
    if 10 * is_wrong.sum() > len(lengths):
        return None
    column.refuse(is_wrong, "which otherwise holds vectors", "Correct it, or leave the cell empty")
    return vectors


def _spread(untyped: UntypedTable, name: str, items: dict[str, pl.Series], wanted: Wanted) -> UntypedTable:
    place = untyped.names.index(name)
    names = [*untyped.names[:place], *items, *untyped.names[place + 1 :]]
    check_names([each for each in names if wanted.reads(each)])
    read = [item for item in items if wanted.reads(item)]
    matrix = matrix_of([items[item] for item in read], len(untyped))
    if untyped.in_matrix:
        work.reserve(untyped.matrix.nbytes + matrix.nbytes)
        matrix = np.hstack([untyped.matrix, matrix])
    columns = {other: column for other, column in untyped.columns.items() if other != name or name in wanted.kept}
    return replace(untyped, names=names, matrix=matrix, in_matrix=untyped.in_matrix + read, columns=columns)
