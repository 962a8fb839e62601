"""Rows and options in, a result with named columns out. JSON, files, /v2 and Python only encode that result.

    predictor = Predictor(model, PredictOptions(probabilities=True))
    result = predictor.predict(predictor.read(source))
    result.columns()["probabilities"].to_array()

A new kind of answer is an option in `options` and a column in `columns`.
"""

from knn_service.predict.columns import VALUE_BYTES, ResultColumn, record_bytes
from knn_service.predict.options import PredictOptions, SearchOptions
from knn_service.predict.predictor import Predictor, Result
from knn_service.predict.tally import Tally

__all__ = [
    "VALUE_BYTES",
    "PredictOptions",
    "Predictor",
    "Result",
    "ResultColumn",
    "SearchOptions",
    "Tally",
    "record_bytes",
]
