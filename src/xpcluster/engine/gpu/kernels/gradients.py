"""Each cluster's cost and its gradient, for any built-in formula. Sorted rows are summed in registers."""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv, in_row_order
from xpcluster.distances.formulas import Formula
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.exact import own_distances, parameter_of
from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch, processors


@triton.jit
def _sum_gradients(
    X: Pointer, weights: Pointer, centers: Pointer, distances: Pointer, order: Pointer, starts: Pointer,
    parameter: Pointer, sums: Pointer, d: Int, n_parts: Int, SLOPE: tl.constexpr, WEIGHTED: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    slabs, p = tl.cdiv(d, COLUMNS), tl.load(parameter)
    slab, line = tl.program_id(0) % slabs, (tl.program_id(0) // slabs).to(tl.int64)
    cluster, columns = line // n_parts, slab * COLUMNS + tl.arange(0, COLUMNS)
    center, stop = tl.load(centers + cluster * d + columns, columns < d, 1.0)[None, :], tl.load(starts + cluster + 1)
    gradients = tl.zeros((ROWS, COLUMNS), tl.float64)
    costs, total = tl.zeros((ROWS,), tl.float64), tl.zeros((ROWS,), tl.float64)
    for first in range(tl.load(starts + cluster) + line % n_parts * ROWS, stop, n_parts * ROWS):
        valid = first + tl.arange(0, ROWS) < stop
        rows = tl.load(order + first + tl.arange(0, ROWS), valid, 0)
        weight = tl.load(weights + rows, valid, 0.0) if WEIGHTED else valid.to(tl.float64)
        distance = tl.load(distances + rows, valid, 1.0)
        x = tl.load(X + rows[:, None] * d + columns[None, :], valid[:, None] & (columns < d)[None, :], 1.0)
        slopes = SLOPE(x.to(tl.float64), center, distance[:, None], p)
        gradients += tl.where(valid[:, None], slopes * weight[:, None], 0.0)
        costs += weight * distance
        total += weight
    tl.store(sums + line * (d + 2) + columns, tl.sum(gradients, 0), columns < d)
    if slab == 0:
        tl.store(sums + line * (d + 2) + d, tl.sum(costs, 0))
        tl.store(sums + line * (d + 2) + d + 1, tl.sum(total, 0))


def gradient_sums(formula: Formula, X: Array, weights: Array | None, centers: Array, labels: Array) -> Array:
    place, (k, d), tile = Place.of(X), centers.shape, tiles.own_distances(X.shape[1])
    xp, slabs, distances = place.xp, cdiv(d, tile["COLUMNS"]), own_distances(formula, X, centers, labels)
    order = xp.astype(xp.argsort(labels, stable=True), xp.int64, copy=False)
    starts = xp.searchsorted(xp.take(labels, order), xp.astype(place.arange(k + 1), xp.int32))
    n_parts = min(cdiv(96 * processors(place), k * slabs), cdiv(X.shape[0], 8 * k * tile["ROWS"]))
    sums = place.empty((k, n_parts, d + 2), xp.float64)
    Launch(
        _sum_gradients, k * n_parts * slabs, X, distances if weights is None else weights, in_row_order(centers),
        distances, order, starts, parameter_of(formula, place), sums, d, n_parts, SLOPE=formula.slope,
        WEIGHTED=weights is not None, **tile,
    )()  # fmt: skip
    return xp.sum(sums, axis=1)
