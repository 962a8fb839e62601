"""Changes to a model's rows: cut into chunks, read back, and combined."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knn_service import work
from knn_service.model import Change, Model
from knn_service.tables import Schema, Table, concatenate, from_parquet, to_parquet

CHUNK_BYTES = 4 << 20  # how much another model's write may have to wait for
WORTH_A_BLOCK = 1 << 20  # bytes
INDEXING_BYTES = 32  # a row


class Piece(NamedTuple):
    """A chunk that is encoded only when its turn comes. Its rows' arrivals are from `first` to `last`."""

    removes: bool
    n_rows: int
    first: int
    last: int
    encode: Callable[[], bytes]


def pieces_of(change: Change) -> list[Piece]:
    """Removals come first."""
    removals = [change.removed[rows] for rows in _cuts(len(change.removed), 8, None)]
    pieces = [Piece(True, len(each), int(each.min()), int(each.max()), each.astype("<i8").tobytes) for each in removals]
    table = change.added
    if table is not None:
        cuts = _cuts(len(table), _fixed_bytes(table), table.text_bytes())
        pieces += map(piece_of, [table] if len(cuts) == 1 else map(table.take, cuts))
    return pieces


def piece_of(table: Table) -> Piece:
    assert table.arrivals is not None
    return Piece(False, len(table), int(table.arrivals.min()), int(table.arrivals.max()), partial(_encode, table))


def pieces_of_model(model: Model) -> list[Piece]:
    """All of a model's rows, without a second copy of them in memory."""
    rows = model.rows

    def encode(run: slice) -> bytes:
        with work.temporarily():
            return _encode(rows.table_of(run))

    runs = rows.runs(CHUNK_BYTES)
    ends = rows.arrivals(rows.at(np.array([[run.start, run.stop - 1] for run in runs]))).tolist()
    return [
        Piece(False, run.stop - run.start, first, last, partial(encode, run))
        for run, (first, last) in zip(runs, ends, strict=True)
    ]


def _fixed_bytes(table: Table) -> int:
    """Of one row, without its texts."""
    vector_bytes = 0 if table.vectors is None else table.vectors.shape[1]
    return table.numbers[:1].nbytes + vector_bytes + 8 * (2 + len(table.texts) + len(table.metadata))


def _cuts(n_rows: int, row_bytes: int, text_bytes: np.ndarray | None) -> list[slice]:
    """Runs of about CHUNK_BYTES each, however unevenly long the texts are."""
    if text_bytes is None or n_rows == 1:
        return work.slices(n_rows, max(1, CHUNK_BYTES // row_bytes))
    ends = (text_bytes + row_bytes).cumsum(dtype=np.int64)
    starts = np.flatnonzero(np.diff(ends // CHUNK_BYTES, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], n_rows]))


def _encode(table: Table) -> bytes:
    """Arrivals that count up from the chunk's first need no column."""
    assert table.arrivals is not None
    return to_parquet(replace(table, arrivals=None) if (np.diff(table.arrivals) == 1).all() else table)


def decode(removes: bool, first: int, data: bytes, schema: Schema) -> Change:
    if removes:
        return Change(removed=np.frombuffer(data, "<i8"))
    table = from_parquet(data, schema)
    return Change(replace(table, arrivals=first + np.arange(len(table))) if table.arrivals is None else table)


def combine(changes: Sequence[Change]) -> Change:
    """One change with the effect of these: all their removals, and the added rows that no later one removes.

    The result may also be applied to rows that have had some of the changes already, which lets a replica catch up
    from any version that a folded segment spans.
    """
    removals = [change.removed for change in changes]
    steps = np.repeat(np.arange(len(changes)), list(map(len, removals)))[::-1]
    removed, lasts = np.unique(np.concatenate([Change().removed, *removals])[::-1], return_index=True)
    added = []
    for step, change in enumerate(changes):
        table = change.added
        if table is not None and len(removed):
            assert table.arrivals is not None
            places = removed.searchsorted(table.arrivals).clip(max=len(removed) - 1)
            stays = (removed[places] != table.arrivals) | (steps[lasts[places]] <= step)
            table = table if stays.all() else table.take(np.flatnonzero(stays))
        if table is not None and len(table):
            added.append(table)
    return Change(concatenate(added) if added else None, removed)


def batches(changes: Iterable[Change], most_bytes: float) -> Iterator[Change]:
    """Changes combined up to a size. Numbers of different widths stay apart, so that one row does not widen all."""
    run: list[Change] = []
    size = 0
    widths: set[int] = set()
    for change in changes:
        table = change.added
        own_size = 0 if table is None else _size_of(table)
        own_widths = set() if table is None else {table.numbers.itemsize}
        limit = most_bytes if len(widths | own_widths) < 2 else WORTH_A_BLOCK
        if run and size + own_size > limit:
            yield _drained(run)
            size = 0
            widths = set()
        run.append(change)
        size += own_size
        widths |= own_widths
    yield _drained(run)


def _size_of(table: Table) -> int:
    text_bytes = table.text_bytes()
    return len(table) * (_fixed_bytes(table) + INDEXING_BYTES) + (0 if text_bytes is None else int(text_bytes.sum()))


def _drained(run: list[Change]) -> Change:
    combined = combine(run)
    run.clear()
    return combined
