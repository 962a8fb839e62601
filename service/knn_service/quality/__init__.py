"""Functions of a model: how good it is, better settings for it, why it falls short, and how sure an answer is."""

from knn_service.quality.calibration import intervals, is_calibrated, novelty, prediction_sets
from knn_service.quality.diagnostics import diagnose
from knn_service.quality.evaluation import evaluate
from knn_service.quality.results import Diagnostics, Evaluation, Progress, Tuning
from knn_service.quality.tuning import tune

__all__ = [
    "Diagnostics",
    "Evaluation",
    "Progress",
    "Tuning",
    "diagnose",
    "evaluate",
    "intervals",
    "is_calibrated",
    "novelty",
    "prediction_sets",
    "tune",
]
