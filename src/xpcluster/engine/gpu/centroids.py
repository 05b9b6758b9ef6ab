"""Clusters as points, searched through their float16 image."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, cdiv, in_row_order, spans, to_host
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels import neighbor_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.gpu.screen import WIDEST_SCREEN, HalfRows
from xpcluster.engine.portable.centroids import PortableCentroids
from xpcluster.engine.protocols.neighbors import Found

_QUERIES_AT_ONCE = 1 << 17


class GpuCentroids(PortableCentroids):
    _screened: Any = None

    def _search(self, queries: Array, tags: Array, reach: int, halves: Array | None) -> Found:
        formula, X = self._distance.formula, self._measured
        if not isinstance(formula, Squares) or len(queries) == 1 or X.shape[1] > WIDEST_SCREEN:
            return super()._search(queries, tags, reach, halves)
        if self._screened is None or self._screened.X is not X:
            self._screened = None  # frees the old copy first
            self._screened = HalfRows(in_row_order(X))
        if not self._screened.copied:
            return super()._search(queries, tags, reach, halves)
        parts = [self._screen(queries[span], tags, reach, halves) for span in spans(len(queries), _QUERIES_AT_ONCE)]
        nearest, squared = np.concatenate(parts, axis=1)
        return nearest.astype(np.intp), formula.finish(squared, formula.p)

    def _screen(self, queries: Array, tags: Array, reach: int, halves: Array | None) -> HostArray:
        """Each query's nearest point and squared distance, as two rows."""
        rows, xp, empty = self._screened, self._place.xp, self._place.empty
        (m, d), n, ward = rows.X.shape, len(queries), halves is not None
        chunks, halves = tiles.chunks(m), rows.frame if halves is None else halves
        images, shape = (rows.half, rows.norms, rows.errors, halves, tags), {"WARD": ward, "CHUNKS": chunks}
        found = [empty((n, chunks), dtype) for dtype in (xp.float32, xp.float32, xp.int32)]
        tile = tiles.neighbors(rows.depth)
        open_tile = tiles.settle(d, 128, rows.depth)
        results = empty((3, n), xp.float64)
        Launch(
            kernels.screen_chunks, cdiv(n, tile["ROWS"]) * chunks, *images, queries, *found, n, m, reach,
            WIDTH=rows.width, **shape, **tile,
        )()  # fmt: skip
        Launch(
            kernels.pick_nearest, cdiv(n, open_tile["ROWS"]), rows.X, rows.frame, halves, queries, *found, results,
            n, d, **shape, **{name: open_tile[name] for name in ("ROWS", "COLUMNS", "warps")},
        )()  # fmt: skip
        answers = to_host(results)
        if n_open := len(still_open := np.flatnonzero(answers[2])):
            picks = xp.argsort(-results[2, :], stable=True)[:n_open]  # The same queries, without an upload.
            known, results = xp.take(results[1, :], picks), empty((2, n_open, chunks), xp.float64)
            Launch(
                kernels.sweep_chunks, cdiv(n_open, open_tile["ROWS"]) * chunks, *images, rows.X, rows.frame,
                xp.take(queries, picks), known, results, n_open, m, d, reach, WIDTH=rows.width,
                **shape, **open_tile,
            )()  # fmt: skip
            swept = to_host(results)
            best = swept[:, np.arange(n_open), swept[1].argmin(axis=1)]
            answers[:2, still_open[best[0] >= 0]] = best[:, best[0] >= 0]
        return answers[:2]
