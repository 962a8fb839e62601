"""The reader of xlsx workbooks. A sheet is written out as text, and then read by the rules of any other file."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial

import fastexcel
import polars as pl

from knn_service import work
from knn_service.errors import shorten
from knn_service.tables.readers import sizes
from knn_service.tables.readers.csv.reader import read_delimited
from knn_service.tables.readers.parquet_arrow import reading
from knn_service.tables.source import File
from knn_service.tables.untyped import UntypedTable, Wanted, folded, no_rows

_CELL_BYTES = 32
_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d+)""")


def read_xlsx(file: File, wanted: Wanted) -> UntypedTable:
    with reading("an xlsx workbook"):
        sizes.admit(sizes.of_zip(file.data), file.max_bytes)
        cell_count, has_errors = _look_ahead(file.data)
        sizes.admit(_CELL_BYTES * cell_count, file.max_bytes)
        book = fastexcel.read_excel(file.data)
        name, text = _chosen_sheet(book, wanted)
        text_bytes = sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in text)
        sizes.admit(text_bytes, file.max_bytes)
        data = _exact(text, _load(book, name, "float")).write_csv(include_header=False).encode()
    as_csv = File(data, feature_names=file.feature_names, separator=",", decimal=file.decimal)
    untyped = read_delimited(as_csv, wanted)
    if len(book.sheet_names) > 1:
        untyped.warnings.append({"msg": f"Of the workbook's sheets, only '{shorten(name)}' was read."})
    if has_errors:
        untyped.warnings.append({"msg": "The workbook has cells with errors such as #DIV/0!, which count as missing."})
    return untyped


def _look_ahead(data: bytes) -> tuple[int, bool]:
    """The cells in the largest sheet's rectangle, and whether any cell holds an error.

    fastexcel allocates the whole rectangle, so one far cell could take all memory, and it gives errors as blanks.
    """
    largest = 0
    has_errors = False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            rows = columns = 0
            for text in _overlapping_pieces(archive, member):
                has_errors |= b' t="e"' in text
                rows = max([rows, *map(int, set(_ROW.findall(text)))])
                columns = max([columns, *map(_column_number, set(_COLUMN.findall(text)))])
            largest = max(largest, rows * columns)
    return largest, has_errors


def _overlapping_pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Each piece starts with the end of the last, so that no cell's address is cut in two."""
    overlap = b""
    with archive.open(member) as stream:
        for piece in iter(partial(stream.read, 2**17), b""):
            work.checkpoint()
            yield overlap + piece
            overlap = piece[-64:]


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(letters[:8][::-1]))


def _chosen_sheet(book: fastexcel.ExcelReader, wanted: Wanted) -> tuple[str, pl.DataFrame]:
    """The first sheet that names a required column or, with none required, has several; else the first in use."""
    required = {folded(name) for name in wanted.required}
    first = None
    for name in book.sheet_names:
        work.checkpoint()
        text = _load(book, name, "string")
        if text.is_empty():
            continue
        names = (folded(cell) for row in text.head(50).rows() for cell in row if cell)
        if required.intersection(names) or (not required and text.width > 1):
            return name, text
        first = first or (name, text)
    if first is None:
        raise no_rows()
    return first


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))


def _exact(text: pl.DataFrame, floats: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds the numbers that it gives as text, so those are taken from a second reading."""
    cells = pl.concat(text.get_columns())
    numbers = pl.concat(floats.get_columns())
    rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    exact = numbers.cast(pl.String).zip_with(rounded, cells)
    frame = pl.DataFrame({str(place): exact.slice(place * len(text), len(text)) for place in range(text.width)})
    return frame.select(column for column in frame if column.count())
