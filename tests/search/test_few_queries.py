"""Lone queries and small batches, which a large index shares out by leaves or scans at four bits."""

import numpy as np
import pytest
from knn_service.search import Index, coarse, index

from tests.reference import scan
from tests.search.test_index import SHAPES, assert_same, table


@pytest.fixture
def as_if_large(monkeypatch):
    """Gives an index in three parts and, at p=2, with coarse codes whatever they cost."""

    def prepare(self, source, plain):
        self._parts = 3
        self._few_queries = index.FEW_QUERIES
        if self._tree.metric.p == 2:
            self._coarse = coarse.coarse_of(source, plain, self._tree.rows)

    monkeypatch.setattr(index, "PART_BYTES", 0)
    monkeypatch.setattr(Index, "_prepare_for_few_queries", prepare)


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("n_rows", "n_features"), [(70, 3), (4200, 21), (3100, 130)])
def test_they_equal_the_scan(name, n_rows, n_features):
    points, queries = table(name, 0, n_rows, n_features, 4)
    for p in (1, 2):
        built = Index(points, p)
        for k in (1, 12, 40):
            expected = scan(points, queries, k, p)
            assert_same(built.query(queries, k), expected)
            alone = [built.query(query[None], k) for query in queries]
            assert_same([np.vstack(each) for each in zip(*alone, strict=True)], expected)


@pytest.mark.usefixtures("as_if_large")
def test_cosine_selections_and_greatest_distances_hold():
    points, queries = table("gaussian", 0, 5000, 40, 4)
    built = Index(points, cosine=True)
    chosen = np.arange(0, 5000, 2)
    for query in queries[:, None]:
        distances, rows = scan(points[chosen], query, 10, 2, cosine=True)
        among = built.select(np.arange(1, 5000, 2), invert=True)
        assert_same(built.query(query, 10, among=among), (distances, chosen[rows]))
        found = built.query(query, 10, among=among, within=distances[:, 4])[1]
        assert found.tolist() == [[*chosen[rows[0, :5]], *[-1] * 5]]


def test_wide_rows_without_structure_are_settled_by_the_coarse_codes(monkeypatch):
    points, queries = table("float32", 0, 150_000, 128, 3)
    built = Index(points)
    monkeypatch.setattr(built, "_fill", None)
    assert_same(built.query(queries[:1], 10), scan(points, queries[:1], 10, 2))
