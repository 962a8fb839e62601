"""Changes to a model's rows: cut into chunks, read back, and combined."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from knn_service import work
from knn_service.model import Change, Model
from knn_service.tables import Schema, Table, concatenate, from_parquet, to_parquet

CHUNK_BYTES = 4 << 20  # how much another model's write may have to wait for
WORTH_A_BLOCK = 1 << 20  # bytes
INDEXING_BYTES = 32  # a row


class Piece(NamedTuple):
    """A chunk that is encoded only when its turn comes."""

    removes: bool
    n_rows: int
    encode: Callable[[], bytes]


def pieces_of(change: Change) -> list[Piece]:
    """Removals come first."""
    pieces = []
    ids = change.removed
    if ids is not None:
        cuts = _cuts(len(ids), 8, ids.str.len_bytes().to_numpy() if ids.dtype == pl.String else None)
        pieces += [Piece(True, len(ids[rows]), partial(_encode_ids, ids[rows])) for rows in cuts]
    table = change.added
    if table is not None:
        cuts = _cuts(len(table), _fixed_bytes(table), table.text_bytes())
        parts = [table] if len(cuts) == 1 else map(table.take, cuts)
        pieces += [Piece(False, len(part), partial(to_parquet, part)) for part in parts]
    return pieces


def pieces_of_model(model: Model) -> list[Piece]:
    """All of a model's rows, without a second copy of them in memory."""

    def encode(run: slice) -> bytes:
        with work.temporarily():
            return to_parquet(model.rows.table_of(run))

    return [Piece(False, run.stop - run.start, partial(encode, run)) for run in model.rows.runs(CHUNK_BYTES)]


def _fixed_bytes(table: Table) -> int:
    """Of one row, without its texts."""
    return table.numbers[:1].nbytes + 8 * (2 + len(table.categories) + len(table.metadata))


def _cuts(n_rows: int, row_bytes: int, text_bytes: np.ndarray | None) -> list[slice]:
    """Runs of about CHUNK_BYTES each, however unevenly long the texts are."""
    if text_bytes is None or n_rows == 1:
        return work.slices(n_rows, max(1, CHUNK_BYTES // row_bytes))
    ends = (text_bytes + row_bytes).cumsum(dtype=np.int64)
    starts = np.flatnonzero(np.diff(ends // CHUNK_BYTES, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], n_rows]))


def _encode_ids(ids: pl.Series) -> bytes:
    written = io.BytesIO()
    ids.to_frame("id").write_parquet(written, compression="uncompressed", statistics=False)
    return written.getvalue()


def decode(removes: bool, data: bytes, schema: Schema) -> Change:
    if removes:
        return Change(removed=pl.read_parquet(io.BytesIO(data)).to_series())
    return Change(added=from_parquet(data, schema))


def combine(changes: Sequence[Change], *, distinct: bool = False) -> Change:
    """One change with the effect of these, each of which either adds or removes. `distinct` says no id repeats.

    Only the last mention of an id counts. So the result may also be applied to rows that have had some of the changes
    already, which lets a replica catch up from any version that a folded segment spans.
    """
    if not distinct and len(changes) > 1:
        changes = _last_mentions(changes)
    added = [change.added for change in changes if change.added is not None]
    removed = [change.removed for change in changes if change.removed is not None]
    return Change(concatenate(added) if added else None, pl.concat(removed) if removed else None)


def batches(changes: Iterable[Change], most_bytes: float, *, distinct: bool = False) -> Iterator[Change]:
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
            yield _drained(run, distinct)
            size = 0
            widths = set()
        run.append(change)
        size += own_size
        widths |= own_widths
    yield _drained(run, distinct)


def _size_of(table: Table) -> int:
    text_bytes = table.text_bytes()
    return len(table) * (_fixed_bytes(table) + INDEXING_BYTES) + (0 if text_bytes is None else int(text_bytes.sum()))


def _drained(run: list[Change], distinct: bool) -> Change:
    combined = combine(run, distinct=distinct)
    run.clear()
    return combined


def _last_mentions(changes: Sequence[Change]) -> list[Change]:
    ids = [_ids_in(change) for change in changes]
    last = pl.concat(ids, rechunk=True).is_last_distinct().to_numpy()
    masks = np.split(last, np.cumsum([len(each) for each in ids[:-1]]))
    return [_only(change, mask) for change, mask in zip(changes, masks, strict=True) if mask.any()]


def _ids_in(change: Change) -> pl.Series:
    ids = change.added.ids if isinstance(change.added, Table) else change.removed
    assert ids is not None
    return ids


def _only(change: Change, mask: np.ndarray) -> Change:
    if mask.all():
        return change
    rows = np.flatnonzero(mask)
    return Change(removed=_ids_in(change)[rows]) if change.added is None else Change(added=change.added.take(rows))
