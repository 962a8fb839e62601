"""Changes to a model's rows: cut into chunks, read back, and combined."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from knn_service import work
from knn_service.model import Change, Model
from knn_service.tables import Schema, Table, concatenate, from_parquet, to_parquet

CHUNK_BYTES = 4 << 20  # how much another model's write may have to wait for
TEXT_OVERHEAD = 4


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
        pieces += [Piece(True, len(ids[rows]), partial(_encode_ids, ids[rows])) for rows in _cuts(len(ids), 0, [ids])]
    table = change.added
    if table is not None:
        columns = [*table.categories, *table.metadata, table.labels, table.ids]
        cuts = _cuts(len(table), table.numbers[:1].nbytes, [column for column in columns if column is not None])
        parts = [table] if len(cuts) == 1 else map(table.take, cuts)
        pieces += [Piece(False, len(part), partial(to_parquet, part)) for part in parts]
    return pieces


def pieces_of_model(model: Model) -> list[Piece]:
    """All of a model's rows, without a second copy of them in memory."""

    def encode(places: slice) -> bytes:
        return to_parquet(model.rows.table(model.rows.at(np.arange(places.start, places.stop))))

    cuts = work.slices(model.n_rows, max(1, CHUNK_BYTES * model.n_rows // model.nbytes))
    return [Piece(False, places.stop - places.start, partial(encode, places)) for places in cuts]


def _cuts(n_rows: int, row_bytes: int, columns: list[pl.Series]) -> list[slice]:
    """Runs of about CHUNK_BYTES each, however unevenly long the texts are."""
    texts = [column for column in columns if column.dtype == pl.String]
    row_bytes += 8 * (len(columns) - len(texts)) + TEXT_OVERHEAD * len(texts)
    if not texts or n_rows == 1:
        return work.slices(n_rows, max(1, CHUNK_BYTES // row_bytes))
    sizes = np.full(n_rows, row_bytes)
    for column in texts:
        sizes += column.str.len_bytes().fill_null(0).to_numpy()
    starts = np.flatnonzero(np.diff(sizes.cumsum() // CHUNK_BYTES, prepend=-1)).tolist()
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
