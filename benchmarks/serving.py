"""Predictions over HTTP, beside a tuned FastAPI + scikit-learn wrapper and MLServer.

    python -m benchmarks.serving [--quick]

Needs wrk and uv. MLServer gets an environment of its own under .tools/, and --quick leaves it out.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import orjson
from knn_service.search import Index

from benchmarks import load, report, workloads
from tests.reference import scan
from tests.servers import free_port

K = 10
BATCHES = (1000, 100_000)
MLSERVER = Path(".tools/mlserver/bin").absolute()
SAVE_PIPELINE = """
import sys, joblib, numpy as np
from sklearn import neighbors, pipeline, preprocessing
table = np.load(sys.argv[1])
steps = preprocessing.StandardScaler(), neighbors.KNeighborsClassifier(10)
joblib.dump(pipeline.make_pipeline(*steps).fit(table["rows"], table["labels"]), sys.argv[2])
"""


def as_json(rows, **fields):
    return orjson.dumps({"rows": rows, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)


def as_tensor(rows):
    tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel()}
    return orjson.dumps({"inputs": [tensor]}, option=orjson.OPT_SERIALIZE_NUMPY)


def named(rows, categorical):
    numeric = rows.shape[1] - categorical
    return [
        {f"x{axis}": cell if axis < numeric else f"c{int(cell)}" for axis, cell in enumerate(row)}
        for row in rows.tolist()
    ]


class Tables:
    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.folder, self.workloads = folder, {name: workloads.load(name) for name in ("letter", "fashion", "mixed")}
        self.labels = {name: random.integers(0, 10, len(each.points)) for name, each in self.workloads.items()}
        for name, each in self.workloads.items():
            np.savez(folder / name, rows=each.points, labels=self.labels[name], categorical=each.categorical)
        letter = self.workloads["letter"].queries
        self.batches = {
            size: (random.choice(letter, size) + random.normal(0, 0.1, (size, 16))).round(4) for size in BATCHES
        }

    def singles(self, name, encode=as_json):
        each = self.workloads[name]
        if each.categorical:
            return [encode([row]) for row in named(each.queries, each.categorical)]
        return [encode(row[None].astype(int) if name == "fashion" else row[None]) for row in each.queries]


def batch_ms(url, body, media_type="application/json"):
    """The median of several requests, one at a time."""
    headers = {"Content-Type": media_type, "Authorization": f"Bearer {load.KEY}"}
    with httpx.Client(headers=headers, timeout=120, trust_env=False) as client:
        times = [
            report.timed(lambda: client.post(url, content=body).raise_for_status())[0]
            for _ in range(21 if len(body) < 1e6 else 3)
        ]
    return 1000 * float(np.median(times))


def ours(tables):
    with load.service() as server:
        for name, each in tables.workloads.items():
            if each.categorical:
                body = as_json(named(each.points, each.categorical), labels=tables.labels[name], k=K)
                load.send(server, "PUT", f"/models/{name}", body)
            else:
                load.fit(server, name, each.points, tables.labels[name], k=K)
        check(server, tables)
        url = server.url + "/models/{}/predict"
        results = {name: load.wrk(url.format(name), tables.singles(name)) for name in tables.workloads}
        results["explained"] = load.wrk(
            url.format("letter"), tables.singles("letter", lambda rows: as_json(rows, explain=True))
        )
        for size, rows in tables.batches.items():
            results[size, "JSON"] = batch_ms(url.format("letter"), as_json(rows))
            results[size, "npy"] = batch_ms(url.format("letter"), load.saved(rows), "application/x-npy")
    return results


def check(server, tables):
    rows = tables.batches[BATCHES[0]][:20]
    scales = [feature["scale"] for feature in load.send(server, "GET", "/models/letter").json()["features"]]
    found = load.send(server, "POST", "/models/letter/neighbors", as_json(rows)).json()
    assert found["ids"] == scan(tables.workloads["letter"].points, rows, K, factors=1 / np.array(scales))[1].tolist()


def wrapper(tables):
    """One OpenMP thread is quicker for a small model's single rows, and all cores for the rest; it gets the better."""
    port, runs = free_port(), []
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "uvicorn", "benchmarks.wrapper:app", "--port", str(port), "--no-access-log"]
    for threads in ({"OMP_NUM_THREADS": "1"}, {}):
        with load.peer(command, f"{url}/openapi.json", MODELS=str(tables.folder), **threads):
            runs.append(
                {name: load.wrk(f"{url}/models/{name}/predict", tables.singles(name), 2) for name in tables.workloads}
            )
            runs[-1]["explained"] = load.wrk(f"{url}/explain/letter", tables.singles("letter"), 2)
            for size, rows in tables.batches.items() if not threads else ():
                runs[-1][size, "JSON"] = batch_ms(f"{url}/models/letter/predict", as_json(rows))
                runs[-1][size, "npy"] = batch_ms(f"{url}/npy/letter", load.saved(rows), "application/x-npy")
    return runs[1] | {name: max(run[name] for run in runs) for name in (*tables.workloads, "explained")}


