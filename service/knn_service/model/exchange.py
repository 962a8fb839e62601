"""A model as one Parquet file: its rows as columns, and its state in the file's metadata."""

from collections.abc import Iterator
from dataclasses import replace

from knn_service.errors import Invalid
from knn_service.model.formats import read_state
from knn_service.model.model import Model
from knn_service.tables import (
    ColumnarFile,
    Source,
    Table,
    export_in_groups,
    export_note,
    from_export,
    opened,
    to_parquet,
)
from knn_service.text import loaded


def export_model(model: Model) -> bytes:
    return to_parquet(model.rows.table(), model.state.model_dump_json())


def export_pieces(model: Model, size: int) -> Iterator[bytes]:
    """An export that is written about this many bytes of rows at a time, with no copy of the others."""
    rows = model.rows
    runs = rows.runs(size)
    dtype = rows.table(rows.one_of_each_block).numbers.dtype

    def tables() -> Iterator[Table]:
        for run in runs:
            table = rows.table_of(run)
            yield replace(table, numbers=table.numbers.astype(dtype, copy=False))

    return export_in_groups(tables, model.state.model_dump_json())


def import_model(source: Source) -> Model:
    file = opened(source)
    note = export_note(file)
    if note is None:
        raise Invalid("The file is a table and no exported model; fit a model on it instead.")
    assert isinstance(file, ColumnarFile)
    state = read_state(note)
    if state.columns.encoder:
        loaded(state.columns.encoder)
    table = from_export(file, state.columns)
    assert table.ids is not None
    ids_were_generated = state.columns.id_kind is None and state.columns.id_column is None
    if ids_were_generated and (table.ids >= state.next_id).any():
        raise Invalid("The export's row ids were changed; export the model again, or save the rows as a plain table.")
    return Model.restore(state, table)
