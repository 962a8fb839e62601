"""The search beside its peers: python -m benchmarks.search [--quick] [WORKLOAD ...]

With BENCHMARK_AVX2=1, AVX-512 and VNNI are switched off for everyone.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from knn_service.search import Index

from benchmarks import report, workloads
from benchmarks.search_peers import PEERS
from tests.reference import scan

METRICS = {"2": 2.0, "1": 1.0, "3": 3.0, "inf": np.inf, "cosine": 2.0}
MODES = ("one", "batch")
SECONDS = 0.06  # for a pass of single queries
LONGEST_BATCH = 0.6  # a peer that would need longer gets as many of the queries as fit
OUT_OF_THE_RACE = 4  # a peer this many times behind the best at the first k is not timed at the others
CHECKED = 4


def one_by_one(query, queries, k):
    """Mean microseconds per query, over distinct queries: the best of the passes."""
    query(queries[-1:], k)
    singles = [queries[place : place + 1] for place in range(len(queries))]
    passes = [_one_pass(query, singles, k)]
    return min(passes + [_one_pass(query, singles, k) for _ in range(2 if passes[0] < 2000 else 0)])


def _one_pass(query, singles, k):
    start = time.perf_counter()
    for done, single in enumerate(singles, 1):
        query(single, k)
        if (done < 16 or done % 16 == 0) and time.perf_counter() - start > SECONDS:
            break
    return (time.perf_counter() - start) / done * 1e6


def in_a_batch(query, queries, k):
    """Microseconds per query: the best of the passes, in the largest batch that time allows."""
    count, passes = 4, []
    while True:
        seconds = report.timed(query, queries[:count], k)[0]
        passes.append(seconds / count)
        if count == len(queries) or seconds > LONGEST_BATCH / 2:
            break
        count = min(
            len(queries), 64 if count == 4 and seconds < 0.1 else max(2 * count, int(LONGEST_BATCH / passes[-1]))
        )
    passes += [report.timed(query, queries[:count], k)[0] / count for _ in range(min(5, int(3 * SECONDS / seconds)))]
    return min(passes) * 1e6


TIMERS = {"one": one_by_one, "batch": in_a_batch}


def ours(workload, metric, ks):
    p, options = METRICS[metric], {"cosine": metric == "cosine", "categorical": workload.categorical}
    seconds, index = report.timed(lambda: Index(workload.points, p, **options))
    expected = scan(workload.points, workload.queries[:CHECKED], max(ks), p, **options)
    for k in ks:
        for queries in (workload.queries, workload.queries[:1]):
            for found, wanted in zip(index.query(queries, k), expected, strict=True):
                np.testing.assert_array_equal(found[:CHECKED], wanted[: len(found), :k])
    times = {(k, mode): TIMERS[mode](index.query, workload.queries, k) for k, mode in product(ks, MODES)}
    return times, {"build_s": seconds, "bytes": index.nbytes}


def best_peers(workload, metric, ks):
    """For each (k, mode), the least microseconds and whose they are; and each peer's build time."""
    p, times, builds = METRICS[metric], {}, {}
    points, queries = workload.one_hot(p)
    if metric == "cosine":
        points, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (points, queries))
    for peer in PEERS:
        builds[peer.__name__], built = report.timed(peer, points, p)
        for mode, k in product(MODES, ks) if built else ():
            first = times.get((ks[0], mode), {})
            if k == ks[0] or first[peer.__name__] < OUT_OF_THE_RACE * min(first.values()):
                times.setdefault((k, mode), {})[peer.__name__] = TIMERS[mode](built[1], queries.astype(built[0]), k)
        time.sleep(0.05)  # OpenMP threads spin for a while after their work
    return {cell: min(zip(peers.values(), peers, strict=True)) for cell, peers in times.items()}, builds


def measure(name, metrics, ks):
    workload = workloads.load(name)
    for metric in metrics:
        if metric == "cosine" and workload.categorical:
            continue
        (times, facts), (best, builds) = ours(workload, metric, ks), best_peers(workload, metric, ks)
        for (k, mode), microseconds in times.items():
            peer_us, peer = best[k, mode]
            cell = {"workload": name, "shape": workload.points.shape, "p": metric, "k": k, "mode": mode, **facts}
            yield cell | {
                "us": microseconds,
                "peer": peer,
                "peer_us": peer_us,
                "peer_build_s": builds[peer],
                "ratio": peer_us / microseconds,
            }


