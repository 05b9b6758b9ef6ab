"""The fast path for `kmeans.trials.TrialFits`: whole runs of Lloyd's loop in one kernel."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up
from xpcluster.engine.cpu.kernels.distances import aligned_empty, make_table, measure_transposed, transpose_tile
from xpcluster.engine.cpu.kernels.formulas import SQUARES
from xpcluster.engine.cpu.kernels.jit import helper, kernel, read_only
from xpcluster.engine.cpu.kernels.vectors import (
    VECTOR_BYTES,
    add_lanes,
    if_less,
    lanes,
    lanes_not_above,
    load,
    lowest_bit,
    minimum,
    store,
    value_at,
    wide_zeros,
    zeros,
)
from xpcluster.engine.cpu.sums import add_moves
from xpcluster.engine.protocols.assignment import WEIGHT, Fits
from xpcluster.runtime.threads import run_all, threads_for_fits

MOST_PRODUCTS = 1 << 25  # Multiply-adds in a pass. Beyond this, the tracker's bounds are faster.


class CpuSmallFits:
    def __init__(self, X: HostArray, weights: HostArray | None) -> None:
        (n, d), step = X.shape, VECTOR_BYTES // X.itemsize
        self._X, self._weights = read_only(X), np.zeros(round_up(n, step))
        self._weights[:n] = 1 if weights is None else weights
        self._tiles = aligned_empty((cdiv(n, step) * d + step, step), X.dtype)
        _transpose(self._X, np.arange(n, dtype=np.int32), self._tiles)

    def run(self, starts: HostArray, max_iter: int, tol: float) -> Fits:
        X, tiles, weights, (count, k, d) = self._X, self._tiles, read_only(self._weights), starts.shape
        fits = Fits(starts.astype(X.dtype, order="C"), np.empty((count, k)), np.empty(count))
        n_tasks = threads_for_fits(count, len(X) * k * (d + 2))

        def run_some(first: int) -> None:
            table = make_table(fits.centers[0], k)
            buffers = aligned_empty((len(table) + 1, tiles.shape[1]), X.dtype), np.empty(len(weights), X.dtype)
            lists, sums = np.empty((3, len(weights)), np.int32), np.empty((k, round_up(d, 8) + 2))
            _run(X, tiles, weights, *fits, first, n_tasks, max_iter, tol, table, *buffers, lists, sums)

        run_all(run_some, range(n_tasks))
        return fits


@kernel
def _transpose(X: HostArray, rows: HostArray, tiles: HostArray) -> None:
    for first in range(0, rows.size, lanes(X)):
        transpose_tile(X, rows, first, tiles[first // lanes(X) * X.shape[1] :])


@helper
def _relabel(
    X: HostArray,
    tiles: HostArray,
    weights: HostArray,
    k: int,
    table: HostArray,
    squared: HostArray,
    known: HostArray,
    lists: HostArray,
) -> tuple[float, int]:
    """Assigns the rows. Returns the cost, and how many rows moved.

    `known` holds the labels as floats. The three lines of `lists` are the labels, the moved rows and their old labels.
    """
    (n, d), step, zero, costs, count = X.shape, lanes(X), zeros(X), wide_zeros(X), 0
    for first in range(0, n, step):
        measure_transposed(SQUARES, tiles[first // step * d :], d, table, squared)
        best, least = zero, zero + np.inf
        for slot in range(k):
            values = load(zero, squared, slot * step, step)
            best, least = if_less(values, least, slot, best), minimum(values, least)
        store(least, squared, 0)
        costs = costs + load(costs, squared, 0, step) * load(costs, weights, first, step)
        change = best - load(zero, known, first, step)
        moved = lanes_not_above(0.5, change * change) & ((1 << min(step, n - first)) - 1)
        store(best, known, first)
        while moved:
            row = first + lowest_bit(moved)
            store(row, lists[1], count)
            store(value_at(lists, row), lists[2], count)
            store(value_at(known, row), lists, row)
            count, moved = count + 1, moved & (moved - 1)
    return add_lanes(costs), count


@kernel
def _run(
    X: HostArray,
    tiles: HostArray,
    weights: HostArray,
    centers: HostArray,
    sizes: HostArray,
    costs: HostArray,
    first: int,
    stride: int,
    max_iter: int,
    tol: float,
    table: HostArray,
    squared: HostArray,
    known: HostArray,
    lists: HostArray,
    sums: HostArray,
) -> None:
    count, k, d = centers.shape
    for fit in range(first, count, stride):
        start, before = centers[fit], np.inf  # Sums are taken about the start.
        for row in range(known.size):
            known[row] = lists[0, row] = -1
        for cell in range(sums.size):
            store(0.0, sums, cell)
        for cluster in range(k):
            for j in range(d):
                table[cluster, j] = start[cluster, j]
        for _ in range(max_iter):
            costs[fit], n_moved = _relabel(X, tiles, weights, k, table, squared, known, lists)
            # A literal 0 has a type of its own, for which Numba would compile `add_moves` again.
            add_moves(X, weights, start, lists[0], lists[1, :n_moved], lists[2, :n_moved], np.intp(0), k, sums)
            for cluster in range(k):
                sizes[fit, cluster] = sums[cluster, WEIGHT]
                for j in range(d if sums[cluster, WEIGHT] > 0 else 0):
                    table[cluster, j] = start[cluster, j] + sums[cluster, j] / sums[cluster, WEIGHT]
            if not before - costs[fit] > tol * costs[fit]:
                break
            before = costs[fit]
        for cluster in range(k):
            for j in range(d):
                start[cluster, j] = table[cluster, j]
