import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knn_service.search import Index, merge

from tests.reference import scan

ORDERS = [1, 1.0001, 1.5, 2, 2.5, 3, 4, 7.5, 16, 17, 100, 1e6, np.inf]


def correlated(random, shape):
    rank = min(shape[1], 4)
    return random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1])) + random.normal(0, 0.02, shape)


SHAPES = {
    "gaussian": lambda random, shape: random.normal(size=shape),
    "float32": lambda random, shape: random.normal(size=shape).astype(np.float32),
    "ties": lambda random, shape: random.integers(0, 3, shape),
    "bytes": lambda random, shape: random.integers(0, 256, shape),
    "duplicates": lambda random, shape: random.normal(size=(7, shape[1]))[random.integers(0, 7, shape[0])],
    "constant columns": lambda random, shape: np.where(np.arange(shape[1]) % 2, 0.7, random.normal(size=shape)),
    "large offset": lambda random, shape: 1.8e9 + random.integers(0, 40, shape),
    "far clusters": lambda random, shape: random.integers(0, 3, (shape[0], 1)) * 1e9 + random.normal(size=shape),
    "heavy tails": lambda random, shape: random.standard_cauchy(shape) ** 3,
    "sparse": lambda random, shape: random.exponential(size=shape) * (random.random(shape) < 0.1),
    "correlated": correlated,
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-200,
    "huge": lambda random, shape: random.normal(size=shape) * 1e99,
    "every magnitude": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-99, 99, (shape[0], 1))
    ),
}


def table(name, seed, n_rows, n_features, n_queries=12):
    """Training rows, and queries that are new rows, training rows and one far outside."""
    rows = SHAPES[name](np.random.default_rng(seed), (n_rows + n_queries, n_features))
    points, queries = rows[:n_rows], rows[n_rows:].astype(float)
    return points, np.vstack([queries, points[:3], queries[:1] * -30 + 1])


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0], expected[0])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from(ORDERS),
    st.sampled_from([1, 2, 3, 5, 8, 9, 16, 17, 40, 130]),
    st.sampled_from([1, 2, 63, 65, 300, 1500]),
    st.floats(0, 1),
    st.integers(0, 1000),
)
def test_the_search_equals_the_scan(name, p, n_features, n_rows, share, seed):
    points, queries = table(name, seed, n_rows, n_features, 4)
    k = max(1, round(n_rows**share))
    factors = np.random.default_rng(seed).choice([0, 0.1, 1, 7], n_features) if seed % 2 else np.ones(n_features)
    assert_same(Index(points, p, factors=factors).query(queries, k), scan(points, queries, k, p, factors=factors))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(("p", "n_features"), [(2, 3), (2, 36), (1, 20), (3, 12), (np.inf, 20)])
def test_a_deep_tree_gives_the_same_alone_and_in_a_batch(name, p, n_features):
    points, queries = table(name, 0, 30_000 if n_features < 30 else 16_000, n_features, 4)
    index, expected = Index(points, p), scan(points, queries, 10, p)
    assert_same(index.query(queries, 10), expected)
    assert_same(
        [np.vstack(part) for part in zip(*(index.query(query[None], 10) for query in queries), strict=True)], expected
    )


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("n_features", [1, 6])
def test_a_narrow_table_that_is_turned_equals_the_scan(name, n_features):
    points, queries = (np.column_stack([rows, rows.sum(axis=1)]) for rows in table(name, 5, 4000, n_features, 40))
    index = Index(points)
    assert index._tree.sketcher.rotated or len(np.unique(points, axis=0)) < 2048
    assert_same(index.query(queries, 10), scan(points, queries, 10))


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("name", ["bytes", "correlated"])
def test_two_thousand_features(name, p):
    points, queries = table(name, 1, 400, 2000, 2)
    assert_same(Index(points, p).query(queries, 5), scan(points, queries, 5, p))


def test_a_batch_that_spans_threads_and_groups_equals_its_queries_one_by_one():
    points, queries = table("gaussian", 2, 40_000, 24, 2500)
    index = Index(points)
    alone = [np.vstack(part) for part in zip(*(index.query(query[None], 7) for query in queries), strict=True)]
    assert_same(index.query(queries, 7), alone)


