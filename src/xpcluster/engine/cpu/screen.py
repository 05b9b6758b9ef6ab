"""Ruling out centres by products of rows and centres that are rounded to 16-bit integers.

Rows and centres are taken about an origin among the centres, scaled to one length, and rounded. That moves each by
at most half a unit in each column, which bounds the error of |x|² − 2 x·c + |c|² by a share of |x|² + |c|².
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv
from xpcluster.engine.cpu.kernels.addresses import NO_ADDRESS, address_of
from xpcluster.engine.cpu.kernels.distances import exact_total, fetch_ahead, make_tile, transpose_tile
from xpcluster.engine.cpu.kernels.formulas import SQUARES
from xpcluster.engine.cpu.kernels.int16_pairs import add_products, as_floats, load_pairs, pair_zeros, store_pairs
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import (
    has_room_for_eight_sums,
    lanes,
    lanes_not_above,
    load,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
    value_at,
    zeros,
)

_LENGTH = 32_000  # At this length no 16-bit integer overflows, and no 32-bit sum of their products.
_LEAST_SQUARE, _GREATEST_SQUARE = 1e-25, 1e35  # Squared lengths in this range are safe in float32.
_MOST_COLUMNS, _LEAST_ROWS = 1 << 15, 32
_LEAST_CENTERS, _LEAST_COLUMNS, _LEAST_VALUES = 16, 48, 1600  # Smaller problems do not repay the rounding.


class Screen(NamedTuple):
    """The rounded centres. Screening is off if `pairs` is empty."""

    pairs: HostArray  # (slots, d / 2) int32: two columns in each
    terms: HostArray  # (slots, 2): each centre's squared length, and twice its unit
    origin: HostArray  # (1, padded d)
    share: Any  # the bound on the error, as a share of |x|² + |c|²


def make_screen(table: HostArray, k: int, shape: tuple[int, int], is_wanted: bool) -> Screen:
    """For rows of this shape, and the K centres that lead the table."""
    n, d = shape
    pays = n >= _LEAST_ROWS and k >= _LEAST_CENTERS and k * d >= _LEAST_VALUES
    if not (is_wanted and pays and _LEAST_COLUMNS <= d <= _MOST_COLUMNS):
        return _OFF[table.itemsize]
    integers, terms = (
        np.zeros((len(table), 2 * cdiv(d, 2)), np.int16),
        np.full((len(table), 2), [np.inf, 0], table.dtype),
    )
    origin, moved = np.sort(table[: k : k // 5][:5], axis=0)[2:3], 0.51 * d**0.5 / _LENGTH
    if not _round_centers(table[:k], origin, integers, terms):
        return _OFF[table.itemsize]
    share = moved * (2 + moved) + (d + 16) * np.finfo(table.dtype).eps
    return Screen(integers.view(np.int32), terms, origin, table.dtype.type(share))


def screen_address(X: HostArray, table: HostArray, screen: Screen) -> int:
    """The address of `screen_tile`, which is compiled only once some rows are screened."""
    if not screen.pairs.size:
        return NO_ADDRESS
    return address_of(screen_tile, X.dtype, lambda: (X, np.empty(0, np.int32), 0, table, screen, make_tile(table)))


_OFF = {
    kind().itemsize: Screen(np.empty((0, 0), np.int32), np.empty((0, 2), kind), np.empty((1, 0), kind), kind(0))
    for kind in (np.float32, np.float64)
}


@kernel
def _round_centers(table: HostArray, origin: HostArray, integers: HostArray, terms: HostArray) -> bool:
    for slot in range(len(table)):
        square = exact_total(SQUARES, table, slot, origin, 0)
        if not square < _GREATEST_SQUARE:
            return False
        unit = np.sqrt(max(square, 1e-60)) / _LENGTH
        terms[slot, 0], terms[slot, 1], factor = square, 2 * unit, 1 / unit
        for j in range(integers.shape[1]):
            integers[slot, j] = np.int32(np.rint((np.float64(table[slot, j]) - origin[0, j]) * factor))
    return True


@helper
def _add_four(sums: Any, x: Any, pairs: HostArray, at: int) -> Any:
    """Adds the products of a vector of the rows' pairs with one pair of each of four consecutive centres."""
    width = pairs.shape[1]
    return (
        add_products(sums[0], x, value_at(pairs, at)),
        add_products(sums[1], x, value_at(pairs, at + width)),
        add_products(sums[2], x, value_at(pairs, at + 2 * width)),
        add_products(sums[3], x, value_at(pairs, at + 3 * width)),
    )


