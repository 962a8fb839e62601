"""Deleted means gone: from SQLite's files, from PostgreSQL's tables, and from the fitted state."""

import base64
import re
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from knn_service.model import Choices
from knn_service.registry import Draft
from knn_service.storage import Compactor, Store, erase, schema
from knn_service.tables import JsonRows, Roles, infer_table

from tests.registry.support import add, delete, edit, opened, rows_of
from tests.servers import wait_until

OUTLIER = 987654.321


@pytest.fixture(autouse=True)
def _soon(monkeypatch):
    monkeypatch.setattr("knn_service.registry.sync.ERASURE_SECONDS", 0.1)
    monkeypatch.setattr("knn_service.storage.sqlite.LOG_SECONDS", 0.1)


def person(name, x=0.5):
    return {"x": x, "town": f"town-{name}", "mail": f"mail-{name}"}


def people(n_rows=300, **choices):
    """One of them has a name, an outlier and a label of its own."""
    rows = [person(row % 9, row % 17 / 3) for row in range(n_rows)] + [person("secret", OUTLIER)]
    source = JsonRows(rows, ["a", "b"] * (n_rows // 2) + ["label-secret"], [*map(str, range(n_rows)), "id-secret"])
    return lambda: Draft(infer_table(source, Roles(metadata=["mail"], categorical=["town"])), Choices(**choices))


def stored(url):
    """All the bytes of the files, or of the tables, with any arrays that the state packs."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        log_first = sorted(path.parent.glob(f"{path.name}*"), reverse=True)  # a checkpoint moves bytes the same way
        data = b"".join(each.read_bytes() for each in log_first)
    else:
        with closing(Store(url)) as store, store.database.reading() as connection:
            cells = [
                cell
                for table in schema.metadata.sorted_tables
                for row in connection.execute(sa.select(table))
                for cell in row
            ]
        data = b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    packed = re.findall(rb'"data":"((?:[\w+/]{4})+)', data)
    return data + b"".join(map(base64.b64decode, packed))


def has_secret(url):
    data = stored(url)
    return any(trace in data for trace in (b"secret", b"987654", struct.pack("<d", OUTLIER)))


@pytest.mark.parametrize("choices", [{}, {"scaler": "minmax"}, {"metric": "learned"}])
def test_a_deleted_row_leaves_no_trace(database_url, choices):
    with opened(database_url) as registry:
        registry.create("m", people(**choices))
        assert has_secret(database_url)
        written = delete(registry, "m", where={"mail": "mail-secret"})
        wait_until(lambda: not has_secret(database_url))
    with opened(database_url) as registry:
        assert rows_of(registry.get("m")) == rows_of(written)


def test_overwritten_values_leave_no_trace(database_url):
    with opened(database_url) as registry:
        registry.create("m", people())
        delete(registry, "m", ["id-secret"])
        add(registry, "m", [person("secret", OUTLIER)] * 2, ["a", "a"], ["edited", "replaced"])
        edit(registry, "m", ids=["edited"], values=person(1))
        written, _ = add(registry, "m", [person(2)], ["a"], ["replaced"])
        wait_until(lambda: not has_secret(database_url))
    with opened(database_url) as registry:
        assert rows_of(registry.get("m")) == rows_of(written)


def test_another_process_finishes_an_erasure_without_loading_the_model(database_url, monkeypatch):
    with monkeypatch.context() as slow:
        slow.setattr("knn_service.registry.sync.ERASURE_SECONDS", 1000)
        with opened(database_url) as registry:
            registry.create("m", people())
            delete(registry, "m", ["id-secret"])
    assert has_secret(database_url)
    with opened(database_url) as registry:
        wait_until(lambda: not has_secret(database_url))
        assert registry.peek("m") is None


def test_a_rewrite_from_an_earlier_version_brings_no_row_back_for_good(database_url):
    with opened(database_url) as registry, closing(Store(database_url)) as store:
        registry.create("m", people())
        earlier = delete(registry, "m", ["0"])
        delete(registry, "m", ["id-secret"])
        wait_until(lambda: erase(store.database, "m"))
        Compactor(store)._rewrite("m", earlier.version, earlier.model)
        wait_until(lambda: not has_secret(database_url))


def test_a_warning_no_longer_quotes_a_category_that_is_gone(database_url):
    source = JsonRows([["Secret"], ["secret"], *[["other"]] * 40], ["a"] * 42)
    with opened(database_url) as registry:
        registry.create("m", lambda: Draft(infer_table(source, Roles()), Choices()))
        assert b"Secret" in stored(database_url)
        delete(registry, "m", [0])
        wait_until(lambda: b"Secret" not in stored(database_url))


def test_no_page_of_sqlite_keeps_a_copy_after_many_small_writes(sqlite_url):
    chance = np.random.default_rng(0)
    with opened(sqlite_url) as registry:
        for name in "abc":
            registry.create(name, people(3000))
        live = []
        for step in range(400):
            live.append((str(chance.choice(list("abc"))), f"mark{step:03}"))
            add(
                registry,
                live[-1][0],
                [person(1) | {"mail": live[-1][1] * chance.integers(1, 200)}],
                ["a"],
                [live[-1][1]],
            )
            if step % 2:
                name, id_ = live.pop(chance.integers(len(live)))
                delete(registry, name, [id_])
        wait_until(lambda: set(re.findall(rb"mark\d{3}", stored(sqlite_url))) == {id_.encode() for _, id_ in live})
