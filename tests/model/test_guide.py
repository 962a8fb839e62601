"""The guide's kernels beside plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from knn_service import KNN
from knn_service.model.guide.fitting import fold_of
from knn_service.model.guide.scoring import locate
from knn_service.model.guide.slots import between


def scores_by_fold(state, keys, n_numeric):
    """(folds, rows, outputs)"""
    offsets, knots, _, bins, effects, intercepts, splits, leaves = state.arrays
    slots, shares = locate(keys, n_numeric, offsets, knots)
    folds = []
    for fold, intercept in enumerate(intercepts):
        scores = intercept + sum(between(effects[fold], *feature) for feature in zip(slots, shares, strict=True))
        for questions, values in zip(splits[fold], leaves[fold], strict=True):
            goes_right = bins[fold, slots[questions[:, 0]]] > questions[:, 1:]
            scores += values[2 ** np.arange(len(questions))[::-1] @ goes_right]
        folds.append(scores)
    return np.array(folds)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_rows_get_their_folds_score_and_queries_the_mean_alone_and_together(n_classes):
    random = np.random.default_rng(0)
    sizes, towns = random.random((1501, 2)), random.integers(200, size=1501)
    frame = pd.DataFrame(sizes).assign(town=[f"town {town}" for town in towns])
    rows = KNN(metric="learned").fit(frame, ((sizes > 0.5).sum(axis=1) + towns % 2) % n_classes).model_.rows
    guide, numbers = rows.space.guide, rows.all()
    *_, splits, _ = guide.state.arrays
    assert splits[..., 1].max() > 127  # where a signed byte would wrap
    keys, values = rows.keys(numbers), rows.values(numbers)
    expected = scores_by_fold(guide.state, keys, 2)
    own = expected[fold_of(rows.hashes(numbers), len(expected)), numbers]
    np.testing.assert_allclose(rows.points(numbers)[:, guide.scores], own, atol=1e-4)
    together = guide.query_points(keys, values, (), rows.corrections)
    np.testing.assert_allclose(together[:, guide.scores], expected.mean(axis=0), atol=1e-4)
    for row in ([0], [31], [32], [256], [1500]):
        assert np.array_equal(guide.query_points(keys[row], values[row], (), rows.corrections), together[row])
