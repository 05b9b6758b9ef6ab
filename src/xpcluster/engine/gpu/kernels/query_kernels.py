"""Screening all pairs of queries and points for those that a search must measure.

`points` holds the m indexed points and then the queries. They are a float16 copy, whose products on tensor cores
bound the squared distances. Or, if DIRECT, they are float64 with a row for each of the `depth` columns, and are
measured by differences. Floors, cores and limits are squared and scaled as those distances are. A point that never
counts has the group −2. Each block of queries is shared by `splits` programs, which take the tiles of points in turn.
"""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.kernels.neighbor_kernels import SLACK, own_term
from xpcluster.engine.gpu.screen import EPS, half_dots


@triton.jit
def _upper_term(norms: Pointer, errors: Pointer, points: Block, WIDTH: tl.constexpr) -> Block:
    """What one point adds to the upper bound of a squared distance."""
    error = tl.load(errors + points)
    return tl.load(norms + points) * (1 + SLACK + (WIDTH + 48) * EPS) + error * error * (2 / SLACK + 4)


@triton.jit
def _bounds(
    points: Pointer, norms: Pointer, errors: Pointer, rows: Block, members: Block, n_points: Int, depth: Int,
    DIRECT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
) -> tuple[Block, Block]:  # fmt: skip
    """Lower and upper bounds of the squared distances."""
    if DIRECT:
        lower, column = tl.zeros((rows.shape[0], members.shape[0]), tl.float64), points
        for _ in range(depth):
            gaps = tl.load(column + rows)[:, None] - tl.load(column + members)[None, :]
            lower += gaps * gaps
            column += n_points
        upper = lower
    else:
        dots = half_dots(points, points, points, points, rows, members.to(tl.int64), depth, True, WIDTH, DEPTH)
        lower = own_term(norms, errors, rows, WIDTH)[:, None] + own_term(norms, errors, members, WIDTH)[None, :]
        lower -= dots * (2 - 2 * SLACK)
        upper = _upper_term(norms, errors, rows, WIDTH)[:, None] + _upper_term(norms, errors, members, WIDTH)[None, :]
        upper -= dots * (2 + 2 * SLACK)
    return lower, upper


@triton.jit
def _is_allowed(groups: Pointer, rows: Block, members: Block, m: Int) -> Block:
    others = tl.load(groups + members, members < m, -2)[None, :]
    return (others != -2) & (others != tl.load(groups + rows)[:, None])


@triton.jit
def least_by_lane(
    points: Pointer, norms: Pointer, errors: Pointer, cores: Pointer, groups: Pointer, leasts: Pointer, first: Int,
    n: Int, m: Int, n_points: Int, depth: Int, splits: Int, DIRECT: tl.constexpr, WIDTH: tl.constexpr,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    """The least upper bound of max(distance, core) in each of a query's splits × SLOTS lanes.

    No point is in two lanes, so the k-th least of these is no less than the k-th neighbour's value.
    """
    split, items = tl.program_id(0) % splits, tl.program_id(0) // splits * ROWS + tl.arange(0, ROWS)
    rows, lanes = first + tl.minimum(items, n - 1), tl.arange(0, SLOTS)
    least = tl.full((ROWS, SLOTS), float("inf"), leasts.dtype.element_ty)
    for start in range(split * SLOTS, m, splits * SLOTS):
        members = tl.minimum(start + lanes, m - 1)
        upper = _bounds(points, norms, errors, rows, members, n_points, depth, DIRECT, WIDTH, DEPTH)[1]
        upper = tl.maximum(upper, tl.load(cores + members)[None, :])
        least = tl.where(_is_allowed(groups, rows, start + lanes, m), tl.minimum(least, upper), least)
    tl.store(leasts + (items[:, None] * splits + split) * SLOTS + lanes[None, :], least, (items < n)[:, None])


@triton.jit
def list_pairs(
    points: Pointer, norms: Pointer, errors: Pointer, cores: Pointer, groups: Pointer, limits: Pointer,
    insides: Pointer, weights: Pointer, sums: Pointer, cells: Pointer, count: Pointer, capacity: Int, first: Int,
    n: Int, m: Int, n_points: Int, depth: Int, splits: Int, WEIGH: tl.constexpr, DIRECT: tl.constexpr,
    WIDTH: tl.constexpr, DEPTH: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    """Append query × m + point to `cells` for each pair that may be within its limit, and count all such pairs.

    With WEIGH, the points that are surely nearer than `insides` are not listed. Their weights go to `sums`.
    """
    split, items = tl.program_id(0) % splits, tl.program_id(0) // splits * ROWS + tl.arange(0, ROWS)
    rows, lanes = first + tl.minimum(items, n - 1), tl.arange(0, SLOTS)
    limit, total = tl.load(limits + items, items < n, -1.0)[:, None], tl.zeros((ROWS,), tl.float64)
    for start in range(split * SLOTS, m, splits * SLOTS):
        members = tl.minimum(start + lanes, m - 1)
        lower, upper = _bounds(points, norms, errors, rows, members, n_points, depth, DIRECT, WIDTH, DEPTH)
        is_near = _is_allowed(groups, rows, start + lanes, m) & (
            tl.maximum(lower, tl.load(cores + members)[None, :]) <= limit
        )
        if WEIGH:
            is_inside = is_near & (upper < tl.load(insides + items, items < n, -1.0)[:, None])
            total += tl.sum(tl.where(is_inside, tl.load(weights + members)[None, :], 0.0), 1)
            is_near = is_near & ~is_inside
        n_near = tl.sum(is_near.to(tl.int32), 1)
        most = tl.max(n_near, 0)
        if most > 0:
            places = tl.atomic_add(count + items * 0, n_near.to(tl.int64), n_near > 0, sem="relaxed")
            waiting = tl.where(is_near, lanes[None, :], SLOTS)
            for turn in range(most):
                lane = tl.min(waiting, 1)
                waiting = tl.where(waiting == lane[:, None], SLOTS, waiting)
                cell = items.to(tl.int64) * m + start + lane
                tl.store(cells + places + turn, cell, (lane < SLOTS) & (places + turn < capacity))
    if WEIGH:
        tl.store(sums + items * splits + split, total, items < n)
