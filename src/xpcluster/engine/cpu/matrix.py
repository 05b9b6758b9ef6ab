"""Clusters as the rows of a full distance matrix.

Writing a column would touch a cache line for each value. So merges go to a log, and a row catches up
with the log only when it is read.
"""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.distances.formulas import Joining
from xpcluster.engine.cpu.kernels.formulas import join
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import if_less, lanes, load, minimum, prefetch, store, value_at, zeros
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.runtime.threads import run_all

_VALUES_PER_TASK = 1 << 18


class Log(NamedTuple):
    kept: HostArray
    gone: HostArray
    shares: HostArray
    applied: HostArray  # how many entries each row has seen


class CpuMatrix:
    def __init__(self, matrix: HostArray, joining: Joining) -> None:
        n = len(matrix)
        self._matrix, self._joining, self._length = matrix, joining, 0
        self._log = Log(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n), np.zeros(n, np.intp))

    def nearest(self, clusters: HostArray) -> Found:
        neighbors, distances = np.empty(len(clusters), np.intp), np.empty(len(clusters))
        state = self._joining, self._matrix, self._log, self._length
        run_all(
            lambda span: _find_nearest(*state, clusters[span], neighbors[span], distances[span], np.empty(16)),
            self._tasks(len(clusters)),
        )
        return neighbors, distances

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        log, first = self._log, self._length
        new = slice(first, first + len(kept))
        log.kept[new], log.gone[new], log.shares[new], self._length = kept, gone, shares, new.stop
        state = self._joining, self._matrix, log, first
        run_all(lambda span: _join_rows(*state, first + span.start, first + span.stop), self._tasks(len(kept)))

    def _tasks(self, n_rows: int) -> list[slice]:
        return list(spans(n_rows, _VALUES_PER_TASK // len(self._matrix)))


@helper
def _catch_up(joining: Joining, matrix: HostArray, log: Log, length: int, row: int) -> None:
    start = row * matrix.shape[1]
    if 16 * (length - log.applied[row]) > matrix.shape[1]:  # most lines are needed: fetch them in order
        for j in range(0, matrix.shape[1], lanes(matrix)):
            prefetch(matrix, start + j)
    for entry in range(log.applied[row], length):
        kept, gone = start + value_at(log.kept, entry), start + value_at(log.gone, entry)
        store(join(joining, value_at(matrix, kept), value_at(matrix, gone), value_at(log.shares, entry)), matrix, kept)
        store(np.inf, matrix, gone)
    log.applied[row] = length


@kernel
def _join_rows(joining: Joining, matrix: HostArray, log: Log, length: int, first: int, stop: int) -> None:
    for entry in range(first, stop):
        kept, gone, share = np.intp(log.kept[entry]), np.intp(log.gone[entry]), log.shares[entry]
        _catch_up(joining, matrix, log, length, kept)
        _catch_up(joining, matrix, log, length, gone)
        target, source = matrix[kept], matrix[gone]
        for j in range(target.size):
            target[j] = join(joining, target[j], source[j], share)


@kernel
def _find_nearest(
    joining: Joining,
    matrix: HostArray,
    log: Log,
    length: int,
    rows: HostArray,
    neighbors: HostArray,
    distances: HostArray,
    spare: HostArray,
) -> None:
    n, step, zero = matrix.shape[1], lanes(matrix), zeros(matrix)
    for item, row in enumerate(rows):
        _catch_up(joining, matrix, log, length, row)
        starts, least = zero, zero + np.inf
        for j in range(0, n - n % step, step):
            values = load(zero, matrix, row * n + j, step)
            starts, least = if_less(values, least, j, starts), minimum(values, least)
        store(starts, spare, 0)
        store(least, spare, step)
        neighbor, distance = -1, np.inf
        for i in range(step):
            if spare[step + i] < distance:
                neighbor, distance = int(spare[i]) + i, spare[step + i]
        for j in range(n - n % step, n):
            if matrix[row, j] < distance:
                neighbor, distance = j, matrix[row, j]
        neighbors[item], distances[item] = neighbor, distance
