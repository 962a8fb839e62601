"""Functions of a model: how good it is, better settings for it, why it falls short, and how sure an answer is."""

from service.judge.calibration import intervals, is_calibrated, novelty, prediction_sets
from service.judge.diagnostics import diagnose
from service.judge.evaluation import evaluate
from service.judge.results import Diagnostics, Evaluation, Progress, Tuning
from service.judge.tuning import tune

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
