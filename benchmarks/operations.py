"""Uploads, writes, load and start-up on a real server: python -m benchmarks.operations [PART ...]"""

import argparse
import gzip
import io
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import orjson
import pandas as pd
import polars as pl
from knn_service.web import STATIC
from playwright.sync_api import sync_playwright
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import load, report, workloads
from benchmarks.serving import as_json
from tests.servers import require
from tests.web.conftest import OFFLINE
from tests.web.pages import settle


def table(n_rows, seed=0):
    """Sixteen features around 50 centers, to six decimals, and ten classes."""
    members = np.random.default_rng(seed).integers(0, 50, n_rows)
    rows = np.random.default_rng(0).normal(0, 2, (50, 16))[members] + np.random.default_rng(seed + 1).normal(
        size=(n_rows, 16)
    )
    return rows.round(6), members % 10


def as_csv(rows, labels):
    buffer = io.BytesIO()
    pl.DataFrame(rows).with_columns(label=labels).write_csv(buffer)
    return buffer.getvalue()


def refit(rows, labels):
    return make_pipeline(StandardScaler(), KNeighborsClassifier(10, algorithm="kd_tree")).fit(rows, labels)


def singles(count=1000):
    return [as_json(row[None]) for row in table(count, seed=5)[0]]


def curl(server, path, file, media_type):
    """Uploads from another process, as a user does. Gives the status."""
    headers = ["-H", f"Authorization: Bearer {load.KEY}", "-H", f"Content-Type: {media_type}"]
    command = ["curl", "-sS", "-o", "/dev/null", "-w", "%{http_code}", "-T", file, *headers, server.url + path]
    status = int(subprocess.run(command, capture_output=True, check=True).stdout)
    assert status in (200, 201), status


def upload():
    ours, theirs, peaks = [], [], []
    for _ in range(3):
        with load.service() as server, load.peak_memory(server.process.pid) as peak:
            file = server.folder / "table.csv"
            size, start = file.write_bytes(as_csv(*table(1_000_000))), time.perf_counter()
            curl(server, "/models/m?label_column=label&k=10", file, "text/csv")
            load.send(server, "POST", "/models/m/predict", singles(1)[0])
            ours.append(time.perf_counter() - start)
            peaks.append(peak())
            time.sleep(1)
            start = time.perf_counter()
            cells = pd.read_csv(file)
            refit(cells.iloc[:, :16].to_numpy(), cells["label"]).predict(table(1)[0])
            theirs.append(time.perf_counter() - start)
    yield "1M x 16 CSV to first prediction, s; pandas and scikit-learn", np.median(ours), np.median(theirs)
    yield "its peak memory above idle, MB; the file", max(peaks) / 1e6, size / 1e6


def by_name():
    frame = pl.read_csv(STATIC / "penguins.csv", null_values="NA").drop_nulls()
    numeric = frame.with_columns(pl.col("island", "sex").rank("dense"))
    with load.service() as server:
        times = []
        for name, each, rows in (
            ("named", frame, frame.drop("species").to_dicts()),
            ("numeric", numeric, numeric.drop("species").rows()),
        ):
            load.send(server, "PUT", f"/models/{name}", each.write_csv(), "text/csv", label_column="species")
            times.append(
                1e6 / load.wrk(f"{server.url}/models/{name}/predict", [as_json([row]) for row in rows]).per_second
            )
    yield "a penguin by name, µs; as numbers", *times


def writes():
    rows, labels = table(1_000_000)
    with load.service() as server:
        load.fit(server, "m", rows, labels, k=10)
        url = f"{server.url}/models/m/predict"
        before = load.wrk(url, singles())
        bodies = [as_json(row[None], labels=[int(label)]) for row, label in zip(*table(10_000, seed=9), strict=True)]
        times = [report.timed(load.send, server, "POST", "/models/m/rows", body)[0] for body in bodies]
        after = load.wrk(url, singles())
    yield (
        "adding a row to 1M x 16, median ms; a scikit-learn refit",
        1000 * np.median(times),
        1000 * report.timed(refit, rows, labels)[0],
    )
    yield "a prediction after 10,000 such writes, µs; before", 1e6 / after.per_second, 1e6 / before.per_second


def small_requests(server, model, future):
    """The seconds that `/health` and single predictions take until the future is done."""
    times, body = [], singles(1)[0]
    while not future.done():
        times.append(report.timed(load.send, server, "GET", "/health")[0])
        times.append(report.timed(load.send, server, "POST", f"/models/{model}/predict", body)[0])
        time.sleep(0.005)
    future.result()
    return times


def waits(times):
    return 1000 * np.quantile(times, 0.99), 1000 * max(times)


