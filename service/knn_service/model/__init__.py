"""An immutable fitted model: features, scaler, projection, vote and explanation."""

from knn_service.model.description import describe, summarize
from knn_service.model.exchange import export_model, export_pieces, import_model
from knn_service.model.explanation import explain
from knn_service.model.filtering.filters import Filter, choose, find_ids, no_such_row
from knn_service.model.filtering.where import Edit, Ids, RowChoice, Where
from knn_service.model.fit_options import FitOptions, LabeledRowOptions
from knn_service.model.fitted_state import fit_state
from knn_service.model.formats import read_state
from knn_service.model.model import NOT_REFITTED, PUT_OFF, Model, numbered
from knn_service.model.paging import page
from knn_service.model.prediction import Asking, Neighbors, Prediction
from knn_service.model.queries import Queries
from knn_service.model.records import records
from knn_service.model.settings import (
    MAX_K,
    Choices,
    K,
    ProjectionChoice,
    Settings,
    SplitColumns,
    Threshold,
    Weights,
    check_k,
)
from knn_service.model.state import FORMAT, State
from knn_service.model.writing.writes import Change, Written, add_rows, assemble, delete_rows, edit_rows, rebase, replay

__all__ = [
    "FORMAT",
    "MAX_K",
    "NOT_REFITTED",
    "PUT_OFF",
    "Asking",
    "Change",
    "Choices",
    "Edit",
    "Filter",
    "FitOptions",
    "Ids",
    "K",
    "LabeledRowOptions",
    "Model",
    "Neighbors",
    "Prediction",
    "ProjectionChoice",
    "Queries",
    "RowChoice",
    "Settings",
    "SplitColumns",
    "State",
    "Threshold",
    "Weights",
    "Where",
    "Written",
    "add_rows",
    "assemble",
    "check_k",
    "choose",
    "delete_rows",
    "describe",
    "edit_rows",
    "explain",
    "export_model",
    "export_pieces",
    "find_ids",
    "fit_state",
    "import_model",
    "no_such_row",
    "numbered",
    "page",
    "read_state",
    "rebase",
    "records",
    "replay",
    "summarize",
]
