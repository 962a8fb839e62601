import numpy as np
import pytest
from knn_service.errors import Invalid, NotFound
from knn_service.model import describe, export_model, import_model
from knn_service.tables import File

from tests.reference import scan


def line(fit, count=100, **options):
    return fit([[row] for row in range(count)], ["ab"[row % 2] for row in range(count)], **options)


def test_many_writes_give_the_neighbors_of_a_scan_of_the_rows_left(fit):
    random = np.random.default_rng(0)
    rows = dict(enumerate(random.integers(0, 9, (20_000, 4)).tolist()))
    model = fit(list(rows.values()), ["a"] * len(rows), row_ids=list(rows), scaler="none", k=12)
    for step in range(60):
        ids = random.choice(30_000, random.choice([1, 3, 60]), replace=False).tolist()
        added = (random.integers(0, 18, (len(ids), 4)) / 2).tolist()
        model = model.add(added, ["b"] * len(ids), ids)
        rows = {id_: row for id_, row in rows.items() if id_ not in ids} | dict(zip(ids, added, strict=True))
        if step % 3 == 0:
            model = model.delete(ids[0])
            del rows[ids[0]]
        distances, places = scan(list(rows.values()), added[:2], 12)
        assert model.nearest(added[:2]) == (np.array(list(rows))[places].tolist(), distances.tolist())
    assert model.model.state.fits == 1
    assert 2 < len(model.model.rows.parts) < 6


def test_a_write_leaves_the_earlier_model_as_it_was(fit):
    before = line(fit, k=1)
    after = before.add([[0.1]], ["c"]).delete(5)
    assert (before.predict([[0.1], [5]]), after.predict([[0.1], [5]])) == (["a", "b"], ["c", "a"])


def test_the_write_that_passes_a_tenth_refits_the_scaler(fit):
    model = line(fit, scaler="minmax").add([[1000]] * 10, ["a"] * 10)
    assert model.model.state.scaling.scales == [99]
    assert model.delete(0).model.state.scaling.scales == [999]


def test_generated_ids_are_never_reused(fit):
    model = line(fit, 4, k=1).delete(3).add([[3]], ["c"])
    assert model.nearest([[3]])[0] == [[4]]


def test_a_replaced_row_counts_as_newly_arrived(fit):
    model = line(fit, k=2).add([[0]], ["c"], [0])
    assert model.nearest([[0.5]])[0] == [[1, 0]]


def test_a_delete_of_an_unknown_row_or_below_k_is_refused(fit):
    with pytest.raises(NotFound, match="'x'"):
        line(fit).delete(1, "x")
    with pytest.raises(Invalid, match="leave 2 rows"):
        line(fit, 3).delete(1)


def test_a_class_and_a_category_leave_with_their_last_row(fit):
    model = fit([[row, "old"] for row in range(50)], ["a"] * 50).add([[1, "new"]], ["b"]).delete(50)
    assert describe(model.model)["classes"] == [{"label": "a", "count": 50}]
    assert "in no training row" in model.queries([[1, "new"]]).warnings[0]["msg"]


def test_a_fraction_may_join_whole_amounts_but_not_whole_classes(fit):
    rows, labels = [[row] for row in range(40)], [1, 2] * 20
    assert fit(rows, labels, task="regression", k=1).add([[99]], [2.5]).predict([[99], [0]]) == [2.5, 1]
    with pytest.raises(Invalid, match="whole numbers"):
        fit(rows, labels).add([[99]], [2.5])


def test_an_export_gives_the_same_model_back_without_refitting(fit):
    rows = [[row if row % 7 else None, "abc"[row % 3]] for row in range(60)]
    model = fit(rows, [row / 4 for row in range(60)], p=3).add([[500, "d"]], [1]).delete(2)
    back = type(model)(import_model(File(export_model(model.model), "application/vnd.apache.parquet")))
    assert back.model.state == model.model.state
    assert back.explain([40, "a"]) == model.explain([40, "a"])


@pytest.mark.parametrize("projection", [None, {"method": "pca", "dimensions": 1}])
def test_a_removed_outlier_is_in_no_export_and_silences_no_warning(fit, projection):
    added = line(fit, projection=projection).add([[987654]], ["a"])
    fitted = added.change()
    assert not added.queries([[900000]]).warnings
    for model in (added.delete(100), added.add([[5]], ["a"], [100]), fitted.delete(100)):
        assert "far above" in model.queries([[900000]]).warnings[0]["msg"]
        assert b"987654" not in export_model(model.model)
    assert not added.add([[987654]], ["a"]).delete(100).queries([[900000]]).warnings


def test_a_write_is_made_even_if_the_rows_that_it_leaves_cannot_be_refitted(fit):
    model = fit([[0, 0], [1, 1], [2, 2], [9, 5]], list("abcd"), k=1, metric="cosine", scaler="standard").delete(3)
    assert model.predict([[1, 1]]) == ["b"]
    assert "PATCH {}" in describe(model.model)["warnings"][0]["msg"]
    with pytest.raises(Invalid, match="row with id '1' is a zero vector"):
        model.change()
    assert describe(model.add([[7, 3]], ["e"]).model)["warnings"] == []


def test_memory_counts_the_text_of_categories(fit):
    rows = [[f"{row:010000}"] for row in range(100)]
    assert 1_000_000 < fit(rows, ["a"] * 100, roles={"categorical": ["x0"]}).model.nbytes < 1_200_000
