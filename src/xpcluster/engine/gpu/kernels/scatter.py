"""The scatter matrix of many float32 rows, on tensor cores.

Rows are standardised, roughly and from a sample, and rounded to float16 up or down at random (from
a fixed hash). Such errors cancel as 1/√N whatever the data, and over many rows fall to float32's own size.
"""

import numpy as np
import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv, in_row_order, spans, to_host
from xpcluster.engine.gpu.kernels.columns import add_parts, moments, slab_of_program, split_rows
from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch, processors
from xpcluster.engine.protocols.statistics import Moments

_TILE, _RUN = 128, 64
_SAMPLE_ROWS = 2048
_COPY_VALUES = 1 << 27
_ROUNDING = 6e-4  # relative spread of a square, after one random rounding
_SUMMING = 1e-6
WORST_ERROR = 3e-5  # beyond this, a few wild readings dominate and float64 is used


@triton.jit
def _round_at_random(
    X: Pointer, origin: Pointer, factor: Pointer, half: Pointer, sums: Pointer, n: Int, d: Int, part_rows: Int,
    seed: Int, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Also adds each column's first and fourth powers to this part's `sums`."""
    part, columns = slab_of_program(d, COLUMNS)
    center, scale = tl.load(origin + columns, columns < d, 0.0), tl.load(factor + columns, columns < d, 0.0)
    firsts, fourths = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, part_rows, ROWS):
        rows = part * part_rows + first + tl.arange(0, ROWS)
        inside = (rows < n)[:, None] & (columns < d)[None, :]
        x = tl.load(X + rows[:, None] * d + columns[None, :], inside, 0.0)
        z = tl.where(inside, (x - center[None, :]) * scale[None, :], 0.0)
        firsts += z
        fourths += (z * z) * (z * z)
        noise = ((rows + seed).to(tl.uint32) * 0x3C6EF35F)[:, None] + (columns.to(tl.uint32) * 0x2545F491)[None, :]
        noise = (noise ^ (noise >> 15)) * 0x2C1B3C6D
        noise = (noise ^ (noise >> 13)) * 0x297A2D39
        rounded = ((z.to(tl.uint32, bitcast=True) + (noise >> 19)) >> 13 << 13).to(tl.float32, bitcast=True)
        tl.store(half + rows[:, None] * WIDTH + columns[None, :], rounded.to(tl.float16), (rows < n)[:, None])
    cells = sums + part * 2 * d + columns  # no other program adds to these
    tl.atomic_add(cells, tl.sum(firsts, 0).to(tl.float64), columns < d, sem="relaxed")
    tl.atomic_add(cells + d, tl.sum(fourths, 0).to(tl.float64), columns < d, sem="relaxed")


@triton.jit
def _add_products(
    half: Pointer, products: Pointer, n: Int, part_rows: Int, WIDTH: tl.constexpr, TILE: tl.constexpr, RUN: tl.constexpr
) -> None:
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


def half_scatter(X: Array) -> Moments:
    """The caller judges the result's `rounding`; it is large or NaN where the sample misled."""
    place, (n, d) = Place.of(X), X.shape
    xp, width, tile = place.xp, cdiv(d, _TILE) * _TILE, {"ROWS": 8, "COLUMNS": _TILE}
    sample = moments(in_row_order(X[:: n // _SAMPLE_ROWS | 1, :]), None)
    # In a column that the sample shows as constant, any other value overflows.
    spread = np.maximum(np.sqrt(to_host(sample.scatter) / sample.weight), 1e-38)
    origin, factor = xp.astype(sample.mean, xp.float32), place.put((1 / spread).astype(np.float32))

    pairs = (width // _TILE) * (width // _TILE + 1) // 2
    n_parts, block_rows = max(2 * processors(place) // pairs, 1), min(n, max(_COPY_VALUES // width, 1))
    half, products = place.empty((block_rows, width), xp.float16), place.zeros((n_parts, width, width), xp.float32)
    parts, part_rows, slabs = split_rows(X[:block_rows, :], tile, per_processor=48)
    sums = place.zeros((parts, 2, d), xp.float64)
    for span in spans(n, block_rows):
        block = X[span, :]
        Launch(
            _round_at_random,
            parts * slabs,
            block,
            origin,
            factor,
            half,
            sums,
            *block.shape,
            part_rows,
            span.start,
            WIDTH=width,
            **tile,
        )()
        sizes = block.shape[0], cdiv(block.shape[0], n_parts * _RUN) * _RUN
        Launch(_add_products, n_parts * pairs, half, products, *sizes, warps=8, WIDTH=width, TILE=_TILE, RUN=_RUN)()

    (firsts, fourths), unit = xp.reshape(add_parts(sums), (2, d)), 1 / xp.astype(factor, xp.float64)
    upper = xp.triu(xp.reshape(add_parts(products), (width, width))[:d, :d])
    scatter = (upper + xp.triu(upper, k=1).T) - firsts[:, None] * (firsts / n)
    squares = xp.abs(xp.linalg.diagonal(scatter))
    errors = xp.where(xp.isfinite(squares), xp.sqrt(fourths) / (squares + 1e-30), squares)
    mean, scatter = origin + firsts / n * unit, scatter * unit[:, None] * unit
    return Moments(n, mean, scatter, _SUMMING + _ROUNDING * float(xp.max(errors)))
