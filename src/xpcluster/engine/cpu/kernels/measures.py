"""Distances by any built-in formula, on all cores."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up, spans
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels import distances as kernels
from xpcluster.engine.cpu.kernels.distances import exact_total, make_table, make_tile, measure_tile
from xpcluster.engine.cpu.kernels.formulas import finish
from xpcluster.engine.cpu.kernels.jit import kernel, read_only
from xpcluster.engine.cpu.kernels.vectors import (
    add_lanes,
    if_less,
    lanes,
    lanes_not_above,
    load,
    maximum,
    minimum,
    store,
    value_at,
    wide_zeros,
    zeros,
)
from xpcluster.engine.protocols.pairwise import Runs
from xpcluster.runtime.threads import row_tasks, run_all

_TABLE_VALUES = 1 << 15  # a table stays in the second-level cache while rows pass by
_LARGEST_TABLE_VALUES = 1 << 20
_BLOCK_VALUES = 1 << 16
_NOWHERE = np.empty((0, 0))


def distances(formula: Formula, X: HostArray, Y: HostArray, symmetric: bool, dtype: Any) -> HostArray:
    """Terms are added up in `dtype`."""
    result, tables = np.empty((len(X), len(Y))), _table_spans(Y)
    if symmetric and X is Y:
        outputs, tasks = (result, result), [(slice(slots.start, len(X)), slots) for slots in tables]
    else:
        outputs = result, _NOWHERE
        if symmetric and len(Y) >= min(len(X), 64):  # with Y's rows in the lanes, whole vectors are stored
            X, Y, outputs, tables = Y, X, (_NOWHERE, result), _table_spans(X)
        parts = row_tasks(X, tables[0].stop) if len(tables) < 4 else [slice(0, len(X))]
        tasks = [(rows, slots) for slots in tables for rows in parts]
    X, info = read_only(np.ascontiguousarray(X, dtype)), np.finfo(dtype)
    floor = float(info.tiny / info.eps) * X.shape[1] if X.dtype == np.float32 else -np.inf

    def fill(task: tuple[slice, slice]) -> None:
        slots, numbers = task[1], np.arange(task[0].start, task[0].stop, dtype=np.int32)
        table = make_table(Y[slots].astype(dtype, copy=False), slots.stop - slots.start)
        tile = make_tile(table)
        _fill(
            formula,
            X,
            numbers,
            table,
            slots.start,
            slots.stop,
            floor,
            tile,
            np.empty((len(table), tile.shape[1])),
            *outputs,
        )

    run_all(fill, tasks, result.size * (X.shape[1] + 16))
    return result


def own_distances(formula: Formula, X: HostArray, centers: HostArray, labels: HostArray) -> HostArray:
    X, centers, labels, result = read_only(X), _precise(centers), read_only(labels), np.empty(len(X))
    run_all(lambda rows: kernels.own_distances(formula, X[rows], centers, labels[rows], result[rows]), row_tasks(X, 2))
    return result


def closest(formula: Formula, X: HostArray, centers: HostArray) -> tuple[HostArray, HostArray]:
    labels, least = np.zeros(len(X), np.int32), np.full(len(X), np.inf)
    tables = [
        (slots, make_table(_precise(centers[slots]), slots.stop - slots.start)) for slots in _table_spans(centers)
    ]

    def search(task: slice) -> None:
        tile = make_tile(tables[0][1])
        for span in spans(task.stop - task.start, round_up(_BLOCK_VALUES // X.shape[1] + 1, 8)):
            block = _precise(X[task][span])
            rows, found = np.arange(len(block), dtype=np.int32), (labels[task][span], least[task][span])
            for slots, table in tables:
                _come_closer(formula, block, rows, table, slots.start, slots.stop, tile, *found)

    run_all(search, row_tasks(X, len(centers)))
    return labels, least


def run_sums(matrix: HostArray, rows: Runs, columns: Runs) -> tuple[HostArray, HostArray]:
    by_row = np.empty((len(matrix), columns.numbers[-1] + 1))
    by_column = np.zeros((rows.numbers[-1] + 1, matrix.shape[1]))
    ends = np.searchsorted(columns.numbers, np.arange(by_row.shape[1]), side="right")
    _add_runs(matrix, *map(read_only, (*rows, ends, columns.weights)), by_row, by_column)
    return by_row, by_column.T


def _precise(X: HostArray) -> HostArray:
    return read_only(np.ascontiguousarray(X, np.float64))


def _table_spans(Y: HostArray) -> list[slice]:
    """Each table transposes all rows anew, so many wide rows get large tables even though those outgrow the cache."""
    large = min(len(Y) // 6, _LARGEST_TABLE_VALUES // Y.shape[1])
    return list(spans(len(Y), round_up(min(max(_TABLE_VALUES // Y.shape[1], large, 32), 128), 8)))


@kernel
def _fill(
    formula: Formula,
    X: HostArray,
    rows: HostArray,
    table: HostArray,
    start: int,
    stop: int,
    floor: float,
    tile: HostArray,
    finished: HostArray,
    by_row: HostArray,
    by_slot: HostArray,
) -> None:
    """by_row[row, slot] and by_slot[slot, row], where not empty, for consecutive rows and slots start to stop.

    Totals that overflow X's type, or are below `floor`, are measured again in float64.
    """
    step, wide, totals = lanes(X), wide_zeros(X), tile[table.shape[1] :]
    for first in range(0, rows.size, step):
        measure_tile(formula, X, rows, first, table, tile)
        row, count = np.intp(rows[first]), min(step, rows.size - first)
        for slot in range(stop - start):
            values = load(wide, totals, slot * step, step)
            doubtful = lanes_not_above(if_less(values, np.inf, values, floor), floor)
            if doubtful:
                store(values, finished, slot * step)
                for lane in range(count):
                    if doubtful >> lane & 1:
                        finished[slot, lane] = exact_total(formula, X, row + lane, table, slot)
                values = load(wide, finished, slot * step, step)
            values, at = finish(formula, values), (start + slot) * by_slot.shape[1] + row
            store(values, finished, slot * step)
            if by_slot.size and count == step:
                store(values, by_slot, at)
            elif by_slot.size:
                for i in range(count):
                    store(value_at(finished, slot * step + i), by_slot, at + i)
        for i in range(count if by_row.size else 0):
            for slot in range(stop - start):
                store(value_at(finished, slot * step + i), by_row, (row + i) * by_row.shape[1] + start + slot)


@kernel
def _come_closer(
    formula: Formula,
    X: HostArray,
    rows: HostArray,
    table: HostArray,
    start: int,
    stop: int,
    tile: HostArray,
    labels: HostArray,
    distances: HostArray,
) -> None:
    step, zero, totals = lanes(X), zeros(X), tile[table.shape[1] :]
    for first in range(0, rows.size, step):
        measure_tile(formula, X, rows, first, table, tile)
        best, least = zero, zero + np.inf
        for slot in range(start, stop):
            values = load(zero, totals, (slot - start) * step, step)
            best, least = if_less(values, least, slot, best), minimum(values, least)
        store(best, tile, 0)
        store(finish(formula, maximum(least, 0.0)), tile, step)
        for i in range(min(step, rows.size - first)):
            if tile[1, i] < distances[first + i]:
                labels[first + i], distances[first + i] = tile[0, i], tile[1, i]


@kernel
def _add_runs(
    matrix: HostArray,
    row_runs: HostArray,
    row_weights: HostArray,
    column_ends: HostArray,
    column_weights: HostArray,
    by_row: HostArray,
    by_column: HostArray,
) -> None:
    step, zero, width = lanes(matrix), zeros(matrix), matrix.shape[1]
    for row in range(matrix.shape[0]):
        start, sums, weight = 0, by_column[row_runs[row]], row_weights[row]
        for run, end in enumerate(column_ends):
            total = zero
            for j in range(start, end, step):
                total = total + load(zero, matrix, row * width + j, end - j) * load(zero, column_weights, j, end - j)
            by_row[row, run], start = add_lanes(total), end
        for j in range(width):
            sums[j] += weight * matrix[row, j]
