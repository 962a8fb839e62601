"""A model as one Parquet file: its rows as columns, and its state in the file's metadata."""

from knn_service.errors import Invalid
from knn_service.model.formats import read_state
from knn_service.model.model import Model
from knn_service.tables import ColumnarFile, Source, export_note, from_export, opened, to_parquet


def export_model(model: Model) -> bytes:
    return to_parquet(model.rows.table(), model.state.model_dump_json())


def import_model(source: Source) -> Model:
    file = opened(source)
    note = export_note(file)
    if note is None:
        raise Invalid("The file is a table and no exported model; fit a model on it instead.")
    assert isinstance(file, ColumnarFile)
    state = read_state(note)
    table = from_export(file, state.columns)
    assert table.ids is not None
    ids_were_generated = state.columns.id_kind is None and state.columns.id_column is None
    if ids_were_generated and (table.ids >= state.next_id).any():
        raise Invalid("The export's row ids were changed; export the model again, or save the rows as a plain table.")
    return Model.restore(state, table)
