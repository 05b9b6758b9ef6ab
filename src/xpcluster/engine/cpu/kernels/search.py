"""Finding each row's nearest centre, skipping what bounds rule out.

Each row has an upper bound on the distance to its own centre and, for each group of centres, a lower
bound on the distance to all others in it. One group gives Hamerly's method, groups of one Elkan's.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.addresses import address_of, ask_at, run_at
from xpcluster.engine.cpu.kernels.distances import exact_total, make_tile, measure_four, measure_tile
from xpcluster.engine.cpu.kernels.formulas import root
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import (
    has_room_for_eight_sums,
    if_less,
    lanes,
    lanes_not_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    store,
    value_at,
    zeros,
)
from xpcluster.engine.cpu.screen import Screen

BLOCK_ROWS = 2048  # their bounds stay in the cache from one step to the next
_FEW_SLOTS, _TILES_AFTER_A_MISS = 8, 8
# In a tile, a row is measured against about so many centres in the time that one takes for a row by itself: directly,
# through the screen, and through the screen with wide registers. A row with more open centres goes into a tile.
_TILE_GAIN, _SCREEN_GAIN, _WIDE_SCREEN_GAIN = 3, 10, 24


class Bounds(NamedTuple):
    labels: HostArray
    upper: HostArray
    lower: HostArray  # padded to whole vectors with infinity; with one group (N, 1), and less the upper bound


class Layout(NamedTuple):
    """The centres in slots, group after group."""

    table: HostArray
    label_of: HostArray  # by slot
    slot_of: HostArray  # by label
    group_size: int
    formula: Formula  # a norm of the gap, or its square
    screen: Screen


class Moves(NamedTuple):
    own: HostArray  # how far each label's centre went; with one group, plus the farthest that another went
    groups: HostArray  # the farthest in each group


class Rounding(NamedTuple):
    """Allowances that keep every bound on the safe side, in the rows' type."""

    of_distance: Any
    grow: Any
    shrink: Any
    underflow: Any
    largest: Any

    @staticmethod
    @lru_cache
    def of(dtype: Any, d: int) -> "Rounding":
        info = np.finfo(dtype)
        return Rounding(info.eps * (d + 8), 1 + 2 * info.eps, 1 - 2 * info.eps, info.tiny * d, info.max)


def make_spare(layout: Layout) -> HostArray:
    """A buffer for the slots that one row is measured against, then for a block's undecided rows."""
    return np.empty(len(layout.table) + layout.group_size + _FEW_SLOTS + 4 + BLOCK_ROWS, np.int32)


def search_address(X: HostArray, bounds: Bounds, layout: Layout, rounding: Rounding) -> int:
    """The address of `search_all`."""
    return address_of(
        search_all,
        (X.dtype, type(layout.formula), type(layout.formula.p)),
        lambda: (X, np.empty(0, np.int32), bounds, layout, rounding, make_tile(layout.table), 0),
    )


