"""Compiled passes over time. The forward and the backward pass run side by side, and the rest on all cores."""

from functools import partial
from operator import call
from types import ModuleType

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up, spans
from xpcluster.engine.cpu.kernels import log_passes, scaled_passes
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.cpu.kernels.scaled_passes import LANES, Lattice
from xpcluster.engine.protocols.sequences import Chain, Posteriors
from xpcluster.runtime.threads import run_all

# In multiply-adds. A sequential pass returns to Python now and then, so that it sees Ctrl-C.
_PARALLEL_TASK_COST, _SEQUENTIAL_TASK_COST = 4e6, 2e8


class CpuSequences:
    def sequence_log_likelihood(self, scores: HostArray, is_first: HostArray, chain: Chain) -> float:
        passes = scaled_passes if chain.is_dense else log_passes
        lattice, offset = _emitted(passes, scores, is_first, chain, goes_backward=False)
        tasks = _tasks(scores, _SEQUENTIAL_TASK_COST)
        return offset + sum(passes.go_forward(lattice, *task) for task in tasks)

    def forward_backward(self, scores: HostArray, is_first: HostArray, chain: Chain) -> Posteriors:
        passes = scaled_passes if chain.is_dense else log_passes
        lattice, log_likelihood = _emitted(passes, scores, is_first, chain, goes_backward=True)
        k, width = lattice.transitions.shape
        tasks, cost = _tasks(scores, _SEQUENTIAL_TASK_COST), len(scores) * _cost_per_row(k)
        for early, late in zip(tasks, reversed(tasks), strict=True):
            both = (
                partial(passes.go_forward, lattice, *early),
                partial(passes.go_backward, lattice, *late, np.empty(width)),
            )
            log_likelihood += run_all(call, both, cost)[0]

        def combine(task: tuple[int, int]) -> HostArray:
            counts = aligned_empty((k, width), np.float64)
            counts.fill(0)
            passes.combine(lattice, *task, counts)
            return counts[:, :k]

        transitions = np.add.reduce(run_all(combine, _tasks(scores, _PARALLEL_TASK_COST)))
        shares = lattice.backward[:, :k]
        return Posteriors(log_likelihood, shares, shares[np.flatnonzero(is_first)].sum(axis=0), transitions)

    def viterbi(self, scores: HostArray, is_first: HostArray, chain: Chain) -> HostArray:
        lattice, _ = _emitted(log_passes, scores, is_first, chain, goes_backward=False)
        path, tasks = np.empty(len(scores), np.int32), _tasks(scores, _SEQUENTIAL_TASK_COST)
        for task in tasks:
            log_passes.best_forward(lattice, *task)
        for task in reversed(tasks):
            log_passes.walk_back(lattice, *task, path)
        return path


def _cost_per_row(k: int) -> int:
    return (k + 8) * (k + 16)


def _tasks(scores: HostArray, cost: float) -> list[tuple[int, int]]:
    """The ends of spans of rows. They depend on the shape alone, so sums do not depend on the number of threads."""
    n, k = scores.shape
    return [(span.start, span.stop) for span in spans(n, max(int(cost / _cost_per_row(k)), 8 * k))]


def _emitted(
    passes: ModuleType, scores: HostArray, is_first: HostArray, chain: Chain, goes_backward: bool
) -> tuple[Lattice, float]:
    """A lattice with its emissions filled in, and the sum of what was taken off the scores for that."""
    n, k = scores.shape
    width = round_up(k, LANES)

    def padded(log_transitions: HostArray) -> HostArray:
        matrix = aligned_empty((k, width), np.float64)
        matrix[:, :k], matrix[:, k:] = log_transitions, -np.inf
        return np.exp(matrix, out=matrix) if passes is scaled_passes else matrix

    emissions = aligned_empty((n, width), np.float64)
    lattice = Lattice(
        is_first=np.append(is_first, True).view(np.uint8),
        log_start=np.array(chain.log_start),
        transitions=padded(chain.log_transitions),
        transposed=padded(chain.log_transitions.T),
        emissions=emissions,
        forward=aligned_empty((n, width), np.float64) if goes_backward else emissions,  # Alone, it works in place.
        backward=aligned_empty((n if goes_backward else 1, width), np.float64),
        totals=np.empty(n),
    )
    scores = read_only(np.ascontiguousarray(scores))
    return lattice, sum(run_all(lambda task: passes.emit(scores, lattice, *task), _tasks(scores, _PARALLEL_TASK_COST)))
