"""Filters and edits on 1M x 16: `python -m benchmarks.filters FOLDER`.

FOLDER holds PostgreSQL with pgvector: `micromamba create -p FOLDER -c conda-forge postgresql pgvector`.
"""

import argparse
import http.client
import io
import logging
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import psycopg
from knn_service import KNN
from knn_service.predict import Predictor, SearchOptions
from knn_service.tables import JsonRows

from benchmarks import load, report
from benchmarks.load import load_kernels
from benchmarks.operations import table
from tests.databases import PostgresServer

N_ROWS = 1_000_000
K = 10
SHARES = (0.001, 0.1, 0.9)
TENANTS = 1000
ROWS, LABELS = table(N_ROWS)
QUERIES = table(1000, seed=5)[0]
TIMES = np.random.default_rng(3).random(N_ROWS)
FRAME = pl.DataFrame(ROWS).with_columns(
    label=LABELS, time=TIMES, tenant=np.char.add("t", np.random.default_rng(4).integers(0, TENANTS, N_ROWS).astype(str))
)
FIELDS = {"label_column": "label", "metadata": ["time", "tenant"], "k": K, "scaler": "none"}


def median(ask, cases):
    """Microseconds, after a first call that may sort a column."""
    ask(*cases[-1])
    return 1e6 * float(np.median([report.timed(ask, *case)[0] for case in cases[:-1]]))


def ranges(share, count):
    lows = np.random.default_rng(count).random(count) * (1 - share)
    return [(query, low, low + share) for query, low in zip(QUERIES, lows.tolist(), strict=False)]


def in_process(model):
    def ask(query, where):
        predictor = Predictor(model, SearchOptions(where=where))
        return predictor.predict(predictor.read(JsonRows([query.tolist()]))).columns()["ids"].to_list()[0]

    return ask


def numpy_scans():
    """Of the matching rows, and of all rows by one product. The quicker counts."""
    squares = np.einsum("ij,ij->i", ROWS, ROWS)

    def of_matching(query, low, high):
        rows = np.flatnonzero((low <= TIMES) & (high > TIMES))
        return rows[(squares[rows] - 2 * ROWS.take(rows, axis=0) @ query).argpartition(K)[:K]]

    def of_all(query, low, high):
        rows = np.flatnonzero((low <= TIMES) & (high > TIMES))
        return rows[(squares - ROWS @ (2 * query))[rows].argpartition(K)[:K]]

    return of_matching, of_all


@contextmanager
def pgvector(programs):
    """With a B-tree on the time, the table in memory, and no approximate index."""
    with tempfile.TemporaryDirectory() as folder:
        server = PostgresServer(Path(folder), programs)
        server.start()
        server.execute("ALTER SYSTEM SET shared_buffers = '1GB'")
        server.stop()
        server.start()
        try:
            with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
                connection.execute("CREATE EXTENSION vector; CREATE TABLE t (id int, time float8, v vector(16))")
                cells = pl.concat_str(pl.nth(range(16)), separator=",")
                lines = FRAME.select(pl.int_range(pl.len()), "time", v=pl.format("[{}]", cells))
                with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv)") as copy:
                    copy.write(lines.write_csv(include_header=False))
                connection.execute("CREATE INDEX ON t (time); SET jit = off; SET random_page_cost = 1.1")
                connection.execute("VACUUM ANALYZE t")
                statement = f"SELECT id FROM t WHERE time >= %s AND time < %s ORDER BY v <-> %s::vector LIMIT {K}"
                yield lambda query, low, high: connection.execute(
                    statement, (low, high, str(query.tolist()))
                ).fetchall()
        finally:
            server.stop()


@contextmanager
def over_http():
    """Gives a function that sends one JSON body to a route of the model."""
    with load.service() as server:
        FRAME.write_parquet(file := io.BytesIO())
        load.send(server, "PUT", "/models/m", file.getvalue(), "application/vnd.apache.parquet", **FIELDS)
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

        def send(method, route, **body):
            connection.request(
                method, f"/models/m/{route}", orjson.dumps(body), {"Authorization": f"Bearer {load.KEY}"}
            )
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 200, answer

        yield send


def by_range(ask):
    return lambda query, low, high: ask(query, {"time": {"gte": low, "lt": high}})


def tenants(ask):
    in_turn = [(query, {"tenant": f"t{number}"}) for number, query in enumerate(QUERIES)]
    median(ask, in_turn)
    return median(ask, in_turn), median(ask, [(query, {"tenant": "t0"}) for query in QUERIES])


def writes(send):
    cases = [(query.tolist(), 1009 * number) for number, query in enumerate(QUERIES[:300])]
    return [
        median(lambda row, _: send("POST", "rows", rows=[row], labels=[1]), cases),
        median(lambda _, id_: send("PATCH", "rows", ids=[id_], label=1), cases),
        median(lambda row, id_: send("PATCH", "rows", ids=[id_ + 1], values={"column_0": row[0]}), cases),
        median(lambda _, id_: send("POST", "rows/delete", ids=[id_ + 2]), cases),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    programs = parser.parse_args().folder / "bin"
    logging.disable(logging.WARNING)
    load_kernels()
    ours = in_process(KNN(**FIELDS).fit(FRAME).model_)
    scans = numpy_scans()
    with pgvector(programs) as theirs:
        of_pgvector = [median(theirs, ranges(share, 21)) for share in SHARES]
    with over_http() as send:

        def remote(query, where):
            send("POST", "neighbors", rows=[query.tolist()], where=where)

        report.header(
            "rows in the range", "in process, µs", "NumPy", "times as fast", "over HTTP", "pgvector", "times as fast"
        )
        for share, peer in zip(SHARES, of_pgvector, strict=True):
            case = ranges(share, 1)[0]
            assert set(by_range(ours)(*case)) == set(scans[0](*case).tolist())
            here, there = (median(by_range(ask), ranges(share, 300)) for ask in (ours, remote))
            scan = min(median(each, ranges(share, 21)) for each in scans)
            report.row(f"{share:.1%}", here, scan, scan / here, there, peer, peer / there)
        report.header(f"{TENANTS:,} tenants", "in turn, µs", "one repeated", "ratio")
        for name, ask in (("in process", ours), ("over HTTP", remote)):
            in_turn, repeated = tenants(ask)
            report.row(name, in_turn, repeated, in_turn / repeated)
        report.header("add a row, µs", "edit its label", "edit a feature", "delete it")
        report.row(*writes(send))
        in_turn, repeated = tenants(remote)
        print(f"\nAfter those writes, tenants in turn take {in_turn:.0f} µs, and one repeated {repeated:.0f}.")


if __name__ == "__main__":
    main()
