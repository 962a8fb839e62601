"""Building an index, and asking it."""

import numpy as np

from knn_service import work
from knn_service.matrices import narrowed, row_pieces
from knn_service.search import selecting
from knn_service.search.bounds import bound_of
from knn_service.search.duplicates import find_duplicates
from knn_service.search.exact import COSINE, POWERS, Distance, Points, distance_of
from knn_service.search.nearest import CAPACITY, Selection, new_scratch, per_thread
from knn_service.search.rotation import best_sketcher
from knn_service.search.sketch import DistinctRows, plain_sketcher
from knn_service.search.splits import split
from knn_service.search.structs import aligned
from knn_service.search.tree import FANOUT, Tree, encode_leaves, leaf_rows, link_nodes
from knn_service.search.walk import search

CELLS_AT_ONCE = 1 << 19
SOLO_BYTES = 1 << 15  # of codes, that a query of a batch scans before it joins the others
SHARED_MICROSECONDS = 150  # less work than this is not worth waking another thread
PIECE_QUERIES = 250  # enough to share the fetching of leaves, and few enough to even out the threads
PIECE_MICROSECONDS = 400_000  # between chances to stop
# What a cell costs to measure, and the bytes that a microsecond scans: for p = 1, 2 or infinity, and for other powers.
CELL_MICROSECONDS = 0.001
POWER_CELL_MICROSECONDS = 0.02
SCANNED_BYTES = 40_000
POWER_SCANNED_BYTES = 10_000
ROW_OVERHEAD = 4  # cells that measuring a row costs beside its own
LISTED_CELLS = 200  # that are measured, each far from the last in memory, in the microsecond of a scan
SMALL_LIST = 64
_ANYWHERE = np.zeros(0)
_NO_ROWS = np.zeros(0, np.int64)


