"""The steps that relabel rows for moved centres.

Centres lie in slots, in groups of neighbours. Each row has an upper bound on the distance to its own
centre, and for each group a lower bound on the distance to all others in it (Yinyang k-means). Work
lists, one for each group, stay on the device with their lengths. A row's label is the low bits of its key.
"""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.exact import exact_distances
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.screen import EPS, MOST_GROUPS, allowances, half_dots, rounding_length, to_half

_GROUPS = tl.constexpr(MOST_GROUPS)
# `counts` holds the lengths of the screen's lists, then those of the open rows' lists.
_OPEN = _GROUPS
# `maxima` holds each group's greatest shift, then the greatest error and squared length of any centre.
_CENTERS = _GROUPS
_NONE = tl.constexpr(0x7F000000)  # the bits of a huge float32


@triton.jit
def _append(lists: Pointer, counts: Pointer, n: Int, groups: Block, rows: Block, wanted: Block) -> None:
    """Add each row to the list of each group where `wanted`."""
    ones = wanted.to(tl.int32)
    added = tl.sum(ones, 1)
    starts = tl.atomic_add(counts + groups, added, added > 0, sem="relaxed")
    cells = lists + (groups.to(tl.int64) * n + starts)[:, None] + (tl.cumsum(ones, 1) - 1)
    tl.store(cells, tl.broadcast_to(rows[None, :], wanted.shape), wanted)