def summarize(cells):
    headline = [cell for cell in cells if (cell["p"], cell["k"]) == ("2", 10)]
    report.header(
        "workload, p=2, k=10",
        "one query, µs",
        "best peer",
        "ratio",
        "batch, µs",
        "best peer",
        "ratio",
        "build, s",
        "peer's",
        "MB",
        "of float64",
    )
    for one, batch in zip(headline[::2], headline[1::2], strict=True):
        rows, features = one["shape"]
        times = (
            part
            for cell in (one, batch)
            for part in (cell["us"], f"{cell['peer']} {report.figure(cell['peer_us'])}", cell["ratio"])
        )
        sizes = one["bytes"] / 1e6, one["bytes"] / (8 * rows * features)
        report.row(f"{one['workload']} {rows:,} x {features}", *times, one["build_s"], batch["peer_build_s"], *sizes)
    if headline:
        print(f"\nGeometric mean of these batch ratios: {geometric_mean(cell['ratio'] for cell in headline[1::2]):.1f}")
    print(f"Geometric mean of all {len(cells)} cells: {geometric_mean(cell['ratio'] for cell in cells):.1f}")
    print(f"Longest build: {max(cell['build_s'] for cell in cells):.2f} s")
    for cell in cells:
        if cell["ratio"] < 2:
            print(
                "{ratio:.2f}x: {workload}, p={p}, k={k}, {mode}: {us:.3g} µs against {peer}'s {peer_us:.3g}".format(
                    **cell
                )
            )


def draw(cells, path):
    from matplotlib import pyplot, rc_context

    headline = [cell for cell in cells if (cell["p"], cell["k"]) == ("2", 10)]
    with rc_context({"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}):
        figure, axes = pyplot.subplots(figsize=(7.5, 4.2), layout="constrained")
        for shift, mode, name, color in ((-0.2, "one", "one query", "#0072b2"), (0.2, "batch", "batch", "#e69f00")):
            ratios = [cell["ratio"] for cell in headline if cell["mode"] == mode]
            bars = axes.barh(
                np.arange(len(ratios)) + shift, np.array(ratios) - 1, 0.38, left=1, label=name, color=color
            )
            axes.bar_label(bars, [f"{report.figure(ratio)}x" for ratio in ratios], padding=3)
        axes.set_yticks(
            range(len(ratios)), ["{}, {:,} x {}".format(cell["workload"], *cell["shape"]) for cell in headline[::2]]
        )
        axes.set(xscale="log", xlim=(1, 100), xlabel="times as fast as the fastest other library (p=2, k=10)")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.invert_yaxis()
        axes.legend(frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads.WORKLOADS))
    parser.add_argument("--quick", action="store_true", help="only p=2 and k=10")
    parser.add_argument("--json", type=Path, help="also save every cell here")
    parser.add_argument("--chart", type=Path, help="draw the headline ratios into this SVG file")
    arguments = parser.parse_args()
    metrics, ks = (["2"], [10]) if arguments.quick else (list(METRICS), [10, 1, 100])
    Index(np.eye(3)).query(np.eye(3), 1)  # so that no build is timed with the compiler
    cells = []
    report.header(
        f"ratios, one query / batch, at k = {', '.join(map(str, sorted(ks)))}", *(f"p={metric}" for metric in metrics)
    )
    for name in arguments.names or workloads.WORKLOADS:
        cells += measure(name, metrics, ks)
        ratios = {
            (cell["p"], cell["k"], cell["mode"]): report.figure(cell["ratio"])
            for cell in cells
            if cell["workload"] == name
        }
        report.row(
            name,
            *(
                ", ".join("/".join(ratios.get((p, k, mode), "-") for mode in MODES) for k in sorted(ks))
                for p in metrics
            ),
        )
    summarize(cells)
    if arguments.chart:
        draw(cells, arguments.chart)
    if arguments.json:
        arguments.json.write_text(json.dumps(cells))


if __name__ == "__main__":
    main()
