"""The fast path for `kmeans.trials.TrialFits`: many runs of Lloyd's loop in the same launches.

A run that has stopped does nothing in the later launches.
"""

import numpy as np
import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, to_host
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.exact import exact_distances
from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.protocols.assignment import Fits

MOST_PRODUCTS = 1 << 25  # Multiply-adds in a pass of one run. Beyond this, the tracker's screen is faster.
_ITERATIONS_PER_WAIT = 6


@triton.jit
def _sum_blocks(
    X: Pointer, weights: Pointer, centers: Pointer, states: Pointer, sums: Pointer, n: Int, k: Int, d: Int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """`Sums.packed` of one block of rows in one run. A run's state is its last cost, and whether it goes on."""
    n_blocks = tl.cdiv(n, ROWS)
    fit, rows = tl.program_id(0) // n_blocks, tl.program_id(0) % n_blocks * ROWS + tl.arange(0, ROWS)
    if tl.load(states + 2 * fit + 1) > 0:
        weight, labels = tl.load(weights + rows, rows < n, 0.0), tl.zeros((ROWS,), tl.int32)
        least = tl.full((ROWS,), float("inf"), tl.float64)
        for cluster in range(k):
            squared = exact_distances(X, centers, rows, tl.zeros_like(rows) + (fit * k + cluster), rows < n, d, COLUMNS)
            labels, least = tl.where(squared < least, cluster, labels), tl.minimum(squared, least)
        for cluster in range(k):
            share, line = tl.where(labels == cluster, weight, 0.0), sums + (tl.program_id(0) * k + cluster) * (d + 2)
            for offset in range(0, d, COLUMNS):
                columns = offset + tl.arange(0, COLUMNS)
                x = tl.load(
                    X + rows[:, None] * d + columns[None, :], (share > 0)[:, None] & (columns < d)[None, :], 0.0
                )
                center = tl.load(centers + (fit * k + cluster) * d + columns, columns < d, 0.0)
                gaps = x.to(tl.float64) - center.to(tl.float64)[None, :]
                tl.store(line + columns, tl.sum(gaps * share[:, None], 0), columns < d)
            tl.store(line + d, tl.sum(least * share, 0))
            tl.store(line + d + 1, tl.sum(share, 0))


@triton.jit
def _move_centers(
    centers: Pointer, states: Pointer, sums: Pointer, totals: Pointer, n_blocks: Int, k: Int, d: Int,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Moves one centre of one run to its mean, and writes its cost and weight to `totals`."""
    fit, cluster = tl.program_id(0) // k, tl.program_id(0) % k
    if tl.load(states + 2 * fit + 1) > 0:
        for offset in range(0, d, COLUMNS):
            columns, gaps = offset + tl.arange(0, COLUMNS), tl.zeros((ROWS, COLUMNS), tl.float64)
            costs, weights = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.float64)
            for first in range(0, n_blocks, ROWS):
                blocks = first + tl.arange(0, ROWS)
                lines, inside = sums + ((fit * n_blocks + blocks) * k + cluster) * (d + 2), blocks < n_blocks
                gaps += tl.load(lines[:, None] + columns[None, :], inside[:, None] & (columns < d)[None, :], 0.0)
                costs += tl.load(lines + d, inside, 0.0)
                weights += tl.load(lines + d + 1, inside, 0.0)
            weight, cells = tl.sum(weights, 0), centers + tl.program_id(0) * d + columns
            mean = tl.load(cells, columns < d, 0.0).to(tl.float64) + tl.sum(gaps, 0) / tl.where(weight > 0, weight, 1.0)
            tl.debug_barrier()  # Several warps may read what one writes.
            tl.store(cells, mean.to(centers.dtype.element_ty), columns < d)
            tl.store(totals + 2 * tl.program_id(0), tl.sum(costs, 0))
            tl.store(totals + 2 * tl.program_id(0) + 1, weight)


@triton.jit
def _apply_stop_rule(states: Pointer, totals: Pointer, tol: Pointer, k: Int, CLUSTERS: tl.constexpr) -> None:
    fit, costs = tl.program_id(0), tl.zeros((CLUSTERS,), tl.float64)
    for first in range(0, k, CLUSTERS):
        clusters = first + tl.arange(0, CLUSTERS)
        costs += tl.load(totals + 2 * (fit * k + clusters), clusters < k, 0.0)
    cost, before = tl.sum(costs, 0), tl.load(states + 2 * fit)
    tl.store(states + 2 * fit, cost)
    tl.store(states + 2 * fit + 1, (before - cost > tl.load(tol) * cost).to(tl.float64))


class GpuSmallFits:
    def __init__(self, X: Array, weights: Array | None) -> None:
        self._X, self._place = X, Place.of(X)
        self._weights = self._place.put(np.ones(X.shape[0])) if weights is None else weights

    def run(self, starts: HostArray, max_iter: int, tol: float) -> Fits:
        X, place, (count, k, d), tile = self._X, self._place, starts.shape, tiles.small_fits(starts.shape[2])
        n_blocks, centers = cdiv(X.shape[0], tile["ROWS"]), place.put(starts, X.dtype)
        states = place.put(np.tile([np.inf, 1.0], (count, 1)))
        sums, totals = (place.empty(shape, place.xp.float64) for shape in ((count, n_blocks, k, d + 2), (count, k, 2)))
        steps = (
            Launch(_sum_blocks, count * n_blocks, X, self._weights, centers, states, sums, X.shape[0], k, d, **tile),
            Launch(_move_centers, count * k, centers, states, sums, totals, n_blocks, k, d, **tile),
            Launch(_apply_stop_rule, count, states, totals, place.put(np.array([tol])), k, warps=1, CLUSTERS=32),
        )
        for iteration in range(1, max_iter + 1):
            for step in steps:
                step()
            if iteration % _ITERATIONS_PER_WAIT == 0 and not to_host(states)[:, 1].any():
                break
        return Fits(to_host(centers), to_host(totals)[:, :, 1], to_host(states)[:, 0])
