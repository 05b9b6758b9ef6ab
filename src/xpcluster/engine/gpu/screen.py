"""The float16 copy of rows and centres, and how far its distances can be from the true ones.

Values are moved to an origin, scaled, clamped to float16's range and rounded. Origin and scale come
from a trimmed sample and affect only speed: a row that does not fit just has a large error.
"""

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch, power_of_two

EPS = tl.constexpr(2.0**-23)
_HALF_ROUNDING = tl.constexpr(2.0**-11 * 1.01)
_LARGEST = tl.constexpr(65504.0)
_SAMPLE = 32

BASE_BYTES = 64  # for each row: all that a fit needs without the copy, and with one group of centres
GROUP_BYTES = 12
_SPARE_BYTES = 160 << 20
MOST_GROUPS = 16
WIDEST_SCREEN = 1 << 16  # the error bounds hold up to this many columns


@triton.jit
def to_half(values: Block, frame: Pointer, columns: Block, d: Int) -> tuple[Block, Block, Block]:
    """Scaled values, the same within float16's range, and those rounded. `frame` is the origin, then the scale."""
    scaled = ((values - tl.load(frame + columns, columns < d, 0.0)) * tl.load(frame + d)).to(tl.float32)
    clamped = tl.where(tl.abs(scaled) <= _LARGEST, scaled, tl.where(scaled > 0, _LARGEST, -_LARGEST))
    return scaled, clamped, clamped.to(tl.float16)


@triton.jit
def rounding_length(lost_squared: Block, norm: Block) -> Block:
    """The second term covers the float32 steps before rounding."""
    return tl.sqrt(lost_squared) * 1.01 + tl.sqrt(norm) * (2 * EPS) + 1e-15