def mlserver(tables):
    if not (MLSERVER / "mlserver").exists():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, MLSERVER.parent], check=True)
        subprocess.run(
            ["uv", "pip", "install", "-q", "-p", MLSERVER.parent, "mlserver==1.7.1", "mlserver-sklearn"], check=True
        )
    root, port = tables.folder / "mlserver", free_port()
    for name in ("letter", "fashion"):
        (root / name).mkdir(parents=True)
        subprocess.run(
            [MLSERVER / "python", "-c", SAVE_PIPELINE, tables.folder / f"{name}.npz", root / name / "model.joblib"],
            check=True,
        )
        settings = {
            "name": name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"uri": "./model.joblib"},
        }
        (root / name / "model-settings.json").write_bytes(orjson.dumps(settings))
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "parallel_workers": 0, "debug": False}
    folders = {
        "metrics_endpoint": None,
        "metrics_dir": str(root / "metrics"),
        "environments_dir": str(root / "environments"),
    }
    (root / "settings.json").write_bytes(orjson.dumps(settings | folders))
    url, command = f"http://127.0.0.1:{port}/v2/models", [MLSERVER / "mlserver", "start", root]
    with load.peer(command, f"{url}/letter/ready", OMP_NUM_THREADS="1"):
        results = {"letter": load.wrk(f"{url}/letter/infer", tables.singles("letter", as_tensor), 2)}
    with load.peer(command, f"{url}/fashion/ready"):
        results["fashion"] = load.wrk(f"{url}/fashion/infer", tables.singles("fashion", as_tensor), 2)
        return results | {
            (size, "JSON"): batch_ms(f"{url}/letter/infer", as_tensor(rows)) for size, rows in tables.batches.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as folder:
        tables = Tables(Path(folder))
        own, peers = ours(tables), [wrapper(tables), {} if quick else mlserver(tables)]
    report.header("single rows", "requests/s", "p99, ms", "wrapper", "MLServer", "ratio")
    titles = {
        "letter": "16,000 x 16",
        "explained": "the same with explanations",
        "mixed": "named mixed rows, 100,000 x 12",
        "fashion": "Fashion-MNIST",
    }
    for name, title in titles.items():
        rates = [each.get(name, [None])[0] for each in peers]
        report.row(title, *own[name], *(rate or "-" for rate in rates), own[name].per_second / max(filter(None, rates)))
    report.header("batches on 16,000 x 16", "ms", "wrapper", "MLServer", "ratio", "times the bare search")
    index = Index(tables.workloads["letter"].points)
    for size, rows in tables.batches.items():
        bare = 1000 * float(np.median([report.timed(index.query, rows, K)[0] for _ in range(7)]))
        for form in ("JSON", "npy"):
            times, mine = [each.get((size, form)) for each in peers], own[size, form]
            report.row(
                f"{size:,} rows as {form}",
                mine,
                *(each or "-" for each in times),
                min(filter(None, times)) / mine,
                mine / bare,
            )


if __name__ == "__main__":
    main()
