"""Building an index, and asking it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knn_service import work
from knn_service.matrices import NO_ROWS, are_among, narrowed, row_pieces
from knn_service.search import coarse, selecting
from knn_service.search.bounds import bound_of
from knn_service.search.duplicates import find_duplicates
from knn_service.search.exact import COSINE, POWERS, Points, distance_of
from knn_service.search.nearest import CAPACITY, Selection, new_scratch, per_thread
from knn_service.search.rotation import best_sketcher
from knn_service.search.sketch import DistinctRows, Sketcher, plain_sketcher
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
PART_BYTES = 4 << 20  # of codes that a query scans, which are worth a thread of their own
MOST_PARTS = 8  # since each finds k neighbors
FEW_QUERIES = 64  # at most share out the leaves, where more share out the queries
FEW_QUERIES_BYTES = 1 << 20  # that a query scans, for each that does
PROBES = 8
USUAL_K = 10
MOST_COARSE_K = 32
_ANYWHERE = np.zeros(0)

Nearest = tuple[np.ndarray, np.ndarray]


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
        firsts, following = find_duplicates(points)
        metric = distance_of(points, float(p), factors, categorical, cosine, centers)
        source = DistinctRows(metric, points, np.flatnonzero(firsts == np.arange(len(points))).astype(np.int32))
        plain = plain_sketcher(source)
        self._tree, self._positions = _build(source, best_sketcher(source, plain), firsts, following)
        self._points = self._tree.points.cells.view(points.dtype)
        self._everything = selecting.everything(len(self._points))
        self._dimensions = points.shape[1]
        self._widest = max(points.shape[1], self._tree.sketcher.plain_width) + 32
        self._search = search.unchecked
        self._parts = 1
        self._few_queries = 0
        self._coarse: coarse.Coarse | None = None
        if self._tree.codes.nbytes >= 2 * PART_BYTES and self._widest + MOST_COARSE_K <= CAPACITY:
            self._prepare_for_few_queries(source, plain)
        held = (self._tree, self._positions, self._everything, self._coarse)
        self.nbytes = sum(each.nbytes for each in held if each is not None)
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

    def _prepare_for_few_queries(self, source: DistinctRows, plain: Sketcher) -> None:
        """By how much of the tree some of its own rows have to scan. This affects speed only."""
        tree = self._tree
        probes = source.points[source.sample(PROBES), None].astype(np.float64)
        found = (np.empty((1, USUAL_K + 1)), np.empty((1, USUAL_K + 1), np.int64))
        scanned_bytes = np.mean([self._fill(self._everything, probe, _ANYWHERE, *found) for probe in probes])
        self._parts = int(np.clip(scanned_bytes // PART_BYTES, 1, min(work.THREADS, MOST_PARTS)))
        if self._parts > 1:
            self._few_queries = min(FEW_QUERIES, int(scanned_bytes // FEW_QUERIES_BYTES))
        if tree.metric.p == 2 and max(2 * PART_BYTES, 1.1 * coarse.coarse_bytes(len(tree.rows), plain)) < scanned_bytes:
            self._coarse = coarse.coarse_of(source, plain, tree.rows)
            n_settled = sum(self._fill_coarsely(self._everything, probe, _ANYWHERE, *found, 0, 1) for probe in probes)
            if n_settled < 0.75 * len(probes):
                self._coarse = None
            else:
                self._few_queries = max(1, self._few_queries)

    def query(
        self, queries: np.ndarray, k: int, *, among: Selection | None = None, within: np.ndarray | None = None
    ) -> Nearest:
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
        if 0 < count <= self._few_queries and among.listed_count < 0:
            return self._query_by_parts(among, queries, within, k)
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

    def _query_by_parts(self, among: Selection, queries: np.ndarray, within: np.ndarray, k: int) -> Nearest:
        """Each thread reads a part of the rows, once for all the queries."""
        parts = self._parts
        distances = np.empty((parts, len(queries), k))
        rows = np.empty(distances.shape, np.int64)

        def by_part(fill: Callable[..., int]) -> list[int]:
            return work.in_parallel(
                lambda part: fill(among, queries, within, distances[part], rows[part], part, parts), range(parts)
            )

        if not (self._coarse and len(queries) == 1 and k <= MOST_COARSE_K and all(by_part(self._fill_coarsely))):
            by_part(self._fill)
        all_distances, all_rows = np.hstack(distances), np.hstack(rows)  # type: ignore[call-overload]
        best = np.lexsort((all_rows.view(np.uint64), all_distances))[:, :k]  # so that row -1 comes last
        return np.take_along_axis(all_distances, best, 1), np.take_along_axis(all_rows, best, 1)

    def _fill(
        self,
        among: Selection,
        queries: np.ndarray,
        within: np.ndarray,
        distances: np.ndarray,
        rows: np.ndarray,
        part: int = 0,
        parts: int = 1,
    ) -> int:
        needed = self._widest + rows.shape[1]
        scratch = per_thread.scratch if needed <= CAPACITY else new_scratch(needed)
        return self._search(
            self._tree.address, among.address, scratch.address, queries, within, distances, rows, part, parts
        )

    def _fill_coarsely(self, among: Selection, *others: Any) -> bool:
        """With the arguments of `_fill`. Whether it was done."""
        assert self._coarse
        scratch = per_thread.scratch
        lowest = np.empty(len(self._coarse.errors), np.float32)
        return coarse.search.unchecked(
            self._coarse.address, lowest, self._tree.address, among.address, scratch.address, *others
        )

    def cost(self, count: int, k: int) -> float:
        """Roughly the microseconds that so many queries take on one core when few leaves can be skipped."""
        return count * (0.3 + self._scan_microseconds + k * (0.05 + self._dimensions / 1000 + k / 4000))

    def select(self, rows: np.ndarray, *, invert: bool = False, without: np.ndarray = NO_ROWS) -> Selection:
        """These distinct rows, or with `invert` all the others, for `query`. `without` is in ascending order."""
        rows = np.ascontiguousarray(rows, np.int32)
        if not invert and len(rows) <= self._most_listed:
            if len(without):
                rows = rows[~are_among(rows, without)]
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


def _build(
    source: DistinctRows, sketcher: Sketcher, firsts: np.ndarray, following: np.ndarray
) -> tuple[Tree, np.ndarray]:
    """The tree, and each row's position in it."""
    metric = source.metric
    points = source.points
    work.reserve(len(source.rows) * (5 * sketcher.width + 2 * sketcher.residual.width))
    bound = bound_of(metric, sketcher)
    sketches, residuals, residual_error, norms = source.sketch(sketcher)
    order, starts, depths = split(sketches, leaf_rows(sketcher))
    codes, grids, shifts, leaf_boxes = encode_leaves(sketches, order, starts, bound.kind, sketcher.stage)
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
        shifts=shifts,
        stages=shifts.shape[1],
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
