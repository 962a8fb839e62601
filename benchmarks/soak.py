"""Many callers under a small memory limit, with restarts: `python -m benchmarks.soak [--seconds 90]`.

Large callers fit, grow, read and judge models at random, while two others predict with and write to a small model.
"""

import argparse
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil

from benchmarks import load, report

LIMIT = 200 * 10**6
LARGE_CALLERS = 6
MODELS = 8
ROUNDS = 3
WIDTH = 64
NPZ = {"Content-Type": "application/x-npz"}
SMALL = {"rows": [[row, row % 7] for row in range(1000)], "labels": [row % 2 for row in range(1000)]}
ROW = {"rows": [[0.1] * WIDTH]}


def table(n_rows: int) -> bytes:
    rows = np.random.default_rng().normal(size=(n_rows, WIDTH)).astype(np.float32)
    return load.saved(X=rows, y=(rows[:, 0] > 0).astype(int))


def queries(n_rows: int) -> bytes:
    return load.saved(np.random.default_rng().normal(size=(n_rows, WIDTH)).astype(np.float32))


# Each fits the limit by itself unless a model has grown large, so any 507 is shown with its model's size.
ACTIONS = {
    "fit": lambda client, path: client.put(path, content=table(random.choice([2000, 32_000])), headers=NPZ),
    "grow": lambda client, path: client.post(f"{path}/rows", content=table(8000), headers=NPZ),
    "refit": lambda client, path: client.patch(path, json={"p": random.choice([1, 2])}),
    "add a row": lambda client, path: client.post(f"{path}/rows", json=ROW | {"labels": [1]}),
    "change k": lambda client, path: client.patch(path, json={"k": random.randint(1, 9)}),
    "explain": lambda client, path: client.post(f"{path}/predict", json=ROW | {"explain": True}),
    "batch": lambda client, path: client.post(
        f"{path}/predict", content=queries(2000), headers={"Content-Type": "application/x-npy"}
    ),
    "export": lambda client, path: client.get(f"{path}/export"),
    "evaluate": lambda client, path: client.post(f"{path}/evaluate", json={}),
    "tune": lambda client, path: client.post(f"{path}/tune", json={"time_budget_s": 1}),
    "delete": lambda client, path: client.delete(path),
}
WEIGHTS = [4, 3, 1, 3, 1, 3, 2, 1, 1, 0.5, 0.5]
SMALL_ACTIONS = {
    "small prediction": lambda client: client.post("/models/small/predict", json={"rows": [[3, 3]]}),
    "small write": lambda client: client.post("/models/small/rows", json={"rows": [[3, 3]], "labels": [1]}),
}


def client_of(server) -> httpx.Client:
    return httpx.Client(base_url=server.url, headers=server.client.headers, timeout=300, trust_env=False)


def large_caller(server, until: float) -> Counter:
    statuses = Counter()
    with client_of(server) as client:
        while time.monotonic() < until:
            (name,) = random.choices(list(ACTIONS), WEIGHTS)
            path = f"/models/m{random.randrange(MODELS)}"
            answer = ACTIONS[name](client, path)
            status = answer.status_code
            if status == 507:
                print(f"{name}, on {client.get(path).json().get('memory_bytes')} bytes: {answer.json()['detail']}")
            statuses[name, status] += 1
            time.sleep(0.2 if status == 503 else 0)
    return statuses


def small_caller(server, until: float, name: str, times: list[float]) -> Counter:
    statuses = Counter()
    with client_of(server) as client:
        while time.monotonic() < until:
            seconds, answer = report.timed(lambda: SMALL_ACTIONS[name](client))
            statuses[name, answer.status_code] += 1
            times.append(seconds)
            time.sleep(0.02)
    return statuses


def one_round(server, seconds: float, times: dict[str, list[float]]) -> tuple[Counter, int]:
    """The statuses, and the peak of real memory above idle."""
    until = time.monotonic() + seconds
    with load.peak_memory(server.process.pid) as peak, ThreadPoolExecutor(LARGE_CALLERS + 2) as pool:
        callers = [pool.submit(large_caller, server, until) for _ in range(LARGE_CALLERS)]
        callers += [pool.submit(small_caller, server, until, name, times[name]) for name in SMALL_ACTIONS]
        return sum((each.result() for each in callers), Counter()), peak()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=90)
    seconds = parser.parse_args().seconds / ROUNDS
    times = {name: [] for name in SMALL_ACTIONS}
    statuses = Counter()
    peaks = []
    with load.service("--max-memory", LIMIT) as server:
        server.client.put("/models/small", json=SMALL).raise_for_status()
        for _ in range(ROUNDS):
            server.kill()
            process = psutil.Process(server.start().process.pid)
            idle = process.memory_info().rss
            found, peak = one_round(server, seconds, times)
            statuses += found
            peaks.append(peak)
        for number in range(MODELS):
            server.client.delete(f"/models/m{number}")
        time.sleep(3)
        left = process.memory_info().rss - idle
    report.header("request", "2xx", "404", "503", "507", "other", "p99, ms")
    for name in ACTIONS | SMALL_ACTIONS:
        own = Counter({status: count for (action, status), count in statuses.items() if action == name})
        counts = [sum(own.pop(status, 0) for status in kind) for kind in ((200, 201, 204), [404], [503], [507])]
        report.row(name, *counts, dict(own) or 0, round(1000 * np.quantile(times[name], 0.99)) if name in times else "")
    print(f"\nPeak above idle: {max(peaks) / LIMIT:.2f} times the limit. Left after deleting: {left / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
