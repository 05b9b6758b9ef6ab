"""Squared distances by direct differences, whose error is relative to the distance itself.

A `table` holds centres in its rows, padded with zero columns to whole vectors and with infinite
rows to a multiple of four.
"""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.jit import helper, kernel
from xpcluster.engine.cpu.vectors import (
    VECTOR_BYTES,
    add_lanes,
    add_square_gap,
    lanes,
    load,
    store,
    transpose_square,
    value_at,
    wide_zeros,
    zeros,
)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def aligned_empty(shape: tuple[int, int], dtype: Any) -> HostArray:
    """A vector that straddles two cache lines costs two loads."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.empty(size + VECTOR_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % VECTOR_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def make_table(centers: HostArray, n_slots: int) -> HostArray:
    k, d = centers.shape
    table = aligned_empty((round_up(n_slots, 4), round_up(d, VECTOR_BYTES // centers.itemsize)), centers.dtype)
    table[:k, :d], table[k:, :d], table[:, d:] = centers, np.inf, 0
    return table


def make_tile(table: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Room for `measure_tile`: where its rows start, their values by column, and their distances by centre."""
    width, (n_slots, n_columns) = VECTOR_BYTES // table.itemsize, table.shape
    room = aligned_empty((n_columns + n_slots, width), table.dtype)
    return np.empty(width, np.intp), room[:n_columns], room[n_columns:]


@helper
def exact_distance(X: HostArray, row: int, centers: HostArray, center: int) -> float:
    d, total = X.shape[1], wide_zeros(X)
    for j in range(0, d, lanes(X)):
        x, c = load(total, X, row * d + j, d - j), load(total, centers, center * centers.shape[1] + j, d - j)
        total = add_square_gap(total, x, c)
    return add_lanes(total)


@kernel
def measure_tile(X: HostArray, table: HostArray, starts: HostArray, tile: HostArray, squared: HostArray) -> None:
    """squared[slot, i]: from the row at offset starts[i] to each centre, with one row in each lane."""
    d, step, width = X.shape[1], lanes(X), table.shape[1]
    for first in range(0, step, step // 2):
        for j in range(0, d, step // 2):
            transpose_square(X, starts, first, j, d, tile)
    for slot in range(0, table.shape[0], 4):
        a = b = c = e = zeros(X)
        for j in range(d):
            x, offset = load(a, tile, j * step, step), slot * width + j
            a = add_square_gap(a, x, value_at(table, offset))
            b = add_square_gap(b, x, value_at(table, offset + width))
            c = add_square_gap(c, x, value_at(table, offset + 2 * width))
            e = add_square_gap(e, x, value_at(table, offset + 3 * width))
        store(a, squared, slot * step)
        store(b, squared, (slot + 1) * step)
        store(c, squared, (slot + 2) * step)
        store(e, squared, (slot + 3) * step)


@helper
def measure_one(X: HostArray, row: int, table: HostArray, slot: int) -> float:
    d, step, total = X.shape[1], lanes(X), zeros(X)
    for j in range(0, d, step):
        x = load(total, X, row * d + j, d - j)
        total = add_square_gap(total, x, load(x, table, slot * table.shape[1] + j, step))
    return add_lanes(total)


@helper
def measure_four(X: HostArray, row: int, table: HostArray, slots: HostArray, i: int, squared: HostArray) -> None:
    """squared[i : i + 4]: from one row to the centres in slots[i : i + 4]."""
    d, step, width = X.shape[1], lanes(X), table.shape[1]
    a = b = c = e = zeros(X)
    for j in range(0, d, step):
        x = load(a, X, row * d + j, d - j)
        a = add_square_gap(a, x, load(x, table, value_at(slots, i) * width + j, step))
        b = add_square_gap(b, x, load(x, table, value_at(slots, i + 1) * width + j, step))
        c = add_square_gap(c, x, load(x, table, value_at(slots, i + 2) * width + j, step))
        e = add_square_gap(e, x, load(x, table, value_at(slots, i + 3) * width + j, step))
    squared[i], squared[i + 1] = add_lanes(a), add_lanes(b)
    squared[i + 2], squared[i + 3] = add_lanes(c), add_lanes(e)


@kernel
def own_distances(X: HostArray, centers: HostArray, labels: HostArray, result: HostArray) -> None:
    for row in range(X.shape[0]):
        result[row] = exact_distance(X, row, centers, np.intp(labels[row]))


@kernel
def pairwise(
    X: HostArray,
    table: HostArray,
    starts: HostArray,
    tile: HostArray,
    squared: HostArray,
    floor: float,
    result: HostArray,
) -> None:
    """Distances that overflow X's type, or are below `floor`, are measured again in float64."""
    (n, d), step = X.shape, lanes(X)
    for first in range(0, n, step):
        for i in range(step):
            starts[i] = min(first + i, n - 1) * d
        measure_tile(X, table, starts, tile, squared)
        for row in range(first, min(first + step, n)):
            for slot in range(result.shape[1]):
                value = value_at(squared, slot * step + row - first)
                result[row, slot] = value if floor < value < np.inf else exact_distance(X, row, table, slot)
