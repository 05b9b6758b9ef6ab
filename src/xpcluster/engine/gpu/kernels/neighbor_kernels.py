"""Nearest neighbours among points, screened on tensor cores.

Point j belongs to chunk j mod CHUNKS, so that rows which follow each other fall apart. For each query and
chunk the screen keeps the two least lower bounds. The least are measured in float64; a query is left open
only if a chunk's second could still win.
"""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.exact import exact_distances
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.screen import EPS, half_dots

# With rounding errors e, (length − e)² ≥ (1 − GIVE) length² − e² / GIVE: a bound that needs no root.
_GIVE = tl.constexpr(2.0**-9)
_NONE = tl.constexpr(0x7F000000)  # the bits of a huge float32, for a point that does not count
_TOO_FAR = tl.constexpr(1e38)


@triton.jit
def _share(norms: Pointer, errors: Pointer, points: Block, WIDTH: tl.constexpr) -> Block:
    """What one point adds to the lower bound of a squared distance."""
    error = tl.load(errors + points)
    return tl.load(norms + points) * (1 - _GIVE - (0.75 * WIDTH + 32) * EPS) - error * error * (2 / _GIVE)


@triton.jit
def _lower_bounds(
    half: Pointer, norms: Pointer, errors: Pointer, halves: Pointer, tags: Pointer, rows: Block, members: Block,
    m: Int, reach: Int, WARD: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """The bounds from `rows` to `members`, and which pairs count."""
    points = tl.minimum(members, m - 1)
    dots = half_dots(half, half, half, half, rows, points.to(tl.int64), m, True, WIDTH, DEPTH)
    shares = _share(norms, errors, rows, WIDTH)[:, None] + _share(norms, errors, points, WIDTH)[None, :]
    bounds = tl.maximum(shares - dots * (2 - 2 * _GIVE), 0.0)
    if WARD:
        own, other = tl.load(halves + rows).to(tl.float32), tl.load(halves + points).to(tl.float32)
        bounds = bounds / (tl.maximum(own, 1e-20)[:, None] + other[None, :])
    above = tl.load(tags + points).to(tl.int32)[None, :] - tl.load(tags + rows).to(tl.int32)[:, None]
    return bounds, (members < m)[None, :] & ((above < 0) | (above > reach))


@triton.jit
def _measure(
    X: Pointer, halves: Pointer, rows: Block, others: Block, wanted: Block, best: Block, nearest: Block, d: Int,
    WARD: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    squared = exact_distances(X, X, rows, others, wanted, d, COLUMNS)
    if WARD:
        squared = squared / (tl.load(halves + rows) + tl.load(halves + others, wanted, 1.0))
    is_nearer = wanted & (squared < best)
    return tl.where(is_nearer, squared, best), tl.where(is_nearer, others, nearest)


@triton.jit
def _to_beat(best: Block, frame: Pointer, d: Int) -> Block:
    """The bound below which a point may be nearer than `best`."""
    scale = tl.load(frame + d)
    limit = tl.minimum((best * scale * scale).to(tl.float32) * (1 + 16 * EPS) + 1e-37, _TOO_FAR)
    return tl.where(best > 0, limit, 0.0)


@triton.jit
def screen_chunks(
    half: Pointer, norms: Pointer, errors: Pointer, halves: Pointer, tags: Pointer, queries: Pointer, leasts: Pointer,
    seconds: Pointer, candidates: Pointer, n: Int, m: Int, reach: Int, WARD: tl.constexpr, WIDTH: tl.constexpr,
    CHUNKS: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    chunk, items = tl.program_id(0) % CHUNKS, tl.program_id(0) // CHUNKS * ROWS + tl.arange(0, ROWS)
    rows, lanes = tl.load(queries + items, items < n, 0), tl.arange(0, SLOTS)
    least, second = tl.full((ROWS,), _NONE, tl.uint32), tl.full((ROWS,), _NONE, tl.uint32)
    start = tl.zeros((ROWS,), tl.int32)
    for first in range(chunk, m, CHUNKS * SLOTS):
        members = first + lanes * CHUNKS
        bounds, counts = _lower_bounds(half, norms, errors, halves, tags, rows, members, m, reach, WARD, WIDTH, DEPTH)
        # As in the k-means screen: the lane rides in the low bits, and the least wraps round to leave the second.
        bits = tl.where(counts, bounds.to(tl.int32, bitcast=True) & (0x80000000 - SLOTS), _NONE)
        packed = (bits | lanes[None, :]).to(tl.uint32)
        best = tl.min(packed, 1)
        next_best = tl.min(packed - (best + 1)[:, None], 1) + (best + 1)
        second = tl.minimum(tl.minimum(second, next_best), tl.maximum(least, best))
        start, least = tl.where(best < least, first, start), tl.minimum(least, best)
    cells, lane = items * CHUNKS + chunk, least % SLOTS
    tl.store(leasts + cells, (least - lane).to(tl.float32, bitcast=True), items < n)
    tl.store(seconds + cells, (second - second % SLOTS).to(tl.float32, bitcast=True), items < n)
    tl.store(candidates + cells, start + lane.to(tl.int32) * CHUNKS, items < n)


@triton.jit
def pick_nearest(
    X: Pointer, frame: Pointer, halves: Pointer, queries: Pointer, leasts: Pointer, seconds: Pointer,
    candidates: Pointer, results: Pointer, n: Int, d: Int, WARD: tl.constexpr, CHUNKS: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """`results` has three rows: the nearest point, its squared distance, and whether the query is still open."""
    items, chunks = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, CHUNKS)[None, :]
    rows, cells = tl.load(queries + items, items < n, 0), items[:, None] * CHUNKS + chunks
    waiting = tl.load(leasts + cells, (items < n)[:, None], 2 * _TOO_FAR)
    best, nearest = tl.full((ROWS,), float("inf"), tl.float64), tl.zeros((ROWS,), tl.int32)
    wanted = tl.min(waiting, 1) < _TOO_FAR
    while tl.max(wanted.to(tl.int32), 0) > 0:
        chunk = tl.min(tl.where(waiting == tl.min(waiting, 1)[:, None], chunks, CHUNKS), 1)
        others = tl.load(candidates + items * CHUNKS + chunk, wanted, 0)
        best, nearest = _measure(X, halves, rows, others, wanted, best, nearest, d, WARD, COLUMNS)
        waiting = tl.where(chunks == chunk[:, None], 2 * _TOO_FAR, waiting)
        wanted = tl.min(waiting, 1) < _to_beat(best, frame, d)
    is_open = tl.min(tl.load(seconds + cells, (items < n)[:, None], 0.0), 1) < _to_beat(best, frame, d)
    tl.store(results + items, nearest.to(tl.float64), items < n)
    tl.store(results + n + items, best, items < n)
    tl.store(results + 2 * n + items, is_open.to(tl.float64), items < n)


@triton.jit
def sweep_chunks(
    half: Pointer, norms: Pointer, errors: Pointer, halves: Pointer, tags: Pointer, X: Pointer, frame: Pointer,
    queries: Pointer, known: Pointer, results: Pointer, n: Int, m: Int, d: Int, reach: Int, WARD: tl.constexpr,
    WIDTH: tl.constexpr, CHUNKS: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr, DEPTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Measure every point that may beat `known`. `results` gets each chunk's nearest, then its squared distance."""
    chunk, items = tl.program_id(0) % CHUNKS, tl.program_id(0) // CHUNKS * ROWS + tl.arange(0, ROWS)
    rows, best = tl.load(queries + items, items < n, 0), tl.load(known + items, items < n, 0.0)
    nearest = tl.full((ROWS,), -1, tl.int32)
    for first in range(chunk, m, CHUNKS * SLOTS):
        members = first + tl.arange(0, SLOTS) * CHUNKS
        bounds, counts = _lower_bounds(half, norms, errors, halves, tags, rows, members, m, reach, WARD, WIDTH, DEPTH)
        near = counts & (bounds < _to_beat(best, frame, d)[:, None])
        waiting = tl.where(near, members[None, :], m)
        for _ in range(tl.max(tl.sum(near.to(tl.int32), 1), 0)):
            others = tl.min(waiting, 1)
            waiting = tl.where(waiting == others[:, None], m, waiting)
            best, nearest = _measure(X, halves, rows, others, others < m, best, nearest, d, WARD, COLUMNS)
    tl.store(results + items * CHUNKS + chunk, nearest.to(tl.float64), items < n)
    tl.store(results + (n + items) * CHUNKS + chunk, best, items < n)
