"""The exact search beside approximate indexes at 99% recall: python -m benchmarks.vectors WORD_VECTORS

WORD_VECTORS is the file vocab/vectors of spaCy's en_core_web_lg, which conda-forge has as spacy-model-en_core_web_lg.
"""

import sys
import time

import faiss
import numpy as np
import orjson
import rabitqlib
import scann
from knn_service.search import Index

from benchmarks import load, report, workloads
from tests.reference import scan

K = 10
RECALL = 0.99
QUERIES = 1000
LONE_QUERIES = 300
CALLERS = 32
MOST_GRAPH_ROWS = 100_000  # on the word vectors, a graph takes minutes to build and is the slowest peer


def n_clusters(points):
    return 2 ** round(np.log2(2 * len(points) ** 0.5))


def rabitq_ivf(points):
    index = rabitqlib.IvfIndex(points.shape[1], n_clusters(points), nbits=8, seed=0)
    index.add(points)
    return lambda queries, effort: index.search(queries, K, effort, num_threads=min(len(queries), 2))[0]


def faiss_ivf(points):
    index = faiss.index_factory(points.shape[1], f"IVF{n_clusters(points)},PQ{points.shape[1] // 2}x4fs,RFlat")
    index.train(points[:50_000])
    index.add(points)
    index.k_factor = 50

    def search(queries, effort):
        faiss.extract_index_ivf(index).nprobe = effort
        return index.search(queries, K)[1]

    return search


def faiss_hnsw(points):
    if len(points) > MOST_GRAPH_ROWS:
        return None
    index = faiss.IndexHNSWFlat(points.shape[1], 16)
    index.add(points)
    return lambda queries, effort: index.search(queries, K, params=faiss.SearchParametersHNSW(efSearch=effort))[1]


def scann_tree(points):
    builder = scann.scann_ops_pybind.builder(points, K, "squared_l2")
    index = builder.tree(n_clusters(points), 1, training_sample_size=50_000).score_ah(2).reorder(50 * K).build()

    def search(queries, effort):
        if len(queries) == 1:
            return index.search(queries[0], leaves_to_search=effort)[0][None]
        return index.search_batched_parallel(queries, leaves_to_search=effort)[0]

    return search


def least_effort(search, queries, truth, most):
    """The least setting, to within a twentieth, at which the peer finds 99% of the true neighbors."""

    def suffices(effort):
        return (search(queries, effort)[:, :, None] == truth[:, None, :]).any(axis=2).mean() >= RECALL

    low, high = 0, 8
    while not suffices(high):
        if high >= most:
            return None
        low, high = high, 2 * high
    while high - low > max(1, high // 20):
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def microseconds(search, queries):
    """For a lone query, and for each of a batch: the better of two passes."""
    time.sleep(0.1)  # OpenMP threads spin for a while after their work
    singles = np.split(queries[:LONE_QUERIES], LONE_QUERIES)
    alone = min(report.timed(lambda: [search(each) for each in singles])[0] for _ in range(2)) / LONE_QUERIES
    return 1e6 * alone, 1e6 * min(report.timed(search, queries)[0] for _ in range(2)) / len(queries)


def answers_a_second(points, queries):
    with load.service() as server:
        load.fit(server, "vectors", points, np.arange(len(points)) % 2, k=K, scaler="none")
        bodies = [orjson.dumps({"rows": each[None]}, option=orjson.OPT_SERIALIZE_NUMPY) for each in queries]
        return load.wrk(f"{server.url}/models/vectors/neighbors", bodies, connections=CALLERS).per_second


def compare(name, points, queries):
    seconds, index = report.timed(Index, points)
    truth = index.query(queries, K)[1]
    np.testing.assert_array_equal(index.query(queries[:1], K), scan(points, queries[:1], K, 2.0))
    ours = microseconds(lambda some: index.query(some, K), queries)
    report.header(f"{name}, {len(points):,} x {points.shape[1]}", "setting", "alone, µs", "in a batch, µs", "build, s")
    report.row("ours, exact", "", *ours, seconds)
    times = []
    for peer in (rabitq_ivf, faiss_ivf, faiss_hnsw, scann_tree):
        seconds, search = report.timed(peer, points)
        effort = search and least_effort(search, queries, truth, n_clusters(points))
        if search and not effort:
            report.row(peer.__name__, "never reaches 99%", "", "", seconds)
        if effort:
            times.append(microseconds(lambda some, search=search, effort=effort: search(some, effort), queries))
            report.row(peer.__name__, effort, *times[-1], seconds)
    best = np.min(times, axis=0)
    report.row("the best peer over ours", "", *map(float, best / ours), "")
    print(
        f"\n{CALLERS} callers: {answers_a_second(points, queries):,.0f}/s; the best bare batch: {1e6 / best[1]:,.0f}/s"
    )


def main():
    words = np.load(sys.argv[1])
    words = np.random.default_rng(0).permutation(words[words.any(axis=1)])
    words /= np.linalg.norm(words, axis=1, keepdims=True)
    Index(np.eye(3)).query(np.eye(3), 1)  # so that no build is timed with the compiler
    compare("word vectors", words[QUERIES:], words[:QUERIES])
    fashion = workloads.load("fashion")
    compare("Fashion-MNIST", fashion.points.astype(np.float32), fashion.queries.astype(np.float32))


if __name__ == "__main__":
    main()
