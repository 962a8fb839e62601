"""Training rows a page at a time, while writes go on.

A walk through the pages keeps the order that the rows had when it began. So a row that is replaced meanwhile, and has
thereby arrived anew, is still shown once, where it stood.
"""

from typing import NamedTuple

import numpy as np
import orjson

from knn_service.cursors import cursor_of, place_of
from knn_service.model.block import Block
from knn_service.model.model import Model

BEFORE_ALL = -(2**62)


class _Cursor(NamedTuple):
    shown: int  # the arrival of the last row that was shown
    began: int  # the arrival that was next when the walk began


def page(
    model: Model, cursor: str | None, limit: int, among: np.ndarray | None = None
) -> tuple[np.ndarray, str | None]:
    """The row numbers of a page, of all rows or of those `among`, and the cursor of the next."""
    rows = model.rows
    shown, began = place_of(cursor, _read) if cursor else _Cursor(BEFORE_ALL, model.state.next_arrival)
    if among is None:
        start = rows.count_before(shown + 1)
        first_new = max(start, rows.count_before(began))
        among = rows.at(np.r_[start : min(start + limit + 1, first_new), first_new : rows.count])
    arrivals = rows.arrivals(among)
    before = arrivals - rows.gather(Block.moves_of, among)
    keys = np.where((arrivals >= began) & (before < began), before, arrivals)
    ahead = np.flatnonzero(keys > shown)
    if len(ahead) <= limit:
        return among[ahead[keys[ahead].argsort()]], None
    chosen = ahead[keys[ahead].argpartition(limit)[:limit]]
    chosen = chosen[keys[chosen].argsort()]
    return among[chosen], cursor_of(orjson.dumps([int(keys[chosen[-1]]), began]))


def _read(data: bytes) -> _Cursor | None:
    found = _Cursor(*orjson.loads(data))
    return found if all(type(number) is int and abs(number) < 2**62 for number in found) else None
