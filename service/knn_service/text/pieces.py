"""Many texts, in pieces that are each small enough to encode at once."""

from collections.abc import Sequence

import numpy as np

from knn_service.text.terms import MAX_CHARACTERS

PIECE_CHARACTERS = 1 << 17
TEXT_OVERHEAD = 128  # characters that take as much memory as a text's vector
PIECE_BYTES = 100 * PIECE_CHARACTERS  # while one is encoded


def pieces_of(*columns: Sequence[str | None]) -> list[slice]:
    sizes = [[TEXT_OVERHEAD + min(len(text or ""), MAX_CHARACTERS) for text in texts] for texts in columns]
    ends = np.sum(sizes, axis=0, dtype=np.int64).cumsum()
    starts = np.flatnonzero(np.diff(ends // PIECE_CHARACTERS, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(ends)]))