@pytest.mark.parametrize("name", ["gaussian", "bytes", "duplicates", "correlated", "tiny", "huge", "large offset"])
@pytest.mark.parametrize(("n_rows", "n_features"), [(500, 2), (10_000, 43)])
def test_cosine_equals_the_scan(name, n_rows, n_features):
    points, queries = table(name, 3, n_rows, n_features, 4)
    metric = {"cosine": True, "factors": np.linspace(0.5, 2, n_features), "centers": points[0] * 0.5}
    assert_same(Index(points, **metric).query(queries, 9), scan(points, queries, 9, **metric))


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
@pytest.mark.parametrize("n_numeric", [0, 3])
def test_categories_of_any_cardinality_equal_the_scan(p, n_numeric):
    random = np.random.default_rng(4)
    rows = np.column_stack([random.normal(size=(20_010, n_numeric)), random.integers(0, [2, 5, 10_000], (20_010, 3))])
    points, queries = rows[:-10], rows[-10:].copy()
    queries[:3, -3:] = np.where(np.eye(3), -1, queries[:3, -3:])
    metric = {"categorical": 3, "factors": np.linspace(0.5, 2, n_numeric + 3)}
    assert_same(Index(points, p, **metric).query(queries, 8), scan(points, queries, 8, p, **metric))


@pytest.mark.parametrize("name", ["gaussian", "ties"])
@pytest.mark.parametrize("share", [0, 0.0002, 0.01, 0.3, 0.9])
@pytest.mark.parametrize("n_features", [3, 24])
def test_a_selection_equals_the_scan_of_its_rows(name, share, n_features):
    points, queries = table(name, 5, 25_000, n_features, 4)
    index, chosen = Index(points), np.random.default_rng(5).random(len(points)) < share
    expected = scan(points, queries, 10, among=np.flatnonzero(chosen))
    assert_same(index.query(queries, 10, among=index.select(np.flatnonzero(chosen))), expected)
    assert_same(index.query(queries, 10, among=index.select(np.flatnonzero(~chosen), invert=True)), expected)
    gone = np.arange(0, len(points), 3)
    expected = scan(points, queries, 10, among=np.setdiff1d(np.flatnonzero(chosen), gone))
    assert_same(index.query(queries, 10, among=index.select(np.flatnonzero(chosen), without=gone)), expected)


def test_a_row_exactly_at_the_greatest_distance_counts():
    points, queries = table("ties", 6, 3000, 9)
    assert_same(
        Index(points).query(queries, 40, within=np.full(len(queries), 2.0)), scan(points, queries, 40, within=2)
    )


def test_merged_results_equal_one_search_of_all_rows():
    points, queries = table("ties", 7, 900, 4)
    parts = Index(points[:890]).query(queries, 30), Index(points[890:]).query(queries, 30)
    merge(*parts[0], parts[0][1].copy(), *parts[1], np.arange(890, 900), 890)
    assert_same(parts[0], scan(points, queries, 30))


@pytest.mark.parametrize(("name", "itemsize"), [("bytes", 1), ("float32", 4), ("gaussian", 8)])
def test_rows_are_kept_in_the_narrowest_type_that_loses_nothing(name, itemsize):
    points = table(name, 8, 2000, 6)[0].astype(float)
    taken = Index(points).take(np.arange(2000))
    assert taken.itemsize == itemsize
    np.testing.assert_array_equal(taken, points)


def test_queries_of_another_width_are_refused():
    with pytest.raises(ValueError, match="3 features"):
        Index(np.eye(3)).query(np.zeros((1, 2)), 1)


@pytest.mark.parametrize("cosine", [False, True])
def test_a_slowly_falling_spectrum_equals_the_scan(cosine):
    random = np.random.default_rng(9)
    rows = random.standard_t(5, (30_040, 400)) * np.arange(1, 401) ** -0.6
    points, queries = rows[40:], np.vstack([rows[:6], rows[6:8] * 5])
    index = Index(points, cosine=cosine)
    assert index._tree.sketcher.residual.width > 0
    assert_same(index.query(queries, 30), scan(points, queries, 30, cosine=cosine))


@pytest.mark.parametrize("n_features", [64, 68, 200])
@pytest.mark.parametrize("falls", [0, 0.5, 2])
def test_stages_of_any_scale_equal_the_scan_however_far_the_queries(n_features, falls):
    """Rows at the corners of their box have the largest scores, which 16 bits do not hold."""
    random = np.random.default_rng(0)
    scales = np.arange(1, n_features + 1) ** -float(falls)
    points = (random.choice([-1.0, 1.0], (5000, n_features)) + random.normal(0, 0.1, (5000, n_features))) * scales
    queries = points[:32] * np.repeat([1, 0.9, 0.5, 0, -1, 1.3, 3, 30], 4)[:, None]
    assert_same(Index(points).query(queries, 5), scan(points, queries, 5, 2))
