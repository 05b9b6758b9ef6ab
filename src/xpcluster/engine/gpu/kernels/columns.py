"""Passes that treat each column by itself."""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv, namespace
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch, processors
from xpcluster.engine.protocols.statistics import Moments


def split_rows(X: Array, tile: tiles.Tile, per_processor: int) -> tuple[int, int, int]:
    """Parts, rows in a part, and column slabs: enough programs to fill the GPU, and few results to add."""
    (n, d), slabs = X.shape, cdiv(X.shape[1], tile["COLUMNS"])
    part_rows = cdiv(n, cdiv(per_processor * processors(Place.of(X)), slabs) * tile["ROWS"]) * tile["ROWS"]
    part_rows = max(part_rows, 4 * tile["ROWS"])
    return cdiv(n, part_rows), part_rows, cdiv(d, tile["COLUMNS"])


@triton.jit
def slab_of_program(d: Int, COLUMNS: tl.constexpr) -> tuple[Int, Block]:
    """This program's part of the rows, and its columns. Neighbours share rows, and so cache lines."""
    slabs = tl.cdiv(d, COLUMNS)
    return (tl.program_id(0) // slabs).to(tl.int64), tl.program_id(0) % slabs * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _moments(
    X: Pointer, weights: Pointer, origin: Pointer, sums: Pointer, n: Int, d: Int, part_rows: Int,
    WEIGHTED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    part, columns = slab_of_program(d, COLUMNS)
    center = tl.load(origin + columns, columns < d, 0.0)
    total, squares = tl.zeros((ROWS, COLUMNS), tl.float64), tl.zeros((ROWS, COLUMNS), tl.float64)
    for first in range(0, part_rows, ROWS):
        rows = part * part_rows + first + tl.arange(0, ROWS)
        inside = (rows < n)[:, None] & (columns < d)[None, :]
        x = tl.load(X + rows[:, None] * d + columns[None, :], inside, 0.0)
        gap = tl.where(inside, x.to(tl.float64) - center[None, :], 0.0)
        weighted = gap
        if WEIGHTED:
            weighted = gap * tl.load(weights + rows, rows < n, 0.0)[:, None]
        total += weighted
        squares += weighted * gap
    tl.store(sums + part * 2 * d + columns, tl.sum(total, 0), columns < d)
    tl.store(sums + (part * 2 + 1) * d + columns, tl.sum(squares, 0), columns < d)


@triton.jit
def _standardize(
    X: Pointer, shift: Pointer, factor: Pointer, result: Pointer, spoilt: Pointer, n: Int, d: Int, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    part, columns = slab_of_program(d, COLUMNS)
    rows = part * ROWS + tl.arange(0, ROWS)
    cells, inside = rows[:, None] * d + columns[None, :], (rows < n)[:, None] & (columns < d)[None, :]
    gap = tl.load(X + cells, inside, 0.0).to(tl.float64) - tl.load(shift + columns, columns < d, 0.0)[None, :]
    scaled = (gap * tl.load(factor + columns, columns < d, 0.0)[None, :]).to(result.dtype.element_ty)
    tl.store(result + cells, scaled, inside)
    if tl.max((inside & ~(tl.abs(scaled) < float("inf"))).to(tl.int32)) > 0:
        tl.store(spoilt, 1)


def add_parts(parts: Array) -> Array:
    """The flattened sum over the first axis, by cuBLAS: CuPy's own is many times slower."""
    xp, count = namespace(parts), parts.shape[0]
    return xp.ones(count, dtype=parts.dtype, device=Place.of(parts).device) @ xp.reshape(parts, (count, -1))


def moments(X: Array, weights: Array | None) -> Moments:
    place, tile = Place.of(X), tiles.moments(X.shape[1])
    xp, (parts, part_rows, slabs) = place.xp, split_rows(X, tile, per_processor=128)
    weight = X.shape[0] if weights is None else float(xp.sum(weights))
    origin = xp.astype(X[0 if weights is None else int(xp.argmax(weights)), :], xp.float64)
    sums = place.empty((parts, 2, X.shape[1]), xp.float64)
    arrays = X, origin if weights is None else weights, origin, sums
    Launch(_moments, parts * slabs, *arrays, *X.shape, part_rows, WEIGHTED=weights is not None, **tile)()
    return Moments.about(origin, weight, *xp.reshape(add_parts(sums), (2, -1)))


def standardize(X: Array, shift: Array, factor: Array, result: Array, check: bool) -> Array:
    """Fills `result`, which may be of a wider type. The check waits for the GPU."""
    place, (n, d), tile = Place.of(X), X.shape, tiles.standardize(X.shape[1])
    spoilt = place.zeros(1, place.xp.int32)
    programs = cdiv(n, tile["ROWS"]) * cdiv(d, tile["COLUMNS"])
    Launch(_standardize, programs, X, shift, factor, result, spoilt, n, d, **tile)()
    if check and int(spoilt[0]):
        raise NotFiniteError
    return result