@triton.jit
def _share_of_list(
    lists: Pointer, counts: Pointer, n: Int, n_groups: Int, ROWS: tl.constexpr
) -> tuple[Int, Pointer, Int, Int]:
    """This program's group, its list, and whole tiles of it. Lists are roughly in row order, so that
    neighbouring programs read the same rows for different groups, and share them in the cache."""
    group, share, n_shares = tl.program_id(0) % n_groups, tl.program_id(0) // n_groups, tl.num_programs(0) // n_groups
    length = tl.load(counts + group)
    tiles = tl.cdiv(length, ROWS).to(tl.int64)
    start, stop = (tiles * share // n_shares).to(tl.int32), (tiles * (share + 1) // n_shares).to(tl.int32)
    return group, lists + group.to(tl.int64) * n, start * ROWS, tl.minimum(stop * ROWS, length)


@triton.jit
def prepare(
    incoming: Pointer, centers: Pointer, frame: Pointer, label_of: Pointer, center_half: Pointer, center_norms: Pointer,
    shifts: Pointer, maxima: Pointer, counts: Pointer, k: Int, d: Int, group_size: Int, WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Take in one slot's new centre: how far it went, and its float16 copy."""
    slot = tl.program_id(0)
    label = tl.load(label_of + slot)
    moved = tl.zeros((COLUMNS,), tl.float64)
    squares, lost = tl.zeros((COLUMNS,), tl.float32), tl.zeros((COLUMNS,), tl.float32)
    for offset in range(0, WIDTH, COLUMNS):
        columns = offset + tl.arange(0, COLUMNS)
        cells, inside = label.to(tl.int64) * d + columns, columns < tl.where(slot < k, d, 0)
        new, old = tl.load(incoming + cells, inside, 0.0), tl.load(centers + cells, inside, 0.0)
        step = (new.to(tl.float64) - old.to(tl.float64)) * tl.load(frame + d).to(tl.float64)
        moved += step * step
        tl.debug_barrier()  # several warps may read what one writes
        tl.store(centers + cells, new, inside)
        _, clamped, rounded = to_half(new, frame, columns, d)
        clamped, stored = tl.where(inside, clamped, 0.0), tl.where(inside, rounded.to(tl.float32), 0.0)
        tl.store(center_half + slot * WIDTH + columns, stored.to(tl.float16), columns < WIDTH)
        squares += stored * stored
        lost += (clamped - stored) * (clamped - stored)
    norm, shift = tl.sum(squares, 0), (tl.sqrt(tl.sum(moved, 0)) * (1 + 4 * EPS)).to(tl.float32)
    tl.store(center_norms + slot, tl.where(slot < k, norm, 1e30))
    tl.store(shifts + label, shift, slot < k)
    tl.atomic_max(maxima + slot // group_size, shift, sem="relaxed")
    tl.atomic_max(maxima + _CENTERS, rounding_length(tl.sum(lost, 0), norm), sem="relaxed")
    tl.atomic_max(maxima + _CENTERS + 1, norm, sem="relaxed")
    if slot == 0:
        tl.store(counts + _OPEN + tl.arange(0, _GROUPS), 0)


@triton.jit
def sift(
    keys: Pointer, upper: Pointer, lower: Pointer, screened: Pointer, group_of: Pointer, shifts: Pointer,
    maxima: Pointer, lists: Pointer, counts: Pointer, n: Int, n_groups: Int, label_mask: Int, n_known: Int,
    GROUPS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Loosen the bounds by the centres' moves. List each row for the groups that now cross, and for its own."""
    rows, groups = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, GROUPS)
    known = rows < n_known
    label = tl.load(keys + rows, known, 0) & label_mask
    high = (tl.load(upper + rows, known, 0.0) + tl.load(shifts + label)) * (1 + 2 * EPS)
    cells = lower + groups.to(tl.int64)[:, None] * n + rows[None, :]
    inside = (groups < n_groups)[:, None] & (rows < n)[None, :]
    low = (tl.load(cells, inside & known[None, :], 0.0) - tl.load(maxima + groups)[:, None]) * (1 - 2 * EPS)
    crossed = inside & ~(low > high[None, :])
    bits = tl.sum(crossed.to(tl.int32) << groups[:, None], 0)
    bits = tl.where(bits != 0, bits | (1 << tl.load(group_of + label)), 0)
    tl.store(cells, low, inside)
    tl.store(upper + rows, high, rows < n)
    tl.store(screened + rows, bits, rows < n)
    _append(lists, counts, n, groups, rows, (bits[None, :] >> groups[:, None]) & 1 != 0)


@triton.jit
def _at_most(
    packed: Block, norm: Block, error: Block, maxima: Pointer, WIDTH: tl.constexpr, SLOT_MASK: tl.constexpr
) -> Block:
    squared = packed.to(tl.float32, bitcast=True) * (1 + (SLOT_MASK + 4) * EPS)
    margin, slack, clamped = allowances(norm, error, tl.sqrt(squared), maxima + _CENTERS, WIDTH)
    return tl.where(clamped, float("inf"), tl.sqrt(squared + slack) + margin)


@triton.jit
def _at_least(
    squared: Block, norm: Block, error: Block, maxima: Pointer, WIDTH: tl.constexpr, SLOT_MASK: tl.constexpr
) -> Block:
    margin, slack, _ = allowances(norm, error, tl.sqrt(squared), maxima + _CENTERS, WIDTH)
    return tl.sqrt(tl.maximum(squared * (1 - (SLOT_MASK + 4) * EPS) - slack, 0.0)) - margin


@triton.jit
def _record(
    keys: Pointer, upper: Pointer, limits: Pointer, maxima: Pointer, rows: Block, active: Block, is_open: Block,
    label: Block, label_mask: Int, high: Block, norm: Block, error: Block, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """An undecided row gets a key that any measured key beats.

    It also gets the greatest float16 distance that a centre within `high` of it can have.
    """
    margin, slack, _ = allowances(norm, error, high + error, maxima + _CENTERS, WIDTH)
    tl.store(limits + rows, (high + margin) * (high + margin) * (1 + 4 * EPS) + slack, is_open)
    tl.store(keys + rows, tl.where(is_open, 0x7FFFFFFFFFFFFFFF - label_mask.to(tl.int64), 0) | label, active)
    tl.store(upper + rows, high, active)


@triton.jit
def screen(
    X: Pointer, frame: Pointer, half: Pointer, norms: Pointer, center_half: Pointer, center_norms: Pointer,
    label_of: Pointer, maxima: Pointer, errors: Pointer, lists: Pointer, open_lists: Pointer, counts: Pointer,
    keys: Pointer, upper: Pointer, lower: Pointer, seconds: Pointer, n: Int, d: Int, n_groups: Int, label_mask: Int,
    ALONE: tl.constexpr, COPIED: tl.constexpr, WIDTH: tl.constexpr, GROUP: tl.constexpr, SLOT_MASK: tl.constexpr,
    ROWS: tl.constexpr, SLOTS: tl.constexpr, DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """The two least float16 squared distances from each listed row to its group, with the slot in the low bits.

    A group that is ALONE judges them at once; otherwise `decide` does.
    """
    group, listed, start, stop = _share_of_list(lists, counts, n, n_groups, ROWS)
    resident: tl.constexpr = COPIED and GROUP == SLOTS and WIDTH == DEPTH
    if resident:  # one tile holds the whole group, so rows stream past it
        columns = tl.arange(0, WIDTH)
        right = tl.load(center_half + (group * GROUP + tl.arange(0, GROUP))[None, :] * WIDTH + columns[:, None])
    for item in range(start, stop, ROWS):
        valid = item + tl.arange(0, ROWS) < stop
        rows = tl.load(listed + item + tl.arange(0, ROWS), valid, 0)
        norm = tl.load(norms + rows)
        least, second = tl.full((ROWS,), _NONE, tl.uint32), tl.full((ROWS,), _NONE, tl.uint32)
        for first in range(0, GROUP, SLOTS):
            members = first + tl.arange(0, SLOTS)
            slots = group * GROUP + members
            if resident:
                dots = tl.dot(tl.load(half + rows.to(tl.int64)[:, None] * WIDTH + columns[None, :]), right)
            else:
                dots = half_dots(X, frame, half, center_half, rows, slots, d, COPIED, WIDTH, DEPTH)
            squared = (tl.load(center_norms + slots)[None, :] - 2 * dots) + norm[:, None]
            # Without their sign, floats are ordered as their bits are.
            packed = (squared.to(tl.uint32, bitcast=True) & (0x7FFFFFFF - SLOT_MASK)) | members.to(tl.uint32)[None, :]
            best = tl.min(packed, 1)
            # Subtracting one more than the least makes it wrap round, so the minimum is then the second least.
            next_best = tl.min(packed - (best + 1)[:, None], 1) + (best + 1)
            second = tl.minimum(tl.minimum(second, next_best), tl.maximum(least, best))
            least = tl.minimum(least, best)
        if ALONE:
            error = tl.load(errors + rows)
            high = _at_most(least, norm, error, maxima, WIDTH, SLOT_MASK)
            low = _at_least(second.to(tl.float32, bitcast=True), norm, error, maxima, WIDTH, SLOT_MASK)
            is_open, label = valid & ~(low > high), tl.load(label_of + (least & SLOT_MASK))
            tl.store(lower + rows, tl.where(is_open, 0.0, low), valid)
            _record(keys, upper, seconds, maxima, rows, valid, is_open, label, label_mask, high, norm, error, WIDTH)
            _append(open_lists, counts + _OPEN, n, tl.arange(0, 1), rows, is_open[None, :])
        else:
            tl.store(lower + group.to(tl.int64) * n + rows, least.to(tl.float32, bitcast=True), valid)
            tl.store(seconds + group.to(tl.int64) * n + rows, second.to(tl.float32, bitcast=True), valid)


@triton.jit
def decide(
    norms: Pointer, errors: Pointer, maxima: Pointer, label_of: Pointer, screened: Pointer, keys: Pointer,
    upper: Pointer, lower: Pointer, seconds: Pointer, lists: Pointer, counts: Pointer, n: Int, label_mask: Int,
    WIDTH: tl.constexpr, GROUP: tl.constexpr, SLOT_MASK: tl.constexpr, GROUPS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Bring each row's results together from its groups, and judge them."""
    rows, groups = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, GROUPS)
    bits = tl.load(screened + rows, rows < n, 0)
    active, hit = bits != 0, (bits[None, :] >> groups[:, None]) & 1 != 0
    cells = lower + groups.to(tl.int64)[:, None] * n + rows[None, :]
    found = tl.load(cells, hit, 3e38)
    packed = found.to(tl.int32, bitcast=True)
    least = tl.min(packed, 0)
    group = tl.min(tl.where(packed == least[None, :], groups[:, None], GROUPS), 0)
    won = groups[:, None] == group[None, :]
    second = tl.load(seconds + group.to(tl.int64) * n + rows, active, 0.0)
    norm, error = tl.load(norms + rows, active, 0.0), tl.load(errors + rows, active, 0.0)
    high = _at_most(least, norm, error, maxima, WIDTH, SLOT_MASK)
    low = _at_least(tl.where(won, second[None, :], found), norm[None, :], error[None, :], maxima, WIDTH, SLOT_MASK)
    contested = hit & ~(low > high[None, :])
    is_open = tl.max(contested.to(tl.int32), 0) > 0
    label = tl.load(label_of + group * GROUP + (least & SLOT_MASK), active, 0)
    tl.debug_barrier()  # several warps may read what one writes
    tl.store(cells, tl.where(won & is_open[None, :], 0.0, low), hit)
    _record(keys, upper, seconds, maxima, rows, active, is_open, label, label_mask, high, norm, error, WIDTH)
    _append(lists, counts + _OPEN, n, groups, rows, (contested | won) & is_open[None, :])


@triton.jit
def settle(
    X: Pointer, frame: Pointer, half: Pointer, norms: Pointer, center_half: Pointer, center_norms: Pointer,
    label_of: Pointer, maxima: Pointer, centers: Pointer, lists: Pointer, counts: Pointer, limits: Pointer,
    keys: Pointer, n: Int, k: Int, d: Int, n_groups: Int, label_mask: Int, COPIED: tl.constexpr, WIDTH: tl.constexpr,
    GROUP: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr, DEPTH: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """Measure each open row in float64 against every centre that may be its nearest; the least key wins."""
    group, listed, start, stop = _share_of_list(lists, counts + _OPEN, n, n_groups, ROWS)
    for item in range(start, stop, ROWS):
        valid = item + tl.arange(0, ROWS) < stop
        rows = tl.load(listed + item + tl.arange(0, ROWS), valid, 0)
        norm, limit = tl.load(norms + rows), tl.load(limits + rows)
        best = tl.full((ROWS,), 0x7FFFFFFFFFFFFFFF, tl.int64)
        for first in range(0, GROUP, SLOTS):
            slots = group * GROUP + first + tl.arange(0, SLOTS)
            dots = half_dots(X, frame, half, center_half, rows, slots, d, COPIED, WIDTH, DEPTH)
            squared = (tl.load(center_norms + slots)[None, :] - 2 * dots) + norm[:, None]
            near = valid[:, None] & (slots < k)[None, :] & ~(squared > limit[:, None])
            waiting = tl.where(near, slots[None, :], k)
            for _ in range(tl.max(tl.sum(near.to(tl.int32), 1), 0)):
                slot = tl.min(waiting, 1)
                waiting = tl.where(waiting == slot[:, None], k, waiting)
                label = tl.load(label_of + slot, slot < k, 0)
                bits = exact_distances(X, centers, rows, label, slot < k, d, COLUMNS).to(tl.int64, bitcast=True)
                key = (bits & ~label_mask.to(tl.int64)) | label.to(tl.int64)
                best = tl.where(slot < k, tl.minimum(best, key), best)
        tl.atomic_min(keys + rows, best, valid, sem="relaxed")
    if tl.program_id(0) == 0:  # ready for the next round
        tl.store(counts + tl.arange(0, _GROUPS), 0)
        tl.store(maxima + tl.arange(0, 2 * _GROUPS), 0.0)
