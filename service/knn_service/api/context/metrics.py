"""Prometheus metrics of the server. Those for each model are in `drift`."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest, multiprocess
from prometheus_client.registry import Collector

from knn_service import machine
from knn_service.api.context.drift import Drift
from knn_service.api.context.pools import Lanes
from knn_service.predict import Tally
from knn_service.registry import Entry, Registry

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class Metrics:
    """With several workers, each writes its values to a file in one folder, and a scrape adds them up."""

    def __init__(self, registry: Registry, lanes: Lanes) -> None:
        self._registry = registry
        self._lanes = lanes
        self._folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._own = own = CollectorRegistry()
        self._histograms: dict[tuple[str, str, int], Histogram] = {}
        # Counting in a Counter takes a lock, so the event loop counts here, and `refresh` hands the sums over.
        self._new_requests: dict[tuple[str, str, int], int] = defaultdict(int)
        self._new_rows = 0
        self._drift = Drift(own)
        self._requests = Counter("knn_requests", "Requests answered.", ["method", "route", "status"], registry=own)
        self._seconds = Histogram(
            "knn_request_duration_seconds", "Time to answer.", ["method", "route"], registry=own, buckets=SECONDS
        )
        self._rows_predicted = Counter("knn_rows_predicted", "Rows whose neighbors were found.", registry=own)
        self._models = Gauge("knn_models", "Stored models.", registry=own, multiprocess_mode="livemostrecent")
        self._up = Gauge("knn_database_up", "0 while the database is away.", registry=own, multiprocess_mode="livemin")
        self._loaded = self._total("knn_models_loaded", "Models in memory, once for each worker that holds them.")
        self._memory = self._total("knn_memory_bytes", "Memory of the loaded models.")
        self._limit = self._total("knn_memory_limit_bytes", "The memory limit.")
        self._resident = self._total("knn_resident_memory_bytes", "Memory that the workers really hold.")
        self._waiting = self._total("knn_queue_depth", "Jobs that wait for a thread.", "lane")
        self._running = self._total("knn_jobs_running", "Jobs that have a thread.", "lane")

    def _total(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, registry=self._own, multiprocess_mode="livesum")

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        key = (method if method in METHODS else "other", route, status)
        if key not in self._histograms:
            self._histograms[key] = self._seconds.labels(*key[:2])
        self._histograms[key].observe(seconds)
        self._new_requests[key] += 1
        if self._folder:  # a scrape may reach another worker
            self._hand_over()

    def count_predictions(self, entry: Entry, tally: Tally) -> None:
        self._new_rows += tally.n_rows
        self._drift.count(entry, tally)

    def forget(self, model_id: str) -> None:
        """A deleted model's series. Those in the workers' files cannot be removed."""
        if not self._folder:
            self._drift.forget(model_id)

    def _hand_over(self) -> None:
        while self._new_requests:
            key, count = self._new_requests.popitem()
            self._requests.labels(*key).inc(count)
        self._rows_predicted.inc(self._new_rows)
        self._new_rows = 0

    def refresh(self) -> None:
        """Call this, like the counting, from the event loop only."""
        self._hand_over()
        self._drift.hand_over()
        status = self._registry.status()
        self._models.set(self._registry.count())
        self._up.set(status.database != "away")
        self._loaded.set(status.loaded)
        self._memory.set(status.memory_bytes)
        self._limit.set(status.memory_limit)
        self._resident.set(machine.resident_bytes())
        for lane in self._lanes:
            self._waiting.labels(lane.name).set(lane.waiting)
            self._running.labels(lane.name).set(lane.running)

    async def keep_fresh(self) -> None:
        """A scrape reaches one worker, so the others have to keep their gauges written."""
        while self._folder:
            self.refresh()
            await asyncio.sleep(0.5)

    def scrape(self, sees: Callable[[str], bool]) -> bytes:
        """Without the series of any model that the caller does not see."""
        self.refresh()
        if not self._folder:
            return generate_latest(_Seen(self._own, sees))
        for pid in {int(path.stem.rpartition("_")[2]) for path in Path(self._folder).glob("gauge_live*.db")}:
            if not psutil.pid_exists(pid):
                multiprocess.mark_process_dead(pid)
        return generate_latest(_Seen(multiprocess.MultiProcessCollector(None), sees))


class _Seen(Collector):
    def __init__(self, source: Collector, sees: Callable[[str], bool]) -> None:
        self._source = source
        self._sees = sees

    def collect(self) -> Iterator[Metric]:
        """A model's counters go without their times of creation, which would double the series."""
        for metric in self._source.collect():
            if metric.name.startswith("knn_model_"):
                samples = (each for each in metric.samples if not each.name.endswith("_created"))
                metric.samples = [each for each in samples if self._sees(each.labels["model"])]
            yield metric
