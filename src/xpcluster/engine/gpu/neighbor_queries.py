"""The screen for the k nearest, radius and reachability queries.

Wide points are screened on tensor cores. Narrow ones, and wide ones that float16 cannot tell apart, are screened by
direct differences.
"""

from collections.abc import Iterator

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, in_row_order, spans, to_host
from xpcluster.backend.transfer import send
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels import query_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.gpu.screen import WIDEST_SCREEN, HalfRows
from xpcluster.engine.portable.neighbor_queries import PortableQueries, Search, total_for
from xpcluster.engine.protocols.neighbors import Pairs

_WIDEST_DIRECT = 16
_PAIRS_AT_ONCE = 1 << 22
_LANES_PER_NEIGHBOR = 4  # With this many, few of the k nearest share a lane, so the bound from the lanes is tight.
_SPARE_CANDIDATES = 64  # For each query. With more than this, and a multiple of k, float16 has failed.
_LEAST_PROGRAMS = 512
_MARGIN = 2.0**-18  # This covers the rounding of limits and core distances to float32.


class GpuQueries(PortableQueries):
    def _candidates(self, search: Search) -> Iterator[Pairs]:
        if not isinstance(self._distance.formula, Squares):
            return super()._candidates(search)
        return self._screened(self._distance.formula, search)

    def _weigh(self, search: Search, weights: HostArray, totals: HostArray) -> Iterator[Pairs]:
        if not isinstance(self._distance.formula, Squares):
            return super()._weigh(search, weights, totals)
        return self._screened(self._distance.formula, search, send(self._place, weights)[0], totals)

    def _screened(
        self, formula: Squares, search: Search, weights: Array | None = None, totals: HostArray | None = None
    ) -> Iterator[Pairs]:
        xp, (m, d) = self._place.xp, self._transformed.shape
        screen = _Screen(formula, self._transformed, search, is_direct=not _WIDEST_DIRECT < d <= WIDEST_SCREEN)
        plausible = 2 * search.k + _SPARE_CANDIDATES
        waiting = list(spans(len(search.limits), _PAIRS_AT_ONCE // plausible))
        while waiting:
            span = waiting.pop()
            n = span.stop - span.start
            cells, count, sums = screen.list_pairs(span, weights)
            has_failed = (search.k or weights is not None) and count > n * plausible + m
            if has_failed and not screen.is_direct:
                screen = _Screen(formula, self._transformed, search, is_direct=True)
                waiting.append(span)
            elif count > len(cells):
                parts = spans(n, n * len(cells) // (2 * count))
                waiting += [slice(span.start + part.start, span.start + part.stop) for part in parts]
            else:
                if totals is not None:
                    totals[span] += to_host(xp.sum(sums, axis=1))
                if count:
                    cells = xp.sort(cells[:count])  # Programs append in any order, but results must be repeatable.
                    yield self._measured(formula, search, cells // m + span.start, cells % m)


class _Screen:
    """The points and queries of one search, in the form that the kernels read."""

    def __init__(self, formula: Squares, X: Array, search: Search, is_direct: bool) -> None:
        self._place = place = Place.of(X)
        self._k = search.k
        self._m, d = X.shape
        xp, together = place.xp, place.xp.concat([X, search.rows])
        copy = None if is_direct else HalfRows(in_row_order(together))
        if copy is None or not copy.copied:
            self.is_direct, self._dtype, self._tiny, scale = True, xp.float64, 1e-300, 1.0
            self._points = (in_row_order(together.T),) * 3  # The kernels do not read the last two.
            self._constants = {"DIRECT": True, "WIDTH": 0, **tiles.DIRECT_QUERIES}
        else:
            self.is_direct, self._dtype, self._tiny, scale = False, xp.float32, 1e-37, copy.frame[d]
            self._points = copy.half, copy.norms, copy.errors
            self._constants = {"DIRECT": False, "WIDTH": copy.width, **tiles.screened_queries(copy.depth)}
        self._sizes = self._m, len(together), d
        limits = np.where((search.floors <= search.limits) & (search.floors < np.inf), search.limits, np.nan)
        groups = np.concatenate([np.where(search.cores < np.inf, search.groups, -2), search.own_groups])
        *totals, groups = send(place, *(total_for(formula, v) for v in (limits, search.floors, search.cores)), groups)
        self._limits, self._floors, self._cores = (xp.astype(part * scale * scale, self._dtype) for part in totals)
        self._groups = xp.astype(groups, xp.int32)

    def list_pairs(self, span: slice, weights: Array | None) -> tuple[Array, int, Array]:
        """The candidates that fit in a buffer, the count of all, and the weights that are surely within the limits."""
        place, xp, n, m = self._place, self._place.xp, span.stop - span.start, self._m
        blocks, slots = cdiv(n, self._constants["ROWS"]), self._constants["SLOTS"]
        splits = max(
            min(cdiv(_LEAST_PROGRAMS, blocks), m // (4 * slots)), cdiv(_LANES_PER_NEIGHBOR * self._k, slots), 1
        )
        shared = *self._points, self._cores, self._groups
        sizes = m + span.start, n, *self._sizes, splits
        limits = self._limits[span]
        if self._k:
            leasts = place.empty((n, splits * slots), self._dtype)
            Launch(kernels.least_by_lane, blocks * splits, *shared, leasts, *sizes, **self._constants)()
            bounds = xp.min(leasts, axis=1) if self._k == 1 else xp.sort(leasts, axis=1)[:, self._k - 1]
            limits = xp.minimum(limits, xp.maximum(bounds, self._floors[span]))
        outsides, insides = limits * (1 + _MARGIN) + self._tiny, limits * (1 - _MARGIN) - self._tiny
        sums, count = place.empty((n, splits), xp.float64), place.zeros(1, xp.int64)
        cells = place.empty(min(n * m, max(_PAIRS_AT_ONCE, m)), xp.int64)
        Launch(
            kernels.list_pairs, blocks * splits, *shared, outsides, insides, sums if weights is None else weights,
            sums, cells, count, len(cells), *sizes, WEIGH=weights is not None, **self._constants,
        )()  # fmt: skip
        return cells, int(count[0]), sums
