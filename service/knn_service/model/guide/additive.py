"""The additive half of the guide: a smooth curve for each number and an effect for each category, summed."""

import numpy as np

from knn_service import work

PENALTIES = (0.3, 1, 3, 10, 30, 100, 300, 3000)
STEPS = 20
INTERCEPT = 10  # its column's value, so large that the penalty hardly holds it


def fit_additive(design: np.ndarray, targets: np.ndarray, head_starts: np.ndarray, *, classify: bool) -> np.ndarray:
    """(columns, outputs) coefficients: ridge regression, or for classes the logistic one with a like penalty.

    They explain what the scores `head_starts` leave.
    """
    spectrum, basis = np.linalg.eigh((design.T @ design).astype(np.float64))
    spectrum = np.maximum(spectrum, 0).astype(np.float32)[:, None]
    work.checkpoint()
    turned = design @ basis.astype(np.float32)
    left = targets
    if head_starts.any():
        left = targets - (chances(head_starts) if classify else head_starts)
    moments = turned.T @ left
    squares = np.square(turned)

    def leave_one_out_error(penalty: float) -> float:
        shrunk = 1 / (spectrum + penalty)
        errors = (left - turned @ (moments * shrunk)) / np.maximum(1 - squares @ shrunk, 1e-3)
        return float(np.square(errors).mean())

    penalty = min(PENALTIES, key=leave_one_out_error)
    if not classify:
        return basis @ (moments / (spectrum + penalty))
    variance = float(left.var(axis=0).mean())
    return basis @ _logistic(turned, targets, head_starts, 0.7 * penalty * variance + 1e-3, spectrum * variance)


def chances(scores: np.ndarray) -> np.ndarray:
    """The logistic function of one output, or the softmax of several."""
    if scores.shape[1] == 1:
        return 1 / (1 + np.exp(-scores.clip(-30, 30)))
    terms = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-30))
    return terms / terms.sum(axis=1, keepdims=True)


def start_of(targets: np.ndarray, classify: bool) -> np.ndarray:
    """The score that fits best before any feature is looked at."""
    if not classify:
        return (targets.sum(axis=0) / max(1, len(targets))).astype(np.float32)
    shares = (targets.sum(axis=0) + 0.5) / (len(targets) + 1)
    return np.log(shares / (1 - shares) if len(shares) == 1 else shares).astype(np.float32)


def loss_of(scores: np.ndarray, targets: np.ndarray, classify: bool) -> float:
    """The sum of the squared errors, or of the log losses."""
    if not classify:
        return float(np.square(scores - targets).sum())
    predicted = chances(scores)
    if targets.shape[1] == 1:
        return float(-np.log(abs(1 - targets - predicted) + 1e-9).sum())
    return float(-np.log((predicted * targets).sum(axis=1) + 1e-9).sum())


def _logistic(
    turned: np.ndarray, targets: np.ndarray, head_starts: np.ndarray, ridge: float, curvatures: np.ndarray
) -> np.ndarray:
    """Conjugate gradients. The columns are orthogonal, so the curvature at the start scales each of them well."""
    coefficients = np.zeros((turned.shape[1], targets.shape[1]), np.float32)
    scores = head_starts.copy()
    direction = scaled_before = np.zeros_like(coefficients)
    size_before = np.inf
    for _ in range(STEPS):
        work.checkpoint()
        predicted = chances(scores)
        slope = turned.T @ (targets - predicted) - ridge * coefficients
        scaled = slope / (curvatures + ridge)
        size = float((slope * scaled).sum())
        if size < 1e-2:
            break
        direction = scaled + max(0, float((slope * (scaled - scaled_before)).sum()) / size_before) * direction
        scaled_before = scaled
        size_before = size
        moves = turned @ direction
        step = float((slope * direction).sum()) / (_curvature(predicted, moves) + ridge * np.square(direction).sum())
        step = np.float32(min(step, 2 / (moves.std() + 1e-9)))  # far from the optimum, Newton's step overshoots
        coefficients += step * direction
        scores += step * moves
    return coefficients


def _curvature(predicted: np.ndarray, moves: np.ndarray) -> float:
    """The loss's second derivative along these moves of the scores."""
    return float((predicted * moves * moves).sum() - np.square((predicted * moves).sum(axis=1)).sum())