@helper
def _store_four(sums: Any, totals: HostArray, slot: int) -> None:
    step, like = lanes(totals), zeros(totals)
    store(as_floats(like, sums[0]), totals, slot * step)
    store(as_floats(like, sums[1]), totals, (slot + 1) * step)
    store(as_floats(like, sums[2]), totals, (slot + 2) * step)
    store(as_floats(like, sums[3]), totals, (slot + 3) * step)


@helper
def _multiply(tile: HostArray, pairs: HostArray, totals: HostArray) -> None:
    """Each slot's products with the rounded rows. With eight sums at once, no product waits for the one before."""
    (n_slots, width), zero = pairs.shape, pair_zeros(tile)
    in_eights = n_slots - n_slots % 8 if has_room_for_eight_sums() else 0
    for slot in range(0, in_eights, 8):
        low = high = zero, zero, zero, zero
        for j in range(width):
            x, at = load_pairs(tile, j), slot * width + j
            low, high = _add_four(low, x, pairs, at), _add_four(high, x, pairs, at + 4 * width)
        _store_four(low, totals, slot)
        _store_four(high, totals, slot + 4)
    for slot in range(in_eights, n_slots, 4):
        sums = zero, zero, zero, zero
        for j in range(width):
            sums = _add_four(sums, load_pairs(tile, j), pairs, slot * width + j)
        _store_four(sums, totals, slot)


@kernel
def screen_tile(X: HostArray, rows: HostArray, first: int, table: HostArray, screen: Screen, tile: HostArray) -> bool:
    """As `measure_tile`, but a centre that cannot be nearest gets a lower bound, and a sure one an upper.

    Returns False if the rows are out of range, or too many centres stay open.
    """
    pairs, terms, origin, share = screen
    step, zero, n_pairs, totals = lanes(X), zeros(X), pairs.shape[1], tile[table.shape[1] :]
    transpose_tile(X, rows, first, tile)
    fetch_ahead(X, rows, first)
    even = odd = zero
    for j in range(0, 2 * n_pairs, 2):
        low = load(zero, tile, j * step, step) - value_at(origin, j)
        high = load(zero, tile, (j + 1) * step, step) - value_at(origin, j + 1)
        even, odd = even + low * low, odd + high * high
    squares = even + odd
    if lanes_not_above(_GREATEST_SQUARE, squares) or lanes_not_above(squares, _LEAST_SQUARE):
        return False
    units = sqrt(squares) / _LENGTH
    factors = 1 / units
    for j in range(0, 2 * n_pairs, 2):
        low = (load(zero, tile, j * step, step) - value_at(origin, j)) * factors
        store_pairs(low, (load(zero, tile, (j + 1) * step, step) - value_at(origin, j + 1)) * factors, tile, j // 2)
    _multiply(tile, pairs, totals)
    ceiling = least = second = zero + np.inf
    for slot in range(len(pairs)):
        both = squares + value_at(terms, 2 * slot)
        lows = both * (1 - share) - load(zero, totals, slot * step, step) * value_at(terms, 2 * slot + 1) * units
        store(lows, totals, slot * step)
        ceiling = minimum(lows + both * (2 * share), ceiling)
        least, second = minimum(lows, least), minimum(second, maximum(lows, least))
    store(ceiling, tile, 0)
    is_open, n_left = lanes_not_above(second, ceiling), step * (2 + len(pairs) // 32)
    for slot in range(len(pairs)):
        bits = lanes_not_above(load(zero, totals, slot * step, step), ceiling)
        while bits:
            lane, bits = lowest_bit(bits), bits & (bits - 1)
            value = np.float64(value_at(tile, lane))
            if is_open >> lane & 1:
                if (n_left := n_left - 1) < 0:
                    return False
                value = exact_total(SQUARES, X, np.intp(value_at(rows, min(first + lane, rows.size - 1))), table, slot)
            store(value, totals, slot * step + lane)
    return True
