"""Tables of predictions as files."""

import io

import polars as pl

from knn_service.tables.values.numbers import of_cells

_FORMULA = r"^[\t\r\n]|^\s*[=@+-]"
_HARMLESS = r"^[+-]$|^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def write_csv(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run gets a leading apostrophe, in the header too."""
    header = _guarded(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
    texts = (pl.String, pl.Categorical, pl.Enum)
    rows = pl.DataFrame([_guarded(column) if column.dtype in texts else column for column in frame])
    written = io.BytesIO()
    for part in (header, rows):
        # A row of one null would be a blank line, which readers skip.
        part.write_csv(written, include_header=False, null_value='""' if frame.width == 1 else "")
    return written.getvalue()


def write_parquet(frame: pl.DataFrame) -> bytes:
    written = io.BytesIO()
    frame.write_parquet(written)
    return written.getvalue()


def _guarded(text: pl.Series) -> pl.Series:
    cell = pl.col("cell").cast(pl.String)
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_HARMLESS)
    return of_cells(text, pl.when(runs).then("'" + cell).otherwise(cell)).rename(text.name)
