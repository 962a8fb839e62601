"""Bytes in any format, as one typed table.

A reader turns its format into an `UntypedTable`: cells, names, and a way to point at a row. The typing rules come
after the readers, once: `infer_table` infers a schema from the cells, and `apply_schema` reads them by a stored one.
"""

from knn_service.tables.conventions import Conventions
from knn_service.tables.features import Type, type_of
from knn_service.tables.features.text import encoded_by, with_vectors
from knn_service.tables.inference.amounts import amounts_by, as_amounts, forms_of, last_year_in
from knn_service.tables.inference.apply_schema import Purpose, apply_schema
from knn_service.tables.inference.infer_table import infer_table
from knn_service.tables.inference.labels import Unlabeled, count_of_unlabeled, in_own_spelling
from knn_service.tables.names import is_identifier_name, is_index_name, item_names, list_name
from knn_service.tables.notices import sentence_of
from knn_service.tables.python_objects import later_source_of, plain, source_of
from knn_service.tables.readers import FORMATS, is_file_type, is_known_by_its_bytes, opened
from knn_service.tables.readers.compressed import gunzip, inflate
from knn_service.tables.readers.json.alignment import cells_getter
from knn_service.tables.readers.other_formats import refuse_other_formats
from knn_service.tables.source import ColumnarFile, File, InMemory, JsonRows, ReadOptions, Roles, Source
from knn_service.tables.survey import ColumnSurvey, Survey, survey
from knn_service.tables.table import (
    DTYPES,
    MAX_FEATURES,
    MAX_MAGNITUDE,
    MAX_TEXTS,
    Feature,
    FeatureType,
    Kind,
    Notice,
    Schema,
    Table,
    concatenate,
)
from knn_service.tables.values.convert import plain_cells
from knn_service.tables.values.dates import may_be_date, starts_in_either_order
from knn_service.tables.values.scalars import TRUTH_VALUES, category_text, shown_category
from knn_service.tables.writers.model_parquet import (
    chunk_in_groups,
    export_in_groups,
    export_note,
    from_export,
    from_parquet,
    groups_of_chunk,
    to_parquet,
)
from knn_service.tables.writers.predictions import write_csv, write_parquet

__all__ = [
    "DTYPES",
    "FORMATS",
    "MAX_FEATURES",
    "MAX_MAGNITUDE",
    "MAX_TEXTS",
    "TRUTH_VALUES",
    "ColumnSurvey",
    "ColumnarFile",
    "Conventions",
    "Feature",
    "FeatureType",
    "File",
    "InMemory",
    "JsonRows",
    "Kind",
    "Notice",
    "Purpose",
    "ReadOptions",
    "Roles",
    "Schema",
    "Source",
    "Survey",
    "Table",
    "Type",
    "Unlabeled",
    "amounts_by",
    "apply_schema",
    "as_amounts",
    "category_text",
    "cells_getter",
    "chunk_in_groups",
    "concatenate",
    "count_of_unlabeled",
    "encoded_by",
    "export_in_groups",
    "export_note",
    "forms_of",
    "from_export",
    "from_parquet",
    "groups_of_chunk",
    "gunzip",
    "in_own_spelling",
    "infer_table",
    "inflate",
    "is_file_type",
    "is_identifier_name",
    "is_index_name",
    "is_known_by_its_bytes",
    "item_names",
    "last_year_in",
    "later_source_of",
    "list_name",
    "may_be_date",
    "opened",
    "plain",
    "plain_cells",
    "refuse_other_formats",
    "sentence_of",
    "shown_category",
    "source_of",
    "starts_in_either_order",
    "survey",
    "to_parquet",
    "type_of",
    "with_vectors",
    "write_csv",
    "write_parquet",
]
