"""The reader of xlsx workbooks. A sheet is written out as text, and then read by the rules of any other file."""

from dataclasses import replace

import fastexcel
import polars as pl

from knn_service.errors import shorten
from knn_service.tables.readers import sizes
from knn_service.tables.readers.csv.reader import read_delimited
from knn_service.tables.readers.damage import reading
from knn_service.tables.readers.xlsx.extent import look_ahead
from knn_service.tables.readers.xlsx.sheets import chosen_sheet, load
from knn_service.tables.source import File
from knn_service.tables.untyped import UntypedTable, Wanted, no_rows

_CELL_BYTES = 32
_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:"
_LONGEST_DURATION_MS = 366 * 86_400_000


def read_xlsx(file: File, wanted: Wanted) -> UntypedTable:
    with reading("an xlsx workbook"):
        sizes.admit(sizes.of_zip(file.data), file.max_bytes)
        cell_count, has_errors = look_ahead(file.data)
        sizes.admit(_CELL_BYTES * cell_count, file.max_bytes)
        book = fastexcel.read_excel(file.data)
        name = chosen_sheet(book, file.sheet, wanted)
        data = _as_csv(book, name, wanted, file)
    as_csv = File(data, feature_names=file.feature_names, separator=",", decimal=file.decimal)
    untyped = read_delimited(as_csv, wanted)
    if len(book.sheet_names) > 1 and file.sheet is None:
        message = f"Of the workbook's sheets, only '{shorten(name)}' was read; to read another, name it in sheet."
        untyped.warnings.append({"msg": message})
    if has_errors:
        untyped.warnings.append({"msg": "The workbook has cells with errors such as #DIV/0!, which count as missing."})
    return replace(untyped, sheets=book.sheet_names, sheet=name)


def _as_csv(book: fastexcel.ExcelReader, name: str, wanted: Wanted, file: File) -> bytes:
    text = load(book, name, "string")
    if text.is_empty():
        raise no_rows()
    sizes.admit(sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in text), file.max_bytes)
    columns = _exact(text, load(book, name, "float"))
    if file.decimal == ",":  # which is about cells of text
        are_numbers = load(book, name, "boolean").select(pl.all().is_not_null())
        columns = [
            column.str.replace(".", ",", literal=True).zip_with(is_number, column)
            for column, is_number in zip(columns, are_numbers, strict=True)
        ]
    dated = [place for place, column in enumerate(columns) if column.str.contains(_MOMENT).any()]
    if dated and wanted.conventions.rules > 1:
        serials = load(book, name, "duration")
        for place in dated:
            columns[place] = _as_shown(columns[place], serials.to_series(place).dt.total_milliseconds())
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns) if column.count()})
    return frame.write_csv(include_header=False).encode()


def _exact(text: pl.DataFrame, floats: pl.DataFrame) -> list[pl.Series]:
    """fastexcel rounds the numbers that it gives as text, so those are taken from a second reading."""
    cells = pl.concat(text.get_columns())
    numbers = pl.concat(floats.get_columns())
    rounded = (cells.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    exact = numbers.cast(pl.String).zip_with(rounded, cells)
    return [exact.slice(place * len(text), len(text)) for place in range(text.width)]


def _as_shown(text: pl.Series, milliseconds: pl.Series) -> pl.Series:
    """Excel counts dates, times and durations alike, in days since 1900, and fastexcel writes each as a timestamp.

    `milliseconds` is that count where a cell has one. A column that stays within the first year holds no dates.
    """
    if (milliseconds.abs() < _LONGEST_DURATION_MS).all():
        shown = _clock_text(milliseconds)
    else:
        shown = text.str.strip_suffix(" 00:00:00").str.replace(" ", "T", literal=True)
    return shown.zip_with(milliseconds.is_not_null(), text)


def _clock_text(milliseconds: pl.Series) -> pl.Series:
    size = pl.lit(milliseconds.abs())
    sign = pl.when(milliseconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    parts = [part.cast(pl.String).str.zfill(2) for part in (size // 3_600_000, size // 60_000 % 60, size // 1000 % 60)]
    fraction = (size % 1000).cast(pl.String).str.zfill(3)
    return pl.select(pl.format("{}{}:{}:{}.{}", sign, *parts, fraction).str.strip_suffix(".000")).to_series()
