"""An immutable fitted model: features, scaler, projection, vote and explanation."""

from knn_service.model.description import describe, summarize
from knn_service.model.exchange import export_model, export_pieces, import_model
from knn_service.model.explanation import explain
from knn_service.model.filters import Where, count_values
from knn_service.model.fit import fit_state
from knn_service.model.fitting import FitOptions, LabeledRowOptions
from knn_service.model.formats import read_state
from knn_service.model.model import NOT_REFITTED, PUT_OFF, Change, Model, with_ids
from knn_service.model.prediction import Neighbors, Prediction
from knn_service.model.queries import Queries
from knn_service.model.records import page, records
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

__all__ = [
    "FORMAT",
    "MAX_K",
    "NOT_REFITTED",
    "PUT_OFF",
    "Change",
    "Choices",
    "FitOptions",
    "K",
    "LabeledRowOptions",
    "Model",
    "Neighbors",
    "Prediction",
    "ProjectionChoice",
    "Queries",
    "Settings",
    "SplitColumns",
    "State",
    "Threshold",
    "Weights",
    "Where",
    "check_k",
    "count_values",
    "describe",
    "explain",
    "export_model",
    "export_pieces",
    "fit_state",
    "import_model",
    "page",
    "read_state",
    "records",
    "summarize",
    "with_ids",
]
