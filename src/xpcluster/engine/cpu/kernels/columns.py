"""Kernels for means, scales and products of columns."""

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import kernel
from xpcluster.engine.cpu.kernels.vectors import (
    add_lanes,
    copy_transposed,
    lanes,
    load,
    store,
    value_at,
    wide_zeros,
    zeros,
)

_ROWS_AT_ONCE = 8
_STRIP_ROWS = 128


@kernel
def add_moments(X: HostArray, weights: HostArray, origin: HostArray, sums: HostArray) -> None:
    """Add Σw(x − origin) to sums[0] and Σw(x − origin)² to sums[1], which are padded to whole vectors."""
    (n, d), step, wide = X.shape, lanes(X), wide_zeros(X)
    for first in range(0, n, _ROWS_AT_ONCE):
        for j in range(0, d, step):
            center = load(wide, origin, j, d - j)
            total, squares = load(wide, sums, j, step), load(wide, sums, sums.shape[1] + j, step)
            for row in range(first, min(first + _ROWS_AT_ONCE, n)):
                gap = load(wide, X, row * d + j, d - j) - center
                weighted = gap * weights[row] if weights.size else gap
                total, squares = total + weighted, squares + weighted * gap
            store(total, sums, j)
            store(squares, sums, sums.shape[1] + j)


@kernel
def standardize(X: HostArray, shift: HostArray, factor: HostArray, result: HostArray) -> bool:
    """Returns whether all of the result is finite."""
    (n, d), step, wide = X.shape, lanes(X), wide_zeros(X)
    poison, tail_poison = wide, 0.0
    for row in range(n):
        for j in range(0, d, step):
            offset = row * d + j
            if offset + step <= result.size:
                # Lanes past the row's end spill into later rows, which are written next.
                gap = load(wide, X, offset, step) - load(wide, shift, j, d - j)
                store(gap * load(wide, factor, j, d - j), result, offset)
                poison = poison + load(wide, result, offset, step) * 0.0
            else:
                for column in range(j, min(j + step, d)):
                    result[row, column] = (X[row, column] - shift[column]) * factor[column]
                    tail_poison += result[row, column] * 0.0
    return add_lanes(poison) + tail_poison == 0


@kernel
def transpose_rows(by_column: HostArray, start: int, result: HostArray) -> None:
    """Transposes the rows from `start` on, in strips that stay in the cache. Squares at the edges overlap others."""
    (n, d), height, side = result.shape, by_column.shape[1], lanes(result) // 2
    if n < side or d < side:
        for row in range(n):
            for j in range(d):
                store(value_at(by_column, j * height + start + row), result, row * d + j)
        return
    for first in range(0, n, _STRIP_ROWS):
        for left in range(0, d, side):
            for top in range(first, min(first + _STRIP_ROWS, n), side):
                row, j = min(top, n - side), min(left, d - side)
                copy_transposed(by_column, j * height + start + row, result, row * d + j)


@kernel
def add_offset(offset: HostArray, left: int, result: HostArray) -> bool:
    """Adds `offset` in float64 to the columns from `left` on. Returns whether they are then finite."""
    width, count, step, wide = result.shape[1], offset.size, lanes(result), wide_zeros(result)
    poison, tail_poison, whole = wide, 0.0, count - count % step
    for start in range(left, result.size, width):
        for j in range(0, whole, step):
            store(load(wide, result, start + j, step) + load(wide, offset, j, step), result, start + j)
            poison = poison + load(wide, result, start + j, step) * 0.0
        for j in range(whole, count):
            store(value_at(result, start + j) + value_at(offset, j), result, start + j)
            tail_poison += value_at(result, start + j) * 0.0
    return add_lanes(poison) + tail_poison == 0


@kernel
def add_products(X: HostArray, mean: HostArray, gaps: HostArray, sums: HostArray) -> None:
    """Add Σ(x − mean)(x − mean)ᵀ in float64, for rows too narrow for BLAS. `gaps` is a buffer for four rows."""
    (n, d), step, zero, width = X.shape, lanes(sums), zeros(sums), sums.shape[1]
    for first in range(0, n, 4):
        for i in range(4):
            for j in range(0, d, step):
                gap = load(zero, X, min(first + i, n - 1) * d + j, d - j) - load(zero, mean, j, d - j)
                store(gap if first + i < n else zero, gaps, i * width + j)
        for j in range(0, d, step):
            a, b = load(zero, gaps, j, step), load(zero, gaps, width + j, step)
            c, e = load(zero, gaps, 2 * width + j, step), load(zero, gaps, 3 * width + j, step)
            for row in range(j, d):
                some = a * value_at(gaps, row) + b * value_at(gaps, width + row)
                some = some + c * value_at(gaps, 2 * width + row) + e * value_at(gaps, 3 * width + row)
                store(load(zero, sums, row * width + j, step) + some, sums, row * width + j)
    for row in range(d):  # The matrix is symmetric, so only its lower triangle was added up.
        for j in range(row):
            sums[j, row] = sums[row, j]
