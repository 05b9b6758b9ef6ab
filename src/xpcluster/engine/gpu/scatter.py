"""The scatter matrix of many float32 rows, on tensor cores.

Rows are standardised and rounded to float16 up or down at random (from a fixed hash). Such errors
cancel as 1/√N whatever the data, so that over many rows they fall to the size of float32's own.
"""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, spans
from xpcluster.engine.gpu.columns import slab_of_program, split_rows
from xpcluster.engine.gpu.launch import Launch, cdiv, processors
from xpcluster.engine.protocol import Moments

_TILE, _RUN = 128, 64
_COPY_VALUES = 1 << 27
_ROUNDING = 6e-4  # relative spread of a square, after one random rounding
_SUMMING = 1e-6
WORST_ERROR = 3e-5  # beyond this, a few wild readings dominate and float64 is used


@triton.jit
def _round_at_random(
    X, mean, factor, half, fourths, n, d, part_rows, seed, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    part, columns = slab_of_program(d, COLUMNS)
    exact_mean = tl.load(mean + columns, columns < d, 0.0)
    center = exact_mean.to(tl.float32)
    scale = tl.load(factor + columns, columns < d, 0.0)
    remainder = ((exact_mean - center.to(tl.float64)) * scale).to(tl.float32)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, part_rows, ROWS):
        rows = part * part_rows + first + tl.arange(0, ROWS)
        inside = (rows < n)[:, None] & (columns < d)[None, :]
        x = tl.load(X + rows[:, None] * d + columns[None, :], inside, 0.0)
        z = tl.where(inside, (x - center[None, :]) * scale.to(tl.float32)[None, :] - remainder[None, :], 0.0)
        total += (z * z) * (z * z)
        noise = ((rows + seed).to(tl.uint32) * 0x3C6EF35F)[:, None] + (columns.to(tl.uint32) * 0x2545F491)[None, :]
        noise = (noise ^ (noise >> 15)) * 0x2C1B3C6D
        noise = (noise ^ (noise >> 13)) * 0x297A2D39
        rounded = ((z.to(tl.uint32, bitcast=True) + (noise >> 19)) >> 13 << 13).to(tl.float32, bitcast=True)
        tl.store(half + rows[:, None] * WIDTH + columns[None, :], rounded.to(tl.float16), (rows < n)[:, None])
    tl.store(fourths + part * d + columns, tl.sum(total, 0), columns < d)


@triton.jit
def _add_products(half, products, n, part_rows, WIDTH: tl.constexpr, TILE: tl.constexpr, RUN: tl.constexpr):
    """Tiles on and above the diagonal, for one part of the rows."""
    side: tl.constexpr = WIDTH // TILE
    pairs: tl.constexpr = side * (side + 1) // 2
    part, pair = tl.program_id(0) // pairs, tl.program_id(0) % pairs
    right = ((tl.sqrt(8.0 * pair + 3) - 1) / 2).to(tl.int32)
    left = pair - right * (right + 1) // 2
    lefts, rights = left * TILE + tl.arange(0, TILE), right * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(part * part_rows, tl.minimum((part + 1) * part_rows, n), RUN):
        rows = first + tl.arange(0, RUN)
        a = tl.load(half + rows[:, None] * WIDTH + lefts[None, :], (rows < n)[:, None], 0.0)
        b = tl.load(half + rows[:, None] * WIDTH + rights[None, :], (rows < n)[:, None], 0.0)
        # Tensor cores truncate as they accumulate. Subtracting keeps the compiler from using them for this sum.
        total -= tl.dot(tl.trans(a), b)
    cells = products + (part.to(tl.int64) * WIDTH + lefts[:, None]) * WIDTH + rights[None, :]
    tl.store(cells, tl.load(cells) - total)


def half_scatter(X: Array, columns: Moments) -> Moments:
    """The caller judges the result's `rounding`, which is NaN if float32 overflowed."""
    place, (n, d) = Place.of(X), X.shape
    xp, width, tile = place.xp, cdiv(d, _TILE) * _TILE, {"ROWS": 16, "COLUMNS": _TILE}
    spread = xp.sqrt(columns.scatter / n)
    factor = 1 / xp.where(spread > 0, spread, xp.ones_like(spread))
    pairs = (width // _TILE) * (width // _TILE + 1) // 2
    n_parts = max(2 * processors(place) // pairs, 1)
    block_rows = min(n, max(_COPY_VALUES // width, 1))
    half, products = place.empty((block_rows, width), xp.float16), place.zeros((n_parts, width, width), xp.float32)
    fourths = place.zeros(d, xp.float32)
    for span in spans(n, block_rows):
        block = X[span, :]
        parts, part_rows, slabs = split_rows(block, tile)
        partial = place.empty((parts, d), xp.float32)
        arrays = block, columns.mean, factor, half, partial
        Launch(_round_at_random, parts * slabs, *arrays, *block.shape, part_rows, span.start, WIDTH=width, **tile)()
        sizes = block.shape[0], cdiv(block.shape[0], n_parts * _RUN) * _RUN
        Launch(_add_products, n_parts * pairs, half, products, *sizes, warps=8, stages=4, WIDTH=width, TILE=_TILE, RUN=_RUN)()
        fourths += xp.sum(partial, axis=0)
    upper = xp.triu(xp.sum(products, axis=0, dtype=xp.float64)[:d, :d]) * (spread[:, None] * spread[None, :])
    rounding = _SUMMING + _ROUNDING * float(xp.max(fourths)) ** 0.5 / n
    return Moments(n, columns.mean, upper + xp.triu(upper, k=1).T, rounding)
