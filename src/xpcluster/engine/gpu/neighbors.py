"""Exact neighbour search, screened on tensor cores by a float16 copy of the points."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, cdiv, in_row_order, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels import neighbor_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.gpu.neighbor_queries import GpuQueries
from xpcluster.engine.gpu.screen import WIDEST_SCREEN, HalfRows
from xpcluster.engine.portable.neighbors import PortableIndex, PortableNeighbors
from xpcluster.engine.protocols.neighbors import Found, NeighborIndex

_QUERIES_AT_ONCE = 1 << 17


class GpuNeighbors(PortableNeighbors):
    def neighbor_index(self, distance: Distance, points: Array, weights: HostArray | None = None) -> NeighborIndex:
        return GpuIndex(self, distance, points, weights)


class GpuIndex(PortableIndex, GpuQueries):
    _float16_copy: Any = None

    def _search(self, queries: Array, tags: Array, skipped_above: int, inverse_weights: Array | None = None) -> Found:
        formula = self._distance.formula
        if not isinstance(formula, Squares) or len(queries) == 1 or not self._prepare_screen():
            return super()._search(queries, tags, skipped_above, inverse_weights)
        parts = [
            self._screen(queries[span], tags, skipped_above, inverse_weights)
            for span in spans(len(queries), _QUERIES_AT_ONCE)
        ]
        nearest, squared = np.concatenate(parts, axis=1)
        return nearest.astype(np.intp), formula.finish(squared, formula.p)

    def _prepare_screen(self) -> bool:
        """Bring the float16 copy up to date. False if the points are too wide for it, or memory is too short."""
        X = self._transformed
        if X.shape[1] > WIDEST_SCREEN:
            return False
        if self._float16_copy is None or self._float16_copy.X is not X:
            self._float16_copy = None  # This frees the old copy before the new one is made.
            self._float16_copy = HalfRows(in_row_order(X))
        return self._float16_copy.copied

    def _screen(self, queries: Array, tags: Array, skipped_above: int, inverse_weights: Array | None) -> HostArray:
        """Each query's nearest slot and its squared distance, as two rows."""
        copy, xp, empty = self._float16_copy, self._place.xp, self._place.empty
        m, d = copy.X.shape
        n = len(queries)
        chunks = tiles.chunks(m)
        constants = {"WEIGHTED": inverse_weights is not None, "CHUNKS": chunks}
        if inverse_weights is None:
            inverse_weights = copy.frame  # The kernels need a pointer here, but do not read it.
        points = copy.half, copy.norms, copy.errors, inverse_weights, tags
        bounds = [empty((n, chunks), dtype) for dtype in (xp.float32, xp.float32, xp.int32)]
        screen_tile = tiles.neighbors(copy.depth)
        exact_tile = tiles.settle(d, 128, copy.depth)
        results = empty((3, n), xp.float64)
        Launch(
            kernels.screen_chunks, cdiv(n, screen_tile["ROWS"]) * chunks, *points, queries, *bounds, n, m,
            skipped_above, WIDTH=copy.width, **constants, **screen_tile,
        )()  # fmt: skip
        Launch(
            kernels.pick_nearest, cdiv(n, exact_tile["ROWS"]), copy.X, copy.frame, inverse_weights, queries, *bounds,
            results, n, d, **constants, **{name: exact_tile[name] for name in ("ROWS", "COLUMNS", "warps")},
        )()  # fmt: skip
        answers = to_host(results)
        undecided = np.flatnonzero(answers[2])
        if count := len(undecided):
            picks = xp.argsort(-results[2, :], stable=True)[:count]  # This is `undecided`, found without an upload.
            best_so_far = xp.take(results[1, :], picks)
            results = empty((2, count, chunks), xp.float64)
            Launch(
                kernels.sweep_chunks, cdiv(count, exact_tile["ROWS"]) * chunks, *points, copy.X, copy.frame,
                xp.take(queries, picks), best_so_far, results, count, m, d, skipped_above, WIDTH=copy.width,
                **constants, **exact_tile,
            )()  # fmt: skip
            by_chunk = to_host(results)
            best = by_chunk[:, np.arange(count), by_chunk[1].argmin(axis=1)]
            is_nearer = best[0] >= 0
            answers[:2, undecided[is_nearer]] = best[:, is_nearer]
        return answers[:2]
