"""Distances by direct differences, whose error is relative to the distance itself.

A `table` holds centres in its rows, padded with zero columns to whole vectors and with infinite
rows to a multiple of four.
"""

from functools import partial
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.formulas import add_term, finish, fold
from xpcluster.engine.cpu.kernels.jit import helper, kernel, subroutine
from xpcluster.engine.cpu.kernels.vectors import (
    VECTOR_BYTES,
    has_room_for_eight_sums,
    if_less,
    keep_order,
    lane_numbers,
    lanes,
    load,
    prefetch,
    store,
    transpose_square,
    value_at,
    wide_zeros,
    zeros,
)

_STRIP_COLUMNS = 320


@partial(kernel, nogil=False)  # giving up the lock would take far longer than this does
def _bytes_to_a_line(memory: HostArray) -> Any:
    return -np.intp(memory.ctypes.data) % VECTOR_BYTES


def aligned_empty(shape: tuple[int, int], dtype: Any) -> HostArray:
    """A vector that straddles two cache lines costs two loads."""
    memory = np.empty(shape[0] * shape[1] * np.dtype(dtype).itemsize + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, _bytes_to_a_line(memory))


def make_table(centers: HostArray, n_slots: int) -> HostArray:
    k, d = centers.shape
    table = aligned_empty((round_up(n_slots, 4), round_up(d, VECTOR_BYTES // centers.itemsize)), centers.dtype)
    table[:k, :d], table[k:, :d], table[:, d:] = centers, np.inf, 0
    return table


def make_tile(table: HostArray) -> HostArray:
    """A buffer for `measure_tile`: a vector for each column, then one for each slot."""
    return aligned_empty((sum(table.shape), VECTOR_BYTES // table.itemsize), table.dtype)


@helper
def exact_total(formula: Formula, X: HostArray, row: int, centers: HostArray, center: int) -> float:
    """In float64, before the formula's finish."""
    d, step, total = X.shape[1], lanes(X), wide_zeros(X)
    start, other, whole = row * d, center * centers.shape[1], d - d % step
    for j in range(0, whole, step):
        total = add_term(formula, total, load(total, X, start + j, step), load(total, centers, other + j, step))
    if whole < d:
        x, c = load(total, X, start + whole, d - whole), load(total, centers, other + whole, d - whole)
        total = if_less(lane_numbers(total), d - whole, add_term(formula, total, x, c), total)
    return fold(formula, total)


@helper
def transpose_tile(X: HostArray, rows: HostArray, first: int, tile: HostArray) -> None:
    """A vector for each column of rows[first:], one row in each lane. Up to half a vector's more are zeroed."""
    for lane in range(0, lanes(X), lanes(X) // 2):
        for j in range(0, X.shape[1], lanes(X) // 2):
            transpose_square(X, rows, first, lane, j, tile)


@helper
def fetch_ahead(X: HostArray, rows: HostArray, first: int) -> None:
    for i in range(first + lanes(X), min(first + 2 * lanes(X), rows.size)):
        prefetch(X, value_at(rows, i) * X.shape[1])


@helper
def _add_column(formula: Formula, sums: Any, x: Any, table: HostArray, at: int) -> Any:
    """Adds the terms between one column of a tile and that column of four consecutive centres."""
    width = table.shape[1]
    a = add_term(formula, sums[0], x, value_at(table, at))
    b = add_term(formula, sums[1], x, value_at(table, at + width))
    keep_order()
    c = add_term(formula, sums[2], x, value_at(table, at + 2 * width))
    e = add_term(formula, sums[3], x, value_at(table, at + 3 * width))
    keep_order()
    return a, b, c, e


@helper
def _store_four(sums: Any, totals: HostArray, slot: int) -> None:
    step = lanes(totals)
    store(sums[0], totals, slot * step)
    store(sums[1], totals, (slot + 1) * step)
    store(sums[2], totals, (slot + 2) * step)
    store(sums[3], totals, (slot + 3) * step)


@helper
def _sums_so_far(totals: HostArray, slot: int, n_columns: int) -> Any:
    step, zero = lanes(totals), zeros(totals)
    if n_columns == 0:
        return zero, zero, zero, zero
    a, b = load(zero, totals, slot * step, step), load(zero, totals, (slot + 1) * step, step)
    return a, b, load(zero, totals, (slot + 2) * step, step), load(zero, totals, (slot + 3) * step, step)


@helper
def measure_transposed(formula: Formula, tile: HostArray, d: int, table: HostArray, totals: HostArray) -> None:
    """Wide rows are taken a strip of columns at a time, which stays in the first-level cache while centres pass by.

    With eight sums at once, no addition waits for the one before.
    """
    (n_slots, width), step, zero = table.shape, lanes(tile), zeros(tile)
    in_eights = n_slots - n_slots % 8 if has_room_for_eight_sums() else 0
    for left in range(0, d, _STRIP_COLUMNS):
        strip = range(left, min(left + _STRIP_COLUMNS, d))
        for slot in range(0, in_eights, 8):
            low, high = _sums_so_far(totals, slot, left), _sums_so_far(totals, slot + 4, left)
            for j in strip:
                x, at = load(zero, tile, j * step, step), slot * width + j
                low = _add_column(formula, low, x, table, at)
                high = _add_column(formula, high, x, table, at + 4 * width)
            _store_four(low, totals, slot)
            _store_four(high, totals, slot + 4)
        for slot in range(in_eights, n_slots, 4):
            sums = _sums_so_far(totals, slot, left)
            for j in strip:
                sums = _add_column(formula, sums, load(zero, tile, j * step, step), table, slot * width + j)
            _store_four(sums, totals, slot)


@subroutine
def measure_tile(
    formula: Formula, X: HostArray, rows: HostArray, first: int, table: HostArray, tile: HostArray
) -> None:
    """Fill each slot's vector with its totals for rows[first:], one row in each lane."""
    transpose_tile(X, rows, first, tile)
    fetch_ahead(X, rows, first)
    measure_transposed(formula, tile, X.shape[1], table, tile[table.shape[1] :])


@helper
def _add_four(formula: Formula, sums: Any, x: Any, table: HostArray, starts: Any, j: int) -> Any:
    step = lanes(table)
    return (
        add_term(formula, sums[0], x, load(x, table, starts[0] + j, step)),
        add_term(formula, sums[1], x, load(x, table, starts[1] + j, step)),
        add_term(formula, sums[2], x, load(x, table, starts[2] + j, step)),
        add_term(formula, sums[3], x, load(x, table, starts[3] + j, step)),
    )


@helper
def measure_four(
    formula: Formula, X: HostArray, row: int, ahead: int, table: HostArray, slots: HostArray, i: int, squared: HostArray
) -> None:
    """squared[i : i + 4]: from one row to the centres in slots[i : i + 4]. Meanwhile fetches the row `ahead`."""
    d, step, width, zero = X.shape[1], lanes(X), table.shape[1], zeros(X)
    starts = (
        value_at(slots, i) * width,
        value_at(slots, i + 1) * width,
        value_at(slots, i + 2) * width,
        value_at(slots, i + 3) * width,
    )
    sums, whole = (zero, zero, zero, zero), d - d % step
    for j in range(0, whole, step):
        prefetch(X, ahead * d + j)
        sums = _add_four(formula, sums, load(zero, X, row * d + j, step), table, starts, j)
    prefetch(X, ahead * d + d - 1)
    if whole < d:
        sums = _add_four(formula, sums, load(zero, X, row * d + whole, d - whole), table, starts, whole)
    for member in range(4):
        store(fold(formula, sums[member]), squared, i + member)


@kernel
def own_distances(formula: Formula, X: HostArray, centers: HostArray, labels: HostArray, result: HostArray) -> None:
    for row in range(X.shape[0]):
        result[row] = finish(formula, exact_total(formula, X, row, centers, np.intp(labels[row])))


@kernel
def nearest_directly(formula: Formula, X: HostArray, centers: HostArray, labels: HostArray, totals: HostArray) -> None:
    """With no table and no tile, for jobs too small to repay them."""
    for row in range(X.shape[0]):
        for center in range(centers.shape[0]):
            total = exact_total(formula, X, row, centers, center)
            if center == 0 or total < totals[row]:
                labels[row], totals[row] = center, total
