"""Bytes in any format, as one typed table.

A reader turns its format into `raw.Raw`: cells, names, and a way to point at a row. The typing rules come after the
readers, once: `new` infers a schema from the cells, and `known` reads them by a stored one.
"""

from service.tables.formats import gunzip, is_file_type
from service.tables.json_body import split_body
from service.tables.known import Purpose, read_known
from service.tables.new import read_new
from service.tables.raw import item_names, list_name
from service.tables.scalars import category_text, datetime_seconds, shown_category, shown_datetime
from service.tables.source import File, JsonRows, Roles, Source
from service.tables.stored import from_parquet, parquet_note, to_parquet
from service.tables.survey import ColumnSurvey, Survey, survey
from service.tables.table import DTYPES, MAX_FEATURES, MAX_MAGNITUDE, Feature, Kind, Notice, Schema, Table, concatenate
from service.tables.writing import write_csv, write_parquet

__all__ = [
    "DTYPES",
    "MAX_FEATURES",
    "MAX_MAGNITUDE",
    "ColumnSurvey",
    "Feature",
    "File",
    "JsonRows",
    "Kind",
    "Notice",
    "Purpose",
    "Roles",
    "Schema",
    "Source",
    "Survey",
    "Table",
    "category_text",
    "concatenate",
    "datetime_seconds",
    "from_parquet",
    "gunzip",
    "is_file_type",
    "item_names",
    "list_name",
    "parquet_note",
    "read_known",
    "read_new",
    "shown_category",
    "shown_datetime",
    "split_body",
    "survey",
    "to_parquet",
    "write_csv",
    "write_parquet",
]
