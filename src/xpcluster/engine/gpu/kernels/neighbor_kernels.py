"""Nearest neighbours among points, screened on tensor cores.

Point j belongs to chunk j mod CHUNKS, so consecutive rows, which are often alike, go to different chunks. For
each query and chunk the screen keeps the two least lower bounds. The points with the least are measured in float64.
A query stays undecided only if some chunk's second bound could still win, and then its chunks are swept again.

A query skips the points whose tag is its own or at most `skipped_above` higher. `inverses` holds 1 / (2 w) for each
point, and a squared distance is divided by the sum of two of them if WEIGHTED.
"""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.exact import exact_distances
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.screen import EPS, half_dots

# With rounding errors e, (length − e)² ≥ (1 − SLACK) length² − e² / SLACK: a bound that needs no root.
SLACK = tl.constexpr(2.0**-9)
_NONE = tl.constexpr(0x7F000000)  # The bits of a huge float32, for a point that is skipped.
_TOO_FAR = tl.constexpr(1e38)


@triton.jit
def own_term(norms: Pointer, errors: Pointer, points: Block, WIDTH: tl.constexpr) -> Block:
    """What one point adds to the lower bound of a squared distance."""
    error = tl.load(errors + points)
    return tl.load(norms + points) * (1 - SLACK - (0.75 * WIDTH + 32) * EPS) - error * error * (2 / SLACK)


