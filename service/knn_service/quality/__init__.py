"""Functions of a model: how good it is, better settings for it, why it falls short, and how sure an answer is."""

from knn_service.quality.calibration import intervals, is_calibrated, novelty, prediction_sets
from knn_service.quality.diagnostics import diagnose
from knn_service.quality.evaluation import evaluate, evaluate_each
from knn_service.quality.results import Diagnostics, Evaluation, Progress, Suspects, Tuning
from knn_service.quality.split import check_rows_to_spare
from knn_service.quality.suspects import suspects
from knn_service.quality.tuning.tuner import tune

__all__ = [
    "Diagnostics",
    "Evaluation",
    "Progress",
    "Suspects",
    "Tuning",
    "check_rows_to_spare",
    "diagnose",
    "evaluate",
    "evaluate_each",
    "intervals",
    "is_calibrated",
    "novelty",
    "prediction_sets",
    "suspects",
    "tune",
]
