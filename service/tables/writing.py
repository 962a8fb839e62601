"""Tables of predictions as files."""

import io

import polars as pl

_FORMULA = r"^[\t\r\n]|^\s*[=@+-]"
_HARMLESS = r"^[+-]$|^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def write_csv(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run gets a leading apostrophe, in the header too."""
    header = _guarded(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
    texts = (pl.String, pl.Categorical, pl.Enum)
    rows = pl.DataFrame([_guarded(column.cast(pl.String)) if column.dtype in texts else column for column in frame])
    written = io.BytesIO()
    for part in (header, rows):
        part.write_csv(written, include_header=False)
    return written.getvalue()


def write_parquet(frame: pl.DataFrame) -> bytes:
    written = io.BytesIO()
    frame.write_parquet(written)
    return written.getvalue()


def _guarded(text: pl.Series) -> pl.Series:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(runs, text).rename(text.name) if runs.any() else text
