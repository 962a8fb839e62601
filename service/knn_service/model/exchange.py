"""A model as one Parquet file: its rows as columns, and its state in the file's metadata."""

from pydantic import BaseModel, ValidationError

from knn_service.errors import Invalid
from knn_service.model.model import Model
from knn_service.model.state import FORMAT, State
from knn_service.tables import ParquetFile, Source, export_note, from_export, opened, to_parquet


class _Header(BaseModel):
    format: int


def export_model(model: Model) -> bytes:
    return to_parquet(model.rows.table(), model.state.model_dump_json())


def import_model(source: Source) -> Model:
    file = opened(source)
    note = export_note(file)
    if note is None:
        raise Invalid("The file is a table and no exported model; fit a model on it instead.")
    assert isinstance(file, ParquetFile)
    state = read_state(note)
    table = from_export(file, state.columns)
    assert table.ids is not None
    if state.columns.id_kind is None and (table.ids >= state.next_id).any():
        raise Invalid("The export's row ids were changed; export the model again, or save the rows as a plain table.")
    return Model.restore(state, table)


def read_state(text: str | bytes) -> State:
    try:
        found = _Header.model_validate_json(text).format
        if found > FORMAT:
            raise Invalid(f"This model has format {found} and this release reads up to {FORMAT}; upgrade knn-service.")
        return State.model_validate_json(text)
    except ValidationError:
        raise Invalid("The model's settings in this export are damaged; export it again.") from None
