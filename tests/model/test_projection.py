import numpy as np
import polars as pl
import pytest
from knn_service.errors import Invalid
from knn_service.model import RowChoice, add_rows, delete_rows, export_model, import_model
from knn_service.model.hashing import id_hashes
from knn_service.quality import evaluate, evaluate_each
from knn_service.tables import File
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info, threadpool_limits

from tests.asking import neighbors_of
from tests.quality.support import coin_flips, fit, labeled, ring, wave

NCA = {"method": "nca", "dimensions": 2}


def held_out(model):
    return set(evaluate_each(model)["id"])


@pytest.mark.parametrize("shape", [(200, 8), (10, 40)])
def test_principal_components_equal_scikit_learns(shape):
    rows, labels = coin_flips(*shape)
    rows = rows.cumsum(axis=1)
    model = fit(rows, labels, projection={"method": "pca", "dimensions": 3})
    expected = PCA(3, svd_solver="full").fit_transform(scale(rows))
    assert model.rows.points(model.rows.all()) == pytest.approx(expected, abs=1e-9)


def test_more_components_than_rows_keep_every_distance():
    rows, labels = coin_flips(5, 9)
    models = fit(rows, labels), fit(rows, labels, projection={"method": "pca", "dimensions": 8})
    plain, projected = (neighbors_of(model, model.rows.points(np.arange(5)), 5).distances for model in models)
    assert projected == pytest.approx(plain)


@pytest.mark.parametrize(("table", "score"), [(ring, "accuracy"), (wave, "r2")])
@pytest.mark.parametrize("dimensions", [2, 10])
def test_a_learned_metric_finds_the_features_that_matter(table, score, dimensions):
    models = fit(*table(800, 8)), fit(*table(800, 8), projection={"method": "nca", "dimensions": dimensions})
    plain, learned = (getattr(evaluate(each, labeled(each, *table(1000, 8, seed=1))), score) for each in models)
    assert learned > 0.9 > 0.8 > plain


def test_a_learned_metric_weighs_numbers_against_categories():
    rows, kinds = coin_flips(300, 6)
    cells = [[*row, f"kind {kind}"] for row, kind in zip(rows.tolist(), kinds, strict=True)]
    assert evaluate(fit(cells, kinds, projection={"method": "nca", "dimensions": 6}), None).accuracy == 1


def test_learning_is_deterministic_and_never_sees_a_held_out_label():
    rows, labels = ring(200, 2)
    model = fit(rows, labels, projection=NCA)
    labels[sorted(held_out(model))] = "inside"
    assert fit(rows, labels, projection=NCA).state.projection == model.state.projection
    labels[:100] = "inside"
    assert fit(rows, labels, projection=NCA).state.projection != model.state.projection


def test_the_number_of_blas_threads_changes_no_map_and_is_left_as_it_was():
    maps = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            before = threadpool_info()
            maps.append(fit(*ring(2000, 30), projection={"method": "nca", "dimensions": 32}).state.projection)
            assert threadpool_info() == before
    assert maps[0] == maps[1]


@pytest.mark.parametrize("row_ids", [list(range(-100, 100)), [f"r{row}" for row in range(200)]])
def test_the_held_out_rows_survive_export_and_writes(row_ids):
    model = fit(*ring(200, 2), row_ids=row_ids, projection=NCA)
    before = held_out(model)
    written = delete_rows(model, RowChoice(ids=list(row_ids[:5])))[0]
    written = add_rows(written, labeled(written, *ring(5, 2, seed=1), "add", row_ids[5:10]))[0]
    imported = import_model(File(export_model(written), "application/vnd.apache.parquet"))
    assert len(before) == 40
    assert held_out(imported) == held_out(written) == before - set(row_ids[:5])
    assert imported.state.projection == model.state.projection


def test_the_lots_of_stored_models_never_change():
    assert id_hashes(pl.Series([0])).tolist() == id_hashes(pl.Series([""])).tolist() == [0xE220A8397B1DCDAF / 2**64]


@pytest.mark.parametrize("rows", [[[1, 1]] * 6, [[1e99 * row, 1e-99 * row] for row in range(6)], [[0, 1], [1, 0]]])
@pytest.mark.parametrize("scaler", ["none", "standard"])
def test_odd_rows_give_a_finite_map(rows, scaler):
    model = fit(rows, ["a", "b"] * (len(rows) // 2), projection=NCA, scaler=scaler)
    assert np.isfinite(model.rows.points(model.rows.all())).all()


def test_a_metric_is_not_learned_from_one_row():
    with pytest.raises(Invalid, match="one row"):
        fit([[0, 1]], ["a"], projection=NCA)


def test_a_map_too_large_to_store_is_refused():
    with pytest.raises(Invalid, match="at most 500 dimensions"):
        fit(*coin_flips(3, 2000), projection={"method": "pca", "dimensions": 501})
