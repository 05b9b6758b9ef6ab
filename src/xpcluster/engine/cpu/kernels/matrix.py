"""Searching and joining the rows of a matrix of distances between clusters."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances.formulas import Joining
from xpcluster.engine.cpu.kernels.formulas import join
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import (
    if_less,
    lane_numbers,
    lanes,
    load,
    minimum,
    prefetch,
    store,
    value_at,
    zeros,
)

SCRATCH_VALUES = 16  # `find_least` stores two vectors of float64.


class MergeLog(NamedTuple):
    survivors: HostArray
    absorbed: HostArray
    shares: HostArray
    applied: HostArray  # For each row of the matrix, how many merges it has caught up with.


@helper
def find_least(values: HostArray, penalties: HostArray | None, scratch: HostArray) -> tuple[int, float]:
    """The position and the size of the least of `values` + `penalties`. The position is −1 if all are infinite."""
    n, step, zero = values.size, lanes(values), zeros(values)
    starts, least = zero, zero + np.inf
    tail = n - n % step
    for j in range(0, tail, step):
        some = load(zero, values, j, step)
        if penalties is not None:
            some = some + load(zero, penalties, j, step)
        starts, least = if_less(some, least, j, starts), minimum(some, least)
    if tail < n:
        some = if_less(lane_numbers(zero), n - tail, load(zero, values, tail, n - tail), np.inf)
        if penalties is not None:
            some = some + load(zero, penalties, tail, n - tail)
        starts, least = if_less(some, least, tail, starts), minimum(some, least)
    store(starts, scratch, 0)
    store(least, scratch, step)
    position, value = -1, np.inf
    for lane in range(step):
        if value_at(scratch, step + lane) < value:
            position, value = int(value_at(scratch, lane)) + lane, value_at(scratch, step + lane)
    return position, value


@helper
def _catch_up(joining: Joining, matrix: HostArray, log: MergeLog, n_merges: int, row: int) -> None:
    """Apply to one row those of the first `n_merges` merges that it has not seen."""
    start = row * matrix.shape[1]
    if 16 * (n_merges - log.applied[row]) > matrix.shape[1]:  # Most cache lines are needed, so fetch them in order.
        for j in range(0, matrix.shape[1], lanes(matrix)):
            prefetch(matrix, start + j)
    for entry in range(log.applied[row], n_merges):
        target = start + value_at(log.survivors, entry)
        source = start + value_at(log.absorbed, entry)
        joined = join(joining, value_at(matrix, target), value_at(matrix, source), value_at(log.shares, entry))
        store(joined, matrix, target)
        store(np.inf, matrix, source)
    log.applied[row] = n_merges


@kernel
def join_rows(joining: Joining, matrix: HostArray, log: MergeLog, n_earlier: int, first: int, stop: int) -> None:
    """Join the two rows of each log entry from `first` to `stop`. Earlier rounds made `n_earlier` merges."""
    for entry in range(first, stop):
        survivor, absorbed = np.intp(log.survivors[entry]), np.intp(log.absorbed[entry])
        _catch_up(joining, matrix, log, n_earlier, survivor)
        _catch_up(joining, matrix, log, n_earlier, absorbed)
        target, source, share = matrix[survivor], matrix[absorbed], log.shares[entry]
        for j in range(target.size):
            target[j] = join(joining, target[j], source[j], share)


@kernel
def find_nearest(
    joining: Joining,
    matrix: HostArray,
    log: MergeLog,
    n_merges: int,
    rows: HostArray,
    neighbors: HostArray,
    distances: HostArray,
    scratch: HostArray,
) -> None:
    for item, row in enumerate(rows):
        _catch_up(joining, matrix, log, n_merges, row)
        neighbors[item], distances[item] = find_least(matrix[row], None, scratch)