@triton.jit
def half_dots(
    X: Pointer, frame: Pointer, half: Pointer, center_half: Pointer, rows: Block, slots: Block, d: Int,
    COPIED: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> Block:  # fmt: skip
    rows = rows.to(tl.int64)[:, None]
    dots = tl.zeros((rows.shape[0], slots.shape[0]), tl.float32)
    for offset in range(0, WIDTH, DEPTH):
        columns = offset + tl.arange(0, DEPTH)
        if COPIED:
            left = tl.load(half + rows * WIDTH + columns[None, :])
        else:
            values = tl.load(X + rows * d + columns[None, :], (columns < d)[None, :], 0.0)
            _, _, left = to_half(values, frame, columns[None, :], d)
        dots = tl.dot(left, tl.load(center_half + slots[None, :] * WIDTH + columns[:, None]), dots)
    return dots


@triton.jit
def allowances(
    norm: Block, error: Block, length: Block, worst: Pointer, WIDTH: tl.constexpr
) -> tuple[Block, Block, Block]:
    """For a centre at about `length` from a row: the error of that distance, the error of its square in
    the tensor cores' sums, and whether the centre may have been clamped.

    `worst` holds the greatest error and squared length of any centre. These are bounded through the row's
    length too, so one far centre does not spoil all rows.
    """
    center_error, center_norm = tl.load(worst), tl.load(worst + 1)
    reach = 1.25 * (tl.sqrt(norm) + length) + WIDTH**0.5 * 2.0**-14
    slack = (norm + tl.minimum(center_norm, reach * reach)) * ((0.75 * WIDTH + 16) * EPS)
    return error + tl.minimum(center_error, reach * _HALF_ROUNDING) + length * (8 * EPS), slack, ~(reach < _LARGEST)


@triton.jit
def _choose_frame(X: Pointer, frame: Pointer, n: Int, d: Int, SAMPLE: tl.constexpr, COLUMNS: tl.constexpr) -> None:
    draws = tl.arange(0, SAMPLE).to(tl.int64)
    rows = ((draws * 1024 + draws * 617 % 1024) * n // (SAMPLE * 1024))[:, None]
    trimmed, whole = tl.zeros((COLUMNS,), tl.float64), tl.zeros((COLUMNS,), tl.float64)
    for offset in range(0, d, COLUMNS):
        columns = offset + tl.arange(0, COLUMNS)
        x = tl.load(X + rows * d + columns[None, :], (columns < d)[None, :], 0.0).to(tl.float64)
        low, high = tl.min(x, 0), tl.max(x, 0)
        # Leave out one least and one greatest value; where nothing lies between them, take the majority's.
        inner = (x > low[None, :]) & (x < high[None, :])
        n_inner, n_low = tl.sum(inner.to(tl.int32), 0), tl.sum((x == low[None, :]).to(tl.int32), 0)
        mean = tl.sum(tl.where(inner, x, 0.0), 0) / tl.maximum(n_inner, 1)
        origin = tl.where(n_inner > 0, mean, tl.where(2 * n_low > SAMPLE, low, high))
        gaps = tl.abs(x - origin[None, :])
        farthest = tl.max(gaps, 0)
        is_farthest = gaps == farthest[None, :]
        lone = tl.sum(is_farthest.to(tl.int32), 0) == 1
        trimmed = tl.maximum(trimmed, tl.where(lone, tl.max(tl.where(is_farthest, 0.0, gaps), 0), farthest))
        whole = tl.maximum(whole, farthest)
        tl.store(frame + columns, origin, columns < d)
    spread = tl.where(tl.max(trimmed, 0) > 0, tl.max(trimmed, 0), tl.max(whole, 0))
    # A power of two that brings the spread to about 16, and that the rows' type can hold.
    limit: tl.constexpr = 120 if X.dtype.element_ty == tl.float32 else 1000
    exponent = tl.where(spread > 0, 1023 + 4 - (spread.to(tl.int64, bitcast=True) >> 52), 0)
    exponent = tl.minimum(tl.maximum(exponent, -limit), limit)
    tl.store(frame + d, ((exponent + 1023) << 52).to(tl.float64, bitcast=True))


@triton.jit
def _round_rows(
    X: Pointer, frame: Pointer, half: Pointer, norms: Pointer, errors: Pointer, n: Int, d: Int, COPIED: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    squares, lost = tl.zeros((ROWS, DEPTH), tl.float32), tl.zeros((ROWS, DEPTH), tl.float32)
    for offset in range(0, WIDTH, DEPTH):
        columns = (offset + tl.arange(0, DEPTH))[None, :]
        values = tl.load(X + rows[:, None] * d + columns, (rows < n)[:, None] & (columns < d), 0.0)
        scaled, _, rounded = to_half(values, frame, columns, d)
        if COPIED:
            tl.store(half + rows[:, None] * WIDTH + columns, rounded, (rows < n)[:, None])
        stored = rounded.to(tl.float32)
        squares += stored * stored
        lost += (scaled - stored) * (scaled - stored)
    norm = tl.sum(squares, 1)
    tl.store(norms + rows, norm, rows < n)
    tl.store(errors + rows, rounding_length(tl.sum(lost, 1), norm), rows < n)


class HalfRows:
    """Each row's squared length and rounding error in float16 and, if memory allows, the copy itself.

    Without the copy, kernels round the rows as they read them.
    """

    def __init__(self, X: Array) -> None:
        self.X, self.place, (n, d) = X, Place.of(X), X.shape
        xp, empty = self.place.xp, self.place.empty
        budget = int(0.6 * X.nbytes / n + _SPARE_BYTES / n)  # Bytes for each row.
        depths = [depth for depth in (64, 32) if 2 * cdiv(d, depth) * depth <= min(budget, 3 * d + 16)]
        self.depth = depths[0] if depths else 16
        self.width = cdiv(d, self.depth) * self.depth
        self.copied = 2 * self.width <= budget
        self.most_groups = min(1 + (budget - 2 * self.width * self.copied) // GROUP_BYTES, MOST_GROUPS)
        try:
            self.half = empty((n * self.copied, self.width), xp.float16)
            empty(n * (BASE_BYTES + GROUP_BYTES * (self.most_groups - 1)) // 4, xp.int32)  # will the rest fit?
        except MemoryError:
            self.half, self.copied, self.most_groups = empty((0, self.width), xp.float16), False, 1
        self.frame, self.norms, self.errors = empty(d + 1, X.dtype), empty(n, xp.float32), empty(n, xp.float32)
        columns = power_of_two(d, 16, 256)
        rows, arrays = 1024 // self.depth, (X, self.frame, self.half, self.norms, self.errors)
        self._steps = (
            Launch(_choose_frame, 1, X, self.frame, n, d, warps=8, SAMPLE=_SAMPLE, COLUMNS=columns),
            Launch(
                _round_rows,
                cdiv(n, rows),
                *arrays,
                n,
                d,
                COPIED=self.copied,
                WIDTH=self.width,
                ROWS=rows,
                DEPTH=self.depth,
            ),
        )
        self.refresh()

    def refresh(self) -> None:
        """Call it after X has changed in place."""
        for step in self._steps:
            step()
