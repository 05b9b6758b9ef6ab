"""Float64 distances by direct differences."""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place
from xpcluster.engine.gpu.columns import tile_for
from xpcluster.engine.gpu.launch import Launch, cdiv


@triton.jit
def exact_distances(X, centers, rows, labels, wanted, d, COLUMNS: tl.constexpr):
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
def _own_distances(X, centers, labels, result, n, d, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    own = tl.load(labels + rows, rows < n, 0)
    tl.store(result + rows, exact_distances(X, centers, rows, own, rows < n, d, COLUMNS), rows < n)


def own_distances(X: Array, centers: Array, labels: Array) -> Array:
    place, (n, d), tile = Place.of(X), X.shape, tile_for(X.shape[1], 1024)
    result = place.empty(n, place.xp.float64)
    Launch(_own_distances, cdiv(n, tile["ROWS"]), X, contiguous(centers), labels, result, n, d, **tile)()
    return result


def contiguous(array: Array) -> Array:
    """A copy in row order."""
    result = Place.of(array).empty(array.shape, array.dtype)
    result[...] = array
    return result