@kernel
def measure_moves(
    shifts: HostArray, label_of: HostArray, size: int, allowance: float, own: HostArray, groups: HostArray
) -> None:
    """Fill in `Moves` from how far each centre went."""
    farthest = second = 0.0
    for slot, label in enumerate(label_of):
        shift = shifts[label] * (1 + np.float64(allowance))
        own[label], groups[slot // size] = shift, max(shift, groups[slot // size] if slot % size else 0)
        farthest, second = max(farthest, shift), max(second, min(farthest, shift))
    for label in range(own.size if groups.size == 1 else 0):
        shift = shifts[label] * (1 + np.float64(allowance))
        own[label] = shift + (second if shift == farthest else farthest)


@helper
def _above(formula: Formula, squared: Any, rounding: Rounding) -> Any:
    return root(formula, squared + squared * rounding.of_distance + rounding.underflow)


@helper
def _below(formula: Formula, squared: Any, rounding: Rounding) -> Any:
    finite = minimum(squared, rounding.largest)
    return root(formula, maximum(finite - finite * rounding.of_distance - rounding.underflow, 0))


@kernel
def follow(
    X: HostArray,
    bounds: Bounds,
    layout: Layout,
    rounding: Rounding,
    moves: Moves,
    start: int,
    rows: HostArray,
    were: HostArray,
    tile: HostArray,
    spare: HostArray,
    search_at: int,
    screen_at: int,
) -> int:
    """Relabel len(rows) rows from `start` on. Returns how many changed: they lead `rows`, their old labels `were`.

    The last two arguments are the addresses of `search_all` and `screen_tile`.
    """
    n_moved, n_slots = 0, spare.size - BLOCK_ROWS
    for first in range(0, rows.size, BLOCK_ROWS):
        last = min(first + BLOCK_ROWS, rows.size)
        crossed = doubtful = rows[
            first : first + _sift(bounds, moves, rounding, start + first, rows[first:last], were[first:last])
        ]
        if bounds.lower.shape[1] > 1:
            left_over = spare[n_slots:]
            doubtful = left_over[: _search_crossed(X, crossed, bounds, layout, rounding, spare, tile, left_over)]
        run_at(search_at, (X, doubtful, bounds, layout, rounding, tile, screen_at))
        for item in range(first, first + crossed.size):
            row, was = value_at(rows, item), value_at(were, item)
            if value_at(bounds.labels, row) != was:
                rows[n_moved], were[n_moved] = row, was
                n_moved += 1
    return n_moved


@helper
def _sift(bounds: Bounds, moves: Moves, rounding: Rounding, start: int, rows: HostArray, were: HostArray) -> int:
    """Loosen the bounds of len(rows) rows by the centres' moves. List those that cross, with their labels."""
    labels, upper, lower = bounds
    count, step, width, like = 0, lanes(lower), lower.shape[1], zeros(lower)
    for first in range(start, start + rows.size, 62):
        crossed = 0  # as bits first: stores whose address depends on each row would hold up all later loads
        for row in range(first, min(first + 62, start + rows.size)):
            shift = value_at(moves.own, value_at(labels, row))
            if width == 1:
                margin = (value_at(lower, row) - shift) * rounding.shrink
                store(margin, lower, row)
                crossed |= (not margin > 0) << (row - first)
            else:
                high, bits = (value_at(upper, row) + shift) * rounding.grow, 0
                store(high, upper, row)
                for group in range(0, width, step):
                    lows = load(like, lower, row * width + group, step) - load(like, moves.groups, group, step)
                    store(lows * rounding.shrink, lower, row * width + group)
                    bits |= lanes_not_above(lows * rounding.shrink, high)
                crossed |= (bits != 0) << (row - first)
        while crossed:
            row = first + lowest_bit(crossed)
            store(row, rows, count)
            store(value_at(labels, row), were, count)
            count, crossed = count + 1, crossed & (crossed - 1)
    return count


@helper
def _search_crossed(
    X: HostArray,
    rows: HostArray,
    bounds: Bounds,
    layout: Layout,
    rounding: Rounding,
    slots: HostArray,
    tile: HostArray,
    left_over: HostArray,
) -> int:
    """Measure each row against its own centre and the groups whose bounds cross. List the rows with too
    many of those, or near a tie."""
    labels, upper, lower = bounds
    table, label_of, slot_of, size, formula, screen = layout
    n_left, step, width, like = 0, lanes(X), lower.shape[1], zeros(X)
    screen_gain = _WIDE_SCREEN_GAIN if has_room_for_eight_sums() else _SCREEN_GAIN
    most = _FEW_SLOTS + label_of.size // (screen_gain if screen.pairs.size else _TILE_GAIN)
    for item in range(rows.size):
        row, ahead = np.uintp(value_at(rows, item)), value_at(rows, min(item + 2, rows.size - 1))
        own, start, count = value_at(slot_of, value_at(labels, row)), np.intp(row) * width, 1
        slots[0] = own
        for group in range(0, width, step):
            bits = lanes_not_above(load(like, lower, start + group, step), upper[row])
            while bits and count <= most:
                first = (group + lowest_bit(bits)) * size
                for member in range(size):
                    store(first + member, slots, count + member)
                count += size
                bits &= bits - 1
        decided = count <= most and upper[row] < np.inf
        if decided:
            for i in range(count, count + 3):
                store(own, slots, i)
            for i in range(0, count, 4):
                measure_four(formula, X, np.intp(row), ahead, table, slots, i, tile)
            best, least, second = own, value_at(tile, 0), rounding.largest
            for i in range(1, count):
                value = value_at(tile, i) if value_at(slots, i) != own else rounding.largest
                best = value_at(slots, i) if value < least else best
                least, second = minimum(value, least), minimum(second, maximum(value, least))
            high = _above(formula, least, rounding)
            decided = _below(formula, second, rounding) > high
            if decided:
                for first in range(1, count, size):
                    value = rounding.largest
                    for i in range(first, first + size):
                        value = value if value_at(slots, i) == best else minimum(value_at(tile, i), value)
                    lower[row, np.uint32(value_at(slots, first)) // np.uint32(size)] = _below(formula, value, rounding)
                if best != own:
                    lower[row, own // size] = minimum(
                        lower[row, own // size], _below(formula, value_at(tile, 0), rounding)
                    )
                labels[row], upper[row] = value_at(label_of, best), high
        if not decided:
            left_over[n_left] = row
            n_left += 1
    return n_left


@kernel
def search_all(
    X: HostArray, rows: HostArray, bounds: Bounds, layout: Layout, rounding: Rounding, tile: HostArray, screen_at: int
) -> None:
    """Measure each row against every centre, and decide near ties in float64."""
    labels, upper, lower = bounds
    table, label_of, _, size, formula, screen = layout
    k, step, zero, squared = label_of.size, lanes(X), zeros(X), tile[table.shape[1] :]
    next_screened = 0 if screen.pairs.size else rows.size
    for first in range(0, rows.size, step):
        if first < next_screened or not ask_at(screen_at, (X, rows, first, table, screen, tile)):
            measure_tile(formula, X, rows, first, table, tile)
            next_screened = first + _TILES_AFTER_A_MISS * step if first >= next_screened else next_screened
        best, least, second = zero, zero + np.inf, zero + np.inf
        for slot in range(k):
            values = load(zero, squared, slot * step, step)
            best = if_less(values, least, slot, best)
            least, second = minimum(values, least), minimum(second, maximum(values, least))
        # The rows' values are no longer needed, so their part of the tile now carries each lane's results.
        highs = _above(formula, least, rounding)
        store(best, tile, 0)
        store(highs, tile, step)
        store((_below(formula, second, rounding) - highs) * rounding.shrink, tile, 2 * step)
        for i in range(min(step, rows.size - first)):
            row, winner = np.uintp(value_at(rows, first + i)), np.intp(value_at(tile, i))
            high, margin = value_at(tile, step + i), value_at(tile, 2 * step + i)
            if not margin > 0:
                winner = _exactly_nearest(X, np.intp(row), layout, rounding, squared, i, high)
            labels[row] = value_at(label_of, winner)
            if lower.shape[1] == 1:
                lower[row, 0] = margin
            else:
                upper[row] = high
                store(np.inf, squared, winner * step + i)
        if lower.shape[1] > 1:
            _bound_groups(formula, rows[first : first + step], lower, k, size, rounding, squared)


@helper
def _exactly_nearest(
    X: HostArray, row: int, layout: Layout, rounding: Rounding, squared: HostArray, lane: int, high: float
) -> int:
    winner, nearest, label_of, formula = 0, np.inf, layout.label_of, layout.formula
    for slot in range(label_of.size):
        if not _below(formula, squared[slot, lane], rounding) > high:
            exact = exact_total(formula, X, row, layout.table, slot)
            if exact < nearest or (exact == nearest and label_of[slot] < label_of[winner]):
                winner, nearest = slot, exact
    return winner


@helper
def _bound_groups(
    formula: Formula, rows: HostArray, lower: HostArray, k: int, size: int, rounding: Rounding, squared: HostArray
) -> None:
    step, n_groups, width = lanes(lower), (k + size - 1) // size, lower.shape[1]
    for group in range(n_groups):
        least = zeros(lower) + np.inf
        for slot in range(group * size, min((group + 1) * size, k)):
            least = minimum(load(least, squared, slot * step, step), least)
        store(_below(formula, least, rounding), squared, group * step)
    for i in range(rows.size):
        start = value_at(rows, i) * width
        store(zeros(lower) + np.inf, lower, start + width - step)
        for group in range(n_groups):
            store(value_at(squared, group * step + i), lower, start + group)
