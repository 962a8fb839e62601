"""A client that writes to one model at random, and remembers what the server must hold."""

import io
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

PARQUET = {"Content-Type": "application/vnd.apache.parquet"}


@dataclass(frozen=True, eq=False)
class Expected:
    """`rows` is None while there is no model."""

    version: int = 0
    rows: pl.DataFrame | None = None
    k: int = 3

    def matches(self, found):
        if self.rows is None or found.rows is None:
            return self.rows is found.rows
        return (self.version, self.k) == (found.version, found.k) and self.rows.equals(found.rows[self.rows.columns])


def parquet(frame):
    written = io.BytesIO()
    frame.write_parquet(written, compression="uncompressed")
    return written.getvalue()


class Writer:
    """`acknowledged` is what the last answered write left, and `in_flight` what an unanswered one would."""

    def __init__(self, client, model_id, n_rows, n_features, seed=0):
        self.client, self.path, self.random = client, f"/models/{model_id}", np.random.default_rng(seed)
        self.n_rows, self.n_features, self.next_id = n_rows, n_features, 0
        self.queries = self.random.normal(size=(3, n_features)).tolist()
        self.acknowledged, self.in_flight, self.answer = Expected(), None, None

    def write(self, choices):
        """One of the named writes, followed by a prediction."""
        rows = self.acknowledged.rows
        name = "fit" if rows is None or len(rows) < self.n_rows // 2 else self.random.choice(choices)
        getattr(self, name)()
        if self.acknowledged.rows is not None:
            self.answer = self.predict()

    def fit(self):
        rows = self._new_rows(self.n_rows)
        self._send("PUT", "?label_column=label", parquet(rows), rows=rows, k=3)

    def add_row(self):
        self._add(self._new_rows(1))

    def replace_rows(self):
        self._add(self._new_rows(self.n_rows // 20).with_columns(id=self._some_ids(self.n_rows // 20)))

    def delete_rows(self):
        """Enough of them that the stored rows are rewritten."""
        ids = self._some_ids(self.n_rows // 8)
        self._send("DELETE", "/rows?" + "&".join(f"id={each}" for each in ids), rows=self._without(ids))

    def change_k(self):
        k = int(self.random.integers(1, 9))
        self._send("PATCH", "", json={"k": k}, k=k)

    def delete(self):
        self._send("DELETE", "", rows=None)

    def predict(self):
        body = {"rows": self.queries, "explain": True, "min_version": self.acknowledged.version}
        return self.client.post(f"{self.path}/predict", json=body).raise_for_status().json()

    def check(self):
        """The server holds exactly the acknowledged writes, and all or none of the one that was in flight."""
        found = self._stored()
        if self.in_flight and self.in_flight.matches(found):
            self.acknowledged, self.answer = self.in_flight, None
        assert self.acknowledged.matches(found), f"{self.path}: expected {self.acknowledged}, found {found}"
        assert self.answer is None or self.predict() == self.answer
        self.in_flight = None

    def _stored(self):
        described = self.client.get(self.path, params={"min_version": max(1, self.acknowledged.version)})
        if described.status_code == 404:
            return Expected()
        version, k = (described.raise_for_status().json()[field] for field in ("version", "k"))
        exported = self.client.get(f"{self.path}/export", params={"min_version": version}).raise_for_status()
        return Expected(version, pl.read_parquet(exported.content), k)

    def _send(self, method, suffix, content=None, json=None, **effect):
        self.in_flight = replace(self.acknowledged, version=self.acknowledged.version + 1, **effect)
        headers = PARQUET if content else None
        self.client.request(method, self.path + suffix, content=content, json=json, headers=headers).raise_for_status()
        self.acknowledged, self.in_flight, self.answer = self.in_flight, None, None

    def _add(self, rows):
        self._send("POST", "/rows", parquet(rows), rows=pl.concat([self._without(rows["id"]), rows]))

    def _without(self, ids):
        return self.acknowledged.rows.filter(~pl.col("id").is_in(ids.to_list()))

    def _some_ids(self, count):
        return self.acknowledged.rows["id"].sample(count, seed=int(self.random.integers(2**31)))

    def _new_rows(self, count):
        ids, self.next_id = np.arange(count) + self.next_id, self.next_id + count
        names = [f"x{place}" for place in range(self.n_features)]
        numbers = pl.DataFrame(self.random.normal(size=(count, self.n_features)), names, orient="row")
        return numbers.with_columns(id=ids, label=pl.Series(self.random.choice(["ash", "oak"], count).tolist()))
