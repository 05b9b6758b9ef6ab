"""Centring, multiplying and checking in one pass, for products that are too small or too narrow for BLAS."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, is_in_row_order, round_up
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.jit import helper, kernel, read_only
from xpcluster.engine.cpu.kernels.vectors import (
    VECTOR_BYTES,
    add_lanes,
    keep_order,
    lanes,
    load,
    prefetch,
    store,
    value_at,
    wide_zeros,
    zeros,
)
from xpcluster.runtime.threads import row_tasks, run_all

_SMALL_AXES = 1 << 18  # bytes; these stay in the second-level cache
_FEW_ROWS, _AXES_FOR_FEW_ROWS = 8, 1 << 22


def suits(X: HostArray, axes: HostArray) -> bool:
    return axes.nbytes <= (_AXES_FOR_FEW_ROWS if _reads_axes_in_place(X, axes) else _SMALL_AXES)


def _reads_axes_in_place(X: HostArray, axes: HostArray) -> bool:
    """For a few rows, copying the axes into panels would take longer than the product."""
    return len(X) <= _FEW_ROWS and axes.dtype == X.dtype and is_in_row_order(axes)


def _panels(axes: HostArray, dtype: Any) -> HostArray:
    """The axes, cut into panels that are one vector wide."""
    (d, k), step = axes.shape, VECTOR_BYTES // dtype.itemsize
    panels = aligned_empty((cdiv(k, step) * d, step), dtype)
    by_column, n_whole = panels.reshape(-1, d, step).transpose(1, 0, 2), k // step
    by_column[:, :n_whole] = axes[:, : n_whole * step].reshape(d, n_whole, step)
    by_column[:, n_whole:], by_column[:, n_whole:, : k % step] = 0, axes[:, None, n_whole * step :]
    return panels


def project(X: HostArray, mean: HostArray, axes: HostArray, offset: HostArray | None) -> HostArray:
    (d, k), step = axes.shape, VECTOR_BYTES // X.itemsize
    result, in_place = np.empty((len(X), k), X.dtype), _reads_axes_in_place(X, axes)
    inputs = mean, axes if in_place else _panels(axes, X.dtype), offset

    def project_span(rows: slice) -> bool:
        buffer = aligned_empty((5, round_up(d, step)), X.dtype)
        return _project(*map(read_only, (X[rows], *inputs)), in_place, buffer, result[rows])

    if not all(run_all(project_span, row_tasks(X, round_up(k, step)))):
        raise NotFiniteError
    return result


@helper
def _put(values: Any, offset: HostArray, column: int, buffer: HostArray, result: HostArray, row: int) -> Any:
    """Returns zeros if all is finite."""
    step, count, spare = lanes(result), result.shape[1] - column, 4 * buffer.shape[1]
    store(values, buffer, spare)
    if offset.size:
        wide = wide_zeros(result)
        store(load(wide, buffer, spare, step) + load(wide, offset, column, count), buffer, spare)
        values = load(values, buffer, spare, step)
    if row < len(result):
        if count >= step:
            store(values, result, row * result.shape[1] + column)
        else:
            for i in range(count):
                store(value_at(buffer, spare + i), result, row * result.shape[1] + column + i)
    return values * 0.0


@kernel
def _project(
    X: HostArray,
    mean: HostArray,
    panels: HostArray,
    offset: HostArray,
    in_place: bool,
    buffer: HostArray,
    result: HostArray,
) -> bool:
    """If `in_place`, `panels` is the matrix of axes itself."""
    (n, d), k, step, zero, wide, width = X.shape, result.shape[1], lanes(X), zeros(X), wide_zeros(X), buffer.shape[1]
    poison = zero
    for first in range(0, n, 4):
        for i in range(4):
            start = min(first + i, n - 1) * d
            for j in range(0, d, step):
                prefetch(X, start + 4 * d + j)
                store(load(wide, X, start + j, d - j) - load(wide, mean, j, d - j), buffer, i * width + j)
        for column in range(0, k, step):
            a = b = c = e = zero
            corner, available = (column, k - column) if in_place else (column * d, step)
            for j in range(d):
                some = load(zero, panels, corner + j * panels.shape[1], available)
                a, b = a + some * value_at(buffer, j), b + some * value_at(buffer, width + j)
                keep_order()
                c, e = c + some * value_at(buffer, 2 * width + j), e + some * value_at(buffer, 3 * width + j)
            for i in range(4):
                values = a if i == 0 else b if i == 1 else c if i == 2 else e
                poison = poison + _put(values, offset, column, buffer, result, first + i)
    return add_lanes(poison) == 0
