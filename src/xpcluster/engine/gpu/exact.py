"""Float64 distances by direct differences."""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv, in_row_order
from xpcluster.engine.gpu import tiles
from xpcluster.engine.gpu.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.launch import Launch


@triton.jit
def exact_distances(
    X: Pointer, centers: Pointer, rows: Block, labels: Block, wanted: Block, d: Int, COLUMNS: tl.constexpr
) -> Block:
    squares = tl.zeros((rows.shape[0], COLUMNS), tl.float64)
    for offset in range(0, d, COLUMNS):
        columns = (offset + tl.arange(0, COLUMNS))[None, :]
        inside = wanted[:, None] & (columns < d)
        x = tl.load(X + rows.to(tl.int64)[:, None] * d + columns, inside, 0.0)
        center = tl.load(centers + labels.to(tl.int64)[:, None] * d + columns, inside, 0.0)
        gap = x.to(tl.float64) - center.to(tl.float64)
        squares += gap * gap
    return tl.sum(squares, 1)


@triton.jit
def _own_distances(
    X: Pointer, centers: Pointer, labels: Pointer, result: Pointer, n: Int, d: Int, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    own = tl.load(labels + rows, rows < n, 0)
    tl.store(result + rows, exact_distances(X, centers, rows, own, rows < n, d, COLUMNS), rows < n)


@triton.jit
def _pairwise(
    X: Pointer, centers: Pointer, result: Pointer, n: Int, k: Int, d: Int, ROWS: tl.constexpr, CENTERS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    across = tl.cdiv(k, CENTERS)
    rows = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    labels = (tl.program_id(0) % across).to(tl.int64) * CENTERS + tl.arange(0, CENTERS)
    left = X + tl.minimum(rows, n - 1)[:, None, None] * d
    right = centers + tl.minimum(labels, k - 1)[None, :, None] * d
    squares = tl.zeros((ROWS, CENTERS, COLUMNS), tl.float64)
    for offset in range(0, d, COLUMNS):
        columns = (offset + tl.arange(0, COLUMNS))[None, None, :]
        gap = tl.load(left + columns, columns < d, 0.0).to(tl.float64) - tl.load(right + columns, columns < d, 0.0).to(
            tl.float64
        )
        squares += gap * gap
    inside = (rows < n)[:, None] & (labels < k)[None, :]
    tl.store(result + rows[:, None] * k + labels[None, :], tl.sum(squares, 2), inside)


def pairwise(X: Array, centers: Array) -> Array:
    place, (n, d), k, tile = Place.of(X), X.shape, centers.shape[0], tiles.pairwise(X.shape[1])
    result, programs = place.empty((n, k), place.xp.float64), cdiv(n, tile["ROWS"]) * cdiv(k, tile["CENTERS"])
    Launch(_pairwise, programs, X, in_row_order(centers), result, n, k, d, **tile)()
    return result


def own_distances(X: Array, centers: Array, labels: Array) -> Array:
    place, (n, d), tile = Place.of(X), X.shape, tiles.own_distances(X.shape[1])
    result = place.empty(n, place.xp.float64)
    Launch(_own_distances, cdiv(n, tile["ROWS"]), X, in_row_order(centers), labels, result, n, d, **tile)()
    return result
