"""Finding each row's nearest centre, skipping what bounds rule out.

Each row has an upper bound on the distance to its own centre and, for each group of centres, a lower
bound on the distance to all others in it. One group gives Hamerly's method, groups of one Elkan's.
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.distances import exact_distance, measure_four, measure_one, measure_tile
from xpcluster.engine.cpu.jit import helper, kernel
from xpcluster.engine.cpu.vectors import (
    if_less,
    lanes,
    lanes_not_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    sqrt,
    store,
    value_at,
    zeros,
)


class Bounds(NamedTuple):
    labels: HostArray
    upper: HostArray
    lower: HostArray  # (N, 1), or padded to whole vectors with infinity


class Layout(NamedTuple):
    """The centres in slots, group after group."""

    table: HostArray
    label_of: HostArray  # by slot
    slot_of: HostArray  # by label
    group_size: int


class Rounding(NamedTuple):
    """Allowances that keep every bound on the safe side, in the rows' type."""

    of_distance: Any
    of_sum: Any
    underflow: Any
    largest: Any

    @staticmethod
    def of(X: HostArray) -> "Rounding":
        info, d = np.finfo(X.dtype), X.shape[1]
        return Rounding(info.eps * (d + 8), 2 * info.eps, info.tiny * d, info.max)


@helper
def _above(squared: Any, rounding: Rounding) -> Any:
    return sqrt(squared + squared * rounding.of_distance + rounding.underflow)


@helper
def _below(squared: Any, rounding: Rounding) -> Any:
    finite = minimum(squared, rounding.largest)
    return sqrt(maximum(finite - finite * rounding.of_distance - rounding.underflow, 0))


@kernel
def sift(
    bounds: Bounds,
    shifts: HostArray,
    group_shifts: HostArray,
    rounding: Rounding,
    start: int,
    rows: HostArray,
    were: HostArray,
) -> int:
    """Loosen the bounds of len(rows) rows by the centres' moves. List those that cross, with their labels."""
    labels, upper, lower = bounds
    count, step, width, like = 0, lanes(lower), lower.shape[1], zeros(lower)
    for row in range(start, start + rows.size):
        label = value_at(labels, row)
        high = value_at(upper, row) + value_at(shifts, label)
        upper[np.uintp(row)] = high = high + high * rounding.of_sum
        if width == 1:
            low = value_at(lower, row) - group_shifts[0]
            lower[np.uintp(row), 0] = low = low - low * rounding.of_sum
            crossed = not low > high
        else:
            bits = 0
            for group in range(0, width, step):
                lows = load(like, lower, row * width + group, step) - load(like, group_shifts, group, step)
                lows = lows * (1 - rounding.of_sum)
                store(lows, lower, row * width + group)
                bits |= lanes_not_above(lows, high)
            crossed = bits != 0
        rows[np.uintp(count)], were[np.uintp(count)] = row, label
        count += crossed
    return count


