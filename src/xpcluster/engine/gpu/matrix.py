"""Clusters as the rows of a full distance matrix, whose columns of clusters that are gone hold infinity."""

import numpy as np
import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, to_host
from xpcluster.backend.transfer import send
from xpcluster.distances.formulas import Joining
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.protocols.neighbors import Found


@triton.jit
def _join_lines(
    matrix: Pointer, kept: Pointer, gone: Pointer, shares: Pointer, others: Pointer, n_pairs: Int, n_others: Int,
    n: Int, JOIN: tl.constexpr, BY_COLUMNS: tl.constexpr, PAIRS: tl.constexpr, OTHERS: tl.constexpr,
) -> None:  # fmt: skip
    across = tl.cdiv(n_pairs, PAIRS)
    pairs = (tl.program_id(0) % across * PAIRS + tl.arange(0, PAIRS))[:, None]
    items = (tl.program_id(0) // across * OTHERS + tl.arange(0, OTHERS))[None, :]
    inside, other = (pairs < n_pairs) & (items < n_others), tl.load(others + items, items < n_others, 0)
    first, second = tl.load(kept + pairs, pairs < n_pairs, 0), tl.load(gone + pairs, pairs < n_pairs, 0)
    target = matrix + (other * n + first if BY_COLUMNS else first * n + other)
    source = matrix + (other * n + second if BY_COLUMNS else second * n + other)
    joined = JOIN(tl.load(target, inside), tl.load(source, inside), tl.load(shares + pairs, pairs < n_pairs), 0)
    tl.store(target, joined, inside)
    if BY_COLUMNS:
        tl.debug_barrier()  # the warp that overwrites a cell need not be the one that reads it
        tl.store(source, tl.full((PAIRS, OTHERS), float("inf"), tl.float64), inside)


@triton.jit
def _least_of_rows(
    matrix: Pointer, rows: Pointer, results: Pointer, n_rows: Int, n: Int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    items, lanes = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    starts = matrix + tl.load(rows + items, items < n_rows, 0)[:, None] * n
    least, columns = tl.full((ROWS, COLUMNS), float("inf"), tl.float64), tl.zeros((ROWS, COLUMNS), tl.int32)
    for offset in range(0, n, COLUMNS):
        values = tl.load(starts + offset + lanes, offset + lanes < n, float("inf"))
        columns, least = tl.where(values < least, offset + lanes, columns), tl.minimum(values, least)
    best = tl.min(least, 1)
    tl.store(results + items, tl.min(tl.where(least == best[:, None], columns, n), 1).to(tl.float64), items < n_rows)
    tl.store(results + n_rows + items, best, items < n_rows)


class GpuMatrix:
    def __init__(self, matrix: Array, joining: Joining) -> None:
        self._matrix, self._joining, self._place = matrix, joining, Place.of(matrix)
        self._is_alive = np.ones(matrix.shape[0], bool)

    def nearest(self, clusters: HostArray) -> Found:
        place, count, tile = self._place, len(clusters), tiles.LEAST_OF_ROWS
        results = place.empty((2, count), place.xp.float64)
        arrays = self._matrix, place.put(clusters, place.xp.int64), results
        Launch(_least_of_rows, cdiv(count, tile["ROWS"]), *arrays, count, len(self._is_alive), **tile)()
        neighbors, distances = to_host(results)
        return neighbors.astype(np.intp), distances

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        with_gone, tile = np.flatnonzero(self._is_alive), tiles.JOIN_LINES
        self._is_alive[gone] = False
        *pairs, for_rows, for_columns = send(self._place, kept, gone, shares, with_gone, np.flatnonzero(self._is_alive))
        for by_columns, others in ((False, for_rows), (True, for_columns)):
            Launch(
                _join_lines, cdiv(len(kept), tile["PAIRS"]) * cdiv(len(others), tile["OTHERS"]), self._matrix, *pairs,
                others, len(kept), len(others), len(self._is_alive), JOIN=self._joining.join, BY_COLUMNS=by_columns,
                **tile,
            )()  # fmt: skip
