"""Exact nearest neighbors: arrays in, nearest rows out.

One method serves every shape: discard rows by a cheap bound that can never exceed their true distance, then
measure the few that remain in float64.

1. Identical rows are stored once (`duplicates`), in the narrowest type that loses nothing.
2. Each gets a float32 sketch that never overstates a distance (`sketch`, `rotation`).
3. A k-d tree over the sketches (`splits`, `tree`) lets a query skip whole leaves (`walk`).
4. A leaf holds its sketches as bytes, scored with integer vector instructions (`scoring`, `bounds`, `bytewise`).
5. The survivors (`leaves`), less those that further components rule out (`residuals`), are measured (`exact`)
   and kept by distance and row (`nearest`).

For a lone query on wide rows, a pass over four-bit codes (`coarse`) takes the place of steps 3 and 4.

Only step 5 decides an answer, so answers do not depend on the CPU, the batch or the number of threads.
"""

from knn_service.search.index import Index
from knn_service.search.nearest import Selection, merge

__all__ = ["Index", "Selection", "merge"]