class Index:
    """Exact nearest neighbors among `points`, which is (rows, features) and finite.

    Each difference is multiplied by its entry in `factors`. The last `categorical` features are whole-number
    codes that are 1 apart whenever they differ. With `cosine`, angles are taken around `centers`.
    """

    def __init__(
        self,
        points: np.ndarray,
        p: float = 2.0,
        *,
        factors: np.ndarray | None = None,
        categorical: int = 0,
        cosine: bool = False,
        centers: np.ndarray | None = None,
    ) -> None:
        points = np.asarray(points)
        if points.ndim != 2 or not points.size or not float(p) >= 1:
            raise ValueError(f"an index needs a matrix with rows and p from 1 up, got {points.shape} and p={p}")
        points = narrowed(points)
        self._tree, self._positions = _build(
            points, distance_of(points, float(p), factors, categorical, cosine, centers)
        )
        self._points = self._tree.points.cells.view(points.dtype)
        self._everything = selecting.everything(len(self._points))
        self._dimensions = points.shape[1]
        self._widest = max(points.shape[1], self._tree.sketcher.plain_width) + 32
        self._search = search.unchecked
        self.nbytes = self._tree.nbytes + self._positions.nbytes + self._everything.nbytes
        takes_powers = self._tree.bound.kind == POWERS
        cell_microseconds = POWER_CELL_MICROSECONDS if takes_powers else CELL_MICROSECONDS
        self.worst_microseconds = len(self._points) * (self._dimensions + ROW_OVERHEAD) * cell_microseconds
        self._scan_microseconds = self._tree.codes.nbytes / (POWER_SCANNED_BYTES if takes_powers else SCANNED_BYTES)
        width = self._tree.sketcher.width
        if width <= 8:  # the tree leaves little to scan
            self._scan_microseconds = min(self._scan_microseconds, 2**width / 8)
        self._most_listed = max(
            SMALL_LIST, LISTED_CELLS * self._scan_microseconds / (ROW_OVERHEAD + self._dimensions / 4)
        )

    def query(
        self, queries: np.ndarray, k: int, *, among: Selection | None = None, within: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`(distances, rows)`, each (queries, k), ordered by distance and then by row.

        Only rows `among` a selection and `within` each query's given distance count. If there are fewer than k,
        the rest are row -1 at an infinite distance.
        """
        queries = np.ascontiguousarray(queries, np.float64)
        count = len(queries)
        if queries.shape != (count, self._dimensions) or k < 1:
            raise ValueError(
                f"expected queries of {self._dimensions} features and k from 1 up, got {queries.shape}, k={k}"
            )
        distances = np.empty((count, k))
        rows = np.empty((count, k), np.int64)
        within = _ANYWHERE if within is None else np.ascontiguousarray(within, np.float64).reshape(count)
        among = among or self._everything
        cost = 0 if count == 1 else self.cost(count, k)
        if cost < SHARED_MICROSECONDS:
            self._fill(among, queries, within, distances, rows)
        else:
            rounds = min(max(count // (PIECE_QUERIES * work.THREADS), 1), 16)
            pieces = work.THREADS * max(rounds, int(cost / PIECE_MICROSECONDS / work.THREADS))
            work.in_parallel(
                lambda some: self._fill(among, queries[some], within[some], distances[some], rows[some]),
                work.slices(count, -(-count // pieces)),
            )
        return distances, rows

    def _fill(
        self, among: Selection, queries: np.ndarray, within: np.ndarray, distances: np.ndarray, rows: np.ndarray
    ) -> None:
        needed = self._widest + rows.shape[1]
        scratch = per_thread.scratch if needed <= CAPACITY else new_scratch(needed)
        self._search(self._tree.address, among.address, scratch.address, queries, within, distances, rows)

    def cost(self, count: int, k: int) -> float:
        """Roughly the microseconds that so many queries take on one core when few leaves can be skipped."""
        return count * (0.3 + self._scan_microseconds + k * (0.05 + self._dimensions / 1000 + k / 4000))

    def select(self, rows: np.ndarray, *, invert: bool = False, without: np.ndarray = _NO_ROWS) -> Selection:
        """These distinct rows, or with `invert` all the others, for `query`. `without` is in ascending order."""
        rows = np.ascontiguousarray(rows, np.int32)
        if not invert and len(rows) <= self._most_listed:
            if len(without):
                rows = rows[without.take(without.searchsorted(rows), mode="clip") != rows]
            return selecting.listed(rows, self._positions)
        selection = selecting.masked(rows, invert, without.astype(np.int32), self._positions, self._everything)
        if self._tree.has_duplicates and (invert or len(without)):
            return selecting.with_duplicates_restored(selection, self._positions)
        return selection

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows' points, in the narrowest type that holds all of the index's."""
        return self._points.take(self._positions[rows], axis=0)

    def column(self, axis: int) -> np.ndarray:
        return self._points[:, axis][self._positions]


def _build(points: np.ndarray, metric: Distance) -> tuple[Tree, np.ndarray]:
    """The tree, and each row's position in it."""
    firsts, following = find_duplicates(points)
    source = DistinctRows(metric, points, np.flatnonzero(firsts == np.arange(len(points))).astype(np.int32))
    sketcher = best_sketcher(source, plain_sketcher(source))
    work.reserve(len(source.rows) * (5 * sketcher.width + 2 * sketcher.residual.width))
    bound = bound_of(metric, sketcher)
    sketches, residuals, residual_error, norms = source.sketch(sketcher)
    order, starts, depths = split(sketches, leaf_rows(sketcher.width))
    codes, grids, leaf_boxes = encode_leaves(sketches, order, starts, bound.kind)
    del sketches
    boxes, children = link_nodes(leaf_boxes, depths)
    rows = source.rows[order]
    positions = np.empty(len(points), np.int32)
    positions[rows] = np.arange(len(rows), dtype=np.int32)
    has_duplicates = len(rows) < len(points)
    tree = Tree(
        metric=metric,
        sketcher=sketcher,
        bound=bound,
        points=Points(
            cells=_gathered(points, rows).view(np.uint8), norms=norms[order if metric.kind == COSINE else []]
        ),
        rows=rows,
        following=following if has_duplicates else np.zeros(0, np.int32),
        has_duplicates=has_duplicates,
        leaves=len(leaf_boxes),
        starts=starts,
        grids=grids,
        codes=codes,
        residuals=_gathered(residuals, order) if residuals.size else residuals,
        residual_error=residual_error,
        root=len(children) - 1,
        boxes=boxes,
        children=children,
        solo_leaves=np.clip(SOLO_BYTES * len(leaf_boxes) // codes.nbytes, 1, FANOUT),
    )
    return tree, positions[firsts] if has_duplicates else positions


def _gathered(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gathered = aligned(len(rows) * points.shape[1], points.dtype).reshape(len(rows), -1)
    pieces = row_pieces(gathered.shape, CELLS_AT_ONCE)
    work.in_parallel(lambda piece: points.take(rows[piece], axis=0, out=gathered[piece], mode="clip"), pieces)
    return gathered