def fairness():
    rows, labels = table(1_330_000)
    uploads = {
        "CSV": (as_csv(rows, labels), "text/csv", "?label_column=label"),
        "JSON": (as_json(rows[:660_000], labels=labels[:660_000]), "application/json", ""),
    }
    with load.service() as server, ThreadPoolExecutor(1) as uploader:
        load.fit(server, "small", *table(5000))
        for form, (content, media_type, query) in uploads.items():
            (server.folder / form).write_bytes(content)
            upload = partial(uploader.submit, curl, server, f"/models/large{query}", server.folder / form, media_type)
            times = [seconds for _ in range(3) for seconds in small_requests(server, "small", upload())]
            yield (
                f"small requests while {len(content) // 10**6} MB of {form} is fitted, p99 ms; the longest",
                *waits(times),
            )


def refusals():
    bodies = {
        "a gzip bomb of 4 GB": (gzip.compress(b" " * 10**8) * 40, {"Content-Encoding": "gzip"}),
        "a million bad cells": (as_json([["1", 2], [3, "x"]] * 500_000, labels=[0] * 10**6), {}),
        "a million brackets deep": (b'{"rows":' + b"[" * 10**6, {}),
    }
    with load.service("--max-memory", "512MB") as server:
        for name, (content, headers) in bodies.items():
            seconds, response = report.timed(
                lambda c=content, h=headers: server.client.post("/models", content=c, headers=h)
            )
            assert response.status_code in (413, 422, 507), response.status_code
            yield f"refusing {name} under a 512 MB cap, s", seconds, None


def workers():
    """The two servers take turns, and each gets its best."""
    gaussian = workloads.load("gaussian")
    bodies = [as_json(row[None]) for row in gaussian.queries]
    with load.service("--workers", 2) as two, load.service() as one:
        for server in (two, one):
            load.fit(server, "m", gaussian.points, np.arange(len(gaussian.points)) % 10, k=10, p=3)
        rates = [
            [load.wrk(f"{server.url}/models/m/predict", bodies, 2, 32)[0] for server in (two, one)] for _ in range(4)
        ]
    yield "two workers on a search-bound model, requests/s; one", *np.max(rates, axis=0)


def many_models():
    figures = []
    with load.service() as server:
        for count in (1, 1000):
            for number in range(count):
                load.fit(server, f"m{number}", *table(150))
            time.sleep(3)  # new models are looked over once, in the background
            microseconds = 1e6 / load.wrk(f"{server.url}/models/m0/predict", singles()).per_second
            server.stop()
            figures.append((microseconds, report.timed(server.start)[0]))
    yield "a prediction among 1,000 models, µs; with one", figures[1][0], figures[0][0]
    yield "start with 1,000 models, s; with one", figures[1][1], figures[0][1]


def tuning():
    with load.service() as server, ThreadPoolExecutor(1) as caller:
        load.fit(server, "m", *table(50_000))
        tuned = caller.submit(load.send, server, "POST", "/models/m/tune", b'{"time_budget_s": 10}')
        yield "small requests during `tune`, p99 ms; the longest", *waits(small_requests(server, "m", tuned))


def page():
    with load.service(key=None) as server, sync_playwright() as playwright:
        load.fit(server, "m", *table(1_000_000))
        tab = playwright.chromium.launch(executable_path=require("chromium"), args=OFFLINE).new_page()
        yield (
            "the page opens a 1M x 16 model, s",
            report.timed(lambda: (tab.goto(f"{server.url}/#/models/m"), settle(tab)))[0],
            None,
        )


def largest():
    with load.service() as server:
        images, classes = (
            workloads.fashion_file("train-images-idx3", 16).reshape(-1, 784),
            workloads.fashion_file("train-labels-idx1", 8),
        )
        for name, (rows, labels) in {
            "Fashion-MNIST": (images, classes),
            "5M x 16": table(5_000_000),
            "1M x 3": (table(10**6)[0][:, :3], table(10**6)[1]),
        }.items():
            (server.folder / "table.csv").write_bytes(as_csv(rows, labels))
            curl(server, "/models/m?label_column=label", server.folder / "table.csv", "text/csv")
            described = orjson.loads(load.send(server, "GET", "/models/m").content)
            yield (
                f"{name} from CSV, the model's MB; its rows as float64",
                described["memory_bytes"] / 1e6,
                rows.size * 8 / 1e6,
            )


PARTS = {
    part.__name__: part
    for part in (upload, by_name, writes, fairness, tuning, page, refusals, workers, many_models, largest)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().names or PARTS
    report.header("what; and beside it", "ours", "beside it", "ours / that")
    for name in names:
        for title, ours, other in PARTS[name]():
            report.row(title, float(ours), *(("-", "-") if other is None else (float(other), float(ours / other))))


if __name__ == "__main__":
    main()