@triton.jit
def _lower_bounds(
    half: Pointer, norms: Pointer, errors: Pointer, inverses: Pointer, tags: Pointer, rows: Block, members: Block,
    m: Int, skipped_above: Int, WEIGHTED: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """The bounds from `rows` to `members`, and which pairs are not skipped."""
    points = tl.minimum(members, m - 1)
    dots = half_dots(half, half, half, half, rows, points.to(tl.int64), m, True, WIDTH, DEPTH)
    own_terms = own_term(norms, errors, rows, WIDTH)[:, None] + own_term(norms, errors, points, WIDTH)[None, :]
    bounds = tl.maximum(own_terms - dots * (2 - 2 * SLACK), 0.0)
    if WEIGHTED:
        own, other = tl.load(inverses + rows).to(tl.float32), tl.load(inverses + points).to(tl.float32)
        bounds = bounds / (tl.maximum(own, 1e-20)[:, None] + other[None, :])
    above = tl.load(tags + points).to(tl.int32)[None, :] - tl.load(tags + rows).to(tl.int32)[:, None]
    return bounds, (members < m)[None, :] & ((above < 0) | (above > skipped_above))


@triton.jit
def _measure(
    X: Pointer, inverses: Pointer, rows: Block, others: Block, wanted: Block, best: Block, nearest: Block, d: Int,
    WEIGHTED: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    squared = exact_distances(X, X, rows, others, wanted, d, COLUMNS)
    if WEIGHTED:
        squared = squared / (tl.load(inverses + rows) + tl.load(inverses + others, wanted, 1.0))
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
    half: Pointer, norms: Pointer, errors: Pointer, inverses: Pointer, tags: Pointer, queries: Pointer, leasts: Pointer,
    seconds: Pointer, candidates: Pointer, n: Int, m: Int, skipped_above: Int, WEIGHTED: tl.constexpr,
    WIDTH: tl.constexpr, CHUNKS: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    chunk, items = tl.program_id(0) % CHUNKS, tl.program_id(0) // CHUNKS * ROWS + tl.arange(0, ROWS)
    rows, lanes = tl.load(queries + items, items < n, 0), tl.arange(0, SLOTS)
    least, second = tl.full((ROWS,), _NONE, tl.uint32), tl.full((ROWS,), _NONE, tl.uint32)
    start = tl.zeros((ROWS,), tl.int32)
    for first in range(chunk, m, CHUNKS * SLOTS):
        members = first + lanes * CHUNKS
        bounds, is_allowed = _lower_bounds(
            half, norms, errors, inverses, tags, rows, members, m, skipped_above, WEIGHTED, WIDTH, DEPTH
        )
        # The low bits hold the lane, so one minimum gives both bound and position. After subtracting best + 1, the
        # best wraps round to the greatest unsigned number, so another minimum gives the second best.
        bits = tl.where(is_allowed, bounds.to(tl.int32, bitcast=True) & (0x80000000 - SLOTS), _NONE)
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
    X: Pointer, frame: Pointer, inverses: Pointer, queries: Pointer, leasts: Pointer, seconds: Pointer,
    candidates: Pointer, results: Pointer, n: Int, d: Int, WEIGHTED: tl.constexpr, CHUNKS: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """`results` has three rows: the nearest point, its squared distance, and whether the query is undecided."""
    items, chunks = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, CHUNKS)[None, :]
    rows, cells = tl.load(queries + items, items < n, 0), items[:, None] * CHUNKS + chunks
    waiting = tl.load(leasts + cells, (items < n)[:, None], 2 * _TOO_FAR)
    best, nearest = tl.full((ROWS,), float("inf"), tl.float64), tl.zeros((ROWS,), tl.int32)
    wanted = tl.min(waiting, 1) < _TOO_FAR
    while tl.max(wanted.to(tl.int32), 0) > 0:
        chunk = tl.min(tl.where(waiting == tl.min(waiting, 1)[:, None], chunks, CHUNKS), 1)
        others = tl.load(candidates + items * CHUNKS + chunk, wanted, 0)
        best, nearest = _measure(X, inverses, rows, others, wanted, best, nearest, d, WEIGHTED, COLUMNS)
        waiting = tl.where(chunks == chunk[:, None], 2 * _TOO_FAR, waiting)
        wanted = tl.min(waiting, 1) < _to_beat(best, frame, d)
    is_undecided = tl.min(tl.load(seconds + cells, (items < n)[:, None], 0.0), 1) < _to_beat(best, frame, d)
    tl.store(results + items, nearest.to(tl.float64), items < n)
    tl.store(results + n + items, best, items < n)
    tl.store(results + 2 * n + items, is_undecided.to(tl.float64), items < n)


@triton.jit
def sweep_chunks(
    half: Pointer, norms: Pointer, errors: Pointer, inverses: Pointer, tags: Pointer, X: Pointer, frame: Pointer,
    queries: Pointer, best_so_far: Pointer, results: Pointer, n: Int, m: Int, d: Int, skipped_above: Int,
    WEIGHTED: tl.constexpr, WIDTH: tl.constexpr, CHUNKS: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr,
    DEPTH: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Measure each point that may beat `best_so_far`. `results` gets each chunk's nearest and its squared distance."""
    chunk, items = tl.program_id(0) % CHUNKS, tl.program_id(0) // CHUNKS * ROWS + tl.arange(0, ROWS)
    rows, best = tl.load(queries + items, items < n, 0), tl.load(best_so_far + items, items < n, 0.0)
    nearest = tl.full((ROWS,), -1, tl.int32)
    for first in range(chunk, m, CHUNKS * SLOTS):
        members = first + tl.arange(0, SLOTS) * CHUNKS
        bounds, is_allowed = _lower_bounds(
            half, norms, errors, inverses, tags, rows, members, m, skipped_above, WEIGHTED, WIDTH, DEPTH
        )
        near = is_allowed & (bounds < _to_beat(best, frame, d)[:, None])
        waiting = tl.where(near, members[None, :], m)
        for _ in range(tl.max(tl.sum(near.to(tl.int32), 1), 0)):
            others = tl.min(waiting, 1)
            waiting = tl.where(waiting == others[:, None], m, waiting)
            best, nearest = _measure(X, inverses, rows, others, others < m, best, nearest, d, WEIGHTED, COLUMNS)
    tl.store(results + items * CHUNKS + chunk, nearest.to(tl.float64), items < n)
    tl.store(results + (n + items) * CHUNKS + chunk, best, items < n)
