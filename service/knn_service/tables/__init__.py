"""Bytes in any format, as one typed table.

A reader turns its format into an `UntypedTable`: cells, names, and a way to point at a row. The typing rules come
after the readers, once: `infer_table` infers a schema from the cells, and `apply_schema` reads them by a stored one.
"""

from knn_service.tables.inference.apply_schema import Purpose, apply_schema
from knn_service.tables.inference.infer_table import infer_table
from knn_service.tables.notices import sentence_of
from knn_service.tables.python_objects import later_source_of, plain, source_of
from knn_service.tables.readers import FORMATS, gunzip, is_file_type, opened
from knn_service.tables.source import File, InMemory, JsonRows, ParquetFile, ReadOptions, Roles, Source
from knn_service.tables.survey import ColumnSurvey, Survey, survey
from knn_service.tables.table import (
    DTYPES,
    MAX_FEATURES,
    MAX_MAGNITUDE,
    Feature,
    Kind,
    Notice,
    Schema,
    Table,
    concatenate,
)
from knn_service.tables.untyped import item_names, list_name
from knn_service.tables.values.scalars import category_text, datetime_seconds, shown_category, shown_datetime
from knn_service.tables.writers.model_parquet import export_note, from_export, from_parquet, to_parquet
from knn_service.tables.writers.predictions import write_csv, write_parquet

__all__ = [
    "DTYPES",
    "FORMATS",
    "MAX_FEATURES",
    "MAX_MAGNITUDE",
    "ColumnSurvey",
    "Feature",
    "File",
    "InMemory",
    "JsonRows",
    "Kind",
    "Notice",
    "ParquetFile",
    "Purpose",
    "ReadOptions",
    "Roles",
    "Schema",
    "Source",
    "Survey",
    "Table",
    "apply_schema",
    "category_text",
    "concatenate",
    "datetime_seconds",
    "export_note",
    "from_export",
    "from_parquet",
    "gunzip",
    "infer_table",
    "is_file_type",
    "item_names",
    "later_source_of",
    "list_name",
    "opened",
    "plain",
    "sentence_of",
    "shown_category",
    "shown_datetime",
    "source_of",
    "survey",
    "to_parquet",
    "write_csv",
    "write_parquet",
]
