"""From what a store holds to a model in memory."""

import polars as pl

from service.model import Change, Model
from service.storage import Stored


def brought_up_to_date(known: Model | None, stored: Stored) -> Model:
    """`known` is the version that the store was asked about."""
    added, removed = stored.change.added, stored.change.removed
    if known is None or stored.whole:
        assert added is not None
        return Model.restore(stored.state, added)
    if added is not None and stored.state.fits != known.state.fits:
        # The new rows need not suit the old settings, so they are never indexed under them.
        found = known.rows.find(pl.concat([ids for ids in (removed, added.ids) if ids is not None]))
        return Model.restore(stored.state, known.rows.table_after(found[found >= 0], added))
    changes = [] if removed is None else [Change(removed=removed)]
    return known.replay(changes if added is None else [*changes, Change(added=added)], stored.state)
