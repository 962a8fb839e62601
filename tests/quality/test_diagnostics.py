import numpy as np
import pytest
from knn_service.quality import diagnose
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tests.quality.support import coin_flips, fit, ring


def advice(model):
    return " ".join(diagnose(model).advice)


@pytest.mark.parametrize(("features", "length"), [(2, 0.1), (10, 0.631), (100, 0.955), (1000, 0.9954)])
def test_the_corner_that_holds_k_rows_grows_with_the_features(features, length):
    assert diagnose(fit(*coin_flips(1000, features), k=10)).edge_length == pytest.approx(length, abs=1e-4)


def test_contrast_fades_with_noise_and_the_advice_names_a_remedy():
    few, many = diagnose(fit(*ring(500, 0))), diagnose(fit(*ring(500, 60)))
    assert few.relative_contrast > 10 > 1.5 > many.relative_contrast > 1
    assert "Nothing stands out" in few.advice[0]
    assert "feature_weights" in many.advice[0]


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_intrinsic_dimension_is_that_of_the_surface_on_which_rows_lie(metric):
    latent, labels = coin_flips(2000, 4)
    rows = latent @ np.random.default_rng(1).normal(size=(4, 30))
    found = diagnose(fit(np.repeat(rows, 2, axis=0), np.repeat(labels, 2), metric=metric))
    assert found.intrinsic_dimension == pytest.approx(4 if metric == "minkowski" else 3, abs=0.5)
    assert '{"method": "pca", "dimensions": 4}' in " ".join(found.advice)


def test_explained_variance_equals_scikit_learns():
    rows, labels = coin_flips(200, 5)
    rows = rows.cumsum(axis=1)
    assert diagnose(fit(rows, labels)).explained_variance == pytest.approx(
        PCA().fit(scale(rows)).explained_variance_ratio_
    )


def test_rows_that_repeat_an_earlier_row_are_counted():
    model = fit([[1, 2], [2, 1], [1, 2], [1, 2], [0.0, 5.5], [-0.0, 5.5]], list("ababab"))
    assert diagnose(model).duplicate_rows == 3
    assert "3 rows repeat" in advice(model)


def test_a_feature_that_drowns_the_others_is_named():
    rows, labels = ring(100, 1)
    assert "'x2' holds 100% of the variance" in advice(fit(rows * [1, 1, 1000], labels, scaler="none"))
    assert "scaler" not in advice(fit(rows * [1, 1, 1000], labels))


def test_a_rare_class_is_pointed_out_until_classes_are_balanced():
    rows, labels = coin_flips(100, 2)[0], ["rare"] * 5 + ["common"] * 95
    assert "class_weights" in advice(fit(rows, labels))
    assert "class_weights" not in advice(fit(rows, labels, class_weights="balanced"))


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2]] * 5, [["x"]] * 5])
def test_rows_that_are_all_alike_have_no_contrast(rows):
    found = diagnose(fit(rows, ["a"] * len(rows)))
    assert (found.relative_contrast, found.intrinsic_dimension, found.explained_variance) == (None, None, [])