@kernel
def search_crossed(
    X: HostArray,
    rows: HostArray,
    bounds: Bounds,
    layout: Layout,
    rounding: Rounding,
    slots: HostArray,
    squared: HostArray,
    left_over: HostArray,
) -> int:
    """Measure each row against the groups whose bounds cross. List the rows with many of them, or near a tie."""
    labels, upper, lower = bounds
    table, label_of, slot_of, size = layout
    n_left, d, step, width, like = 0, X.shape[1], lanes(X), lower.shape[1], zeros(X)
    for item in range(rows.size):
        row, ahead = np.intp(rows[item]), rows[min(item + 2, rows.size - 1)]
        for j in range(0, min(d, 64 * step), step):
            prefetch(X, ahead * d + j)
        own = np.intp(slot_of[labels[row]])
        own_squared = measure_one(X, row, table, own)
        upper[row] = high = _above(own_squared, rounding)
        count = 0
        for group in range(0, width, step):
            bits = lanes_not_above(load(like, lower, row * width + group, step), high)
            while bits:
                for member in range(size):
                    slots[count + member] = (group + lowest_bit(bits)) * size + member
                count += size
                bits &= bits - 1
        decided = count == 0
        if 0 < count <= 4 + label_of.size // 3:
            slots[count] = slots[count + 1] = slots[count + 2] = own
            for i in range(0, count, 4):
                measure_four(X, row, table, slots, i, squared)
            best, least, second = own, own_squared, rounding.largest
            for i in range(count):
                value = squared[i] if slots[i] != own else rounding.largest
                best = slots[i] if value < least else best
                least, second = minimum(value, least), minimum(second, maximum(value, least))
            high = _above(least, rounding)
            decided = _below(second, rounding) > high
            if decided:
                for first in range(0, count, size):
                    value = rounding.largest
                    for i in range(first, first + size):
                        value = value if slots[i] == best else minimum(squared[i], value)
                    lower[row, np.uint32(slots[first]) // np.uint32(size)] = _below(value, rounding)
                if best != own:
                    lower[row, own // size] = minimum(lower[row, own // size], _below(own_squared, rounding))
                    labels[row], upper[row] = label_of[best], high
        left_over[n_left] = row
        n_left += not decided
    return n_left


@kernel
def search_all(
    X: HostArray,
    rows: HostArray,
    bounds: Bounds,
    layout: Layout,
    rounding: Rounding,
    starts: HostArray,
    tile: HostArray,
    squared: HostArray,
) -> None:
    """Measure each row against every centre, and decide near ties in float64."""
    labels, upper, lower = bounds
    table, label_of, _, size = layout
    k, d, step, zero = label_of.size, X.shape[1], lanes(X), zeros(X)
    for first in range(0, rows.size, step):
        count = min(step, rows.size - first)
        for i in range(step):
            starts[i] = value_at(rows, min(first + i, rows.size - 1)) * d
            prefetch(X, value_at(rows, min(first + step + i, rows.size - 1)) * d)
        measure_tile(X, table, starts, tile, squared)
        best, least, second = zero, zero + np.inf, zero + np.inf
        for slot in range(k):
            values = load(zero, squared, slot * step, step)
            best = if_less(values, least, slot, best)
            least, second = minimum(values, least), minimum(second, maximum(values, least))
        # The tile has served, and now carries the lanes' results.
        store(best, tile, 0)
        store(_above(least, rounding), tile, step)
        store(_below(second, rounding), tile, 2 * step)
        for i in range(count):
            row, winner = np.uintp(value_at(rows, first + i)), np.intp(value_at(tile, i))
            high, low = value_at(tile, step + i), value_at(tile, 2 * step + i)
            if not low > high:
                nearest, low = np.inf, _below(squared[winner, i], rounding)
                for slot in range(k):
                    if not _below(squared[slot, i], rounding) > high:
                        exact = exact_distance(X, np.intp(row), table, slot)
                        if exact < nearest or (exact == nearest and label_of[slot] < label_of[winner]):
                            winner, nearest = slot, exact
            labels[row], upper[row], lower[row, 0] = value_at(label_of, winner), high, low
            squared[winner, i] = np.inf
        if lower.shape[1] > 1:
            _bound_groups(rows, first, count, lower, k, size, rounding, squared)


@helper
def _bound_groups(
    rows: HostArray, first: int, count: int, lower: HostArray, k: int, size: int, rounding: Rounding, squared: HostArray
) -> None:
    step, n_groups = lanes(lower), (k + size - 1) // size
    for group in range(n_groups):
        least = zeros(lower) + np.inf
        for slot in range(group * size, min((group + 1) * size, k)):
            least = minimum(load(least, squared, slot * step, step), least)
        store(_below(least, rounding), squared, group * step)
    for i in range(count):
        row = np.uintp(rows[first + i])
        for group in range(lower.shape[1]):
            lower[row, group] = value_at(squared, group * step + i) if group < n_groups else np.inf


@kernel
def keep_moved(labels: HostArray, rows: HostArray, were: HostArray) -> int:
    """Shorten the list to the rows whose label has changed."""
    count = 0
    for item in range(rows.size):
        row, was = rows[item], were[item]
        rows[count], were[count] = row, was
        count += value_at(labels, row) != was
    return count
