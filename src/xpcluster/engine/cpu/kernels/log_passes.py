"""The kernels of `scaled_passes` on logarithms, for chains with forbidden or very rare transitions; and Viterbi.

Here a `Lattice` holds logarithms throughout, and minus infinity in its spare columns.
"""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.maths import exp, log
from xpcluster.engine.cpu.kernels.scaled_passes import LANES, Lattice, greatest_score, row_scores
from xpcluster.engine.cpu.kernels.vectors import add_lanes, greatest_lane, load, maximum, store, value_at, zeros

_LOWEST = -np.finfo(np.float64).max


@kernel
def emit(scores: HostArray, lattice: Lattice, start: int, stop: int) -> float:
    width, offset = lattice.emissions.shape[1], 0.0
    for row in range(start, stop):
        is_first = value_at(lattice.is_first, row) != 0
        greatest = greatest_score(scores, row, is_first, lattice.log_start)
        offset += greatest
        for j in range(0, width, LANES):
            store(
                row_scores(scores, row, j, is_first, lattice.log_start) - greatest, lattice.emissions, row * width + j
            )
    return offset


@helper
def _best_move(vectors: HostArray, offset: int, matrix: HostArray, j: int) -> Any:
    """For the states from j on, the best score of a move into each from the vector at `offset`."""
    (k, width), zero = matrix.shape, zeros(matrix)
    best = zero - np.inf
    for i in range(k):
        best = maximum(best, load(zero, matrix, i * width + j, LANES) + value_at(vectors, offset + i))
    return best


@helper
def _all_moves(vectors: HostArray, offset: int, matrix: HostArray, j: int) -> Any:
    """As `_best_move`, but the probabilities of all moves are added up."""
    (k, width), zero = matrix.shape, zeros(matrix)
    best = _best_move(vectors, offset, matrix, j)
    shift, total = maximum(best, _LOWEST), zero
    for i in range(k):
        total = total + exp(load(zero, matrix, i * width + j, LANES) + value_at(vectors, offset + i) - shift)
    return best + log(maximum(total, 1.0))


@helper
def _greatest(array: HostArray, row: int) -> float:
    zero, width = zeros(array), array.shape[1]
    best = zero - np.inf
    for cell in range(row * width, (row + 1) * width, LANES):
        best = maximum(best, load(zero, array, cell, LANES))
    return greatest_lane(best)


@helper
def _subtract(array: HostArray, row: int, amount: float) -> None:
    zero, width = zeros(array), array.shape[1]
    for cell in range(row * width, (row + 1) * width, LANES):
        store(load(zero, array, cell, LANES) - amount, array, cell)


@helper
def _log_total(array: HostArray, row: int) -> float:
    zero, width = zeros(array), array.shape[1]
    greatest, total = _greatest(array, row), zero
    for cell in range(row * width, (row + 1) * width, LANES):
        total = total + exp(load(zero, array, cell, LANES) - greatest)
    return greatest + np.log(add_lanes(total))


@kernel
def go_forward(lattice: Lattice, start: int, stop: int) -> float:
    zero, width, log_likelihood = zeros(lattice.forward), lattice.forward.shape[1], 0.0
    for row in range(start, stop):
        for j in range(0, width, LANES):
            values = load(zero, lattice.emissions, row * width + j, LANES)
            if not value_at(lattice.is_first, row):
                values = values + _all_moves(lattice.forward, (row - 1) * width, lattice.transitions, j)
            store(values, lattice.forward, row * width + j)
        total = _log_total(lattice.forward, row)
        _subtract(lattice.forward, row, total)
        store(total, lattice.totals, row)
        log_likelihood += total
    return log_likelihood


@kernel
def go_backward(lattice: Lattice, start: int, stop: int, onward: HostArray) -> None:
    zero, width = zeros(lattice.backward), lattice.backward.shape[1]
    for row in range(stop - 1, start - 1, -1):
        if value_at(lattice.is_first, row + 1):
            for j in range(0, width, LANES):
                store(zero, lattice.backward, row * width + j)
            continue
        for j in range(0, width, LANES):
            cell = (row + 1) * width + j
            store(load(zero, lattice.emissions, cell, LANES) + load(zero, lattice.backward, cell, LANES), onward, j)
        for j in range(0, width, LANES):
            store(_all_moves(onward, 0, lattice.transposed, j), lattice.backward, row * width + j)
        _subtract(lattice.backward, row, _greatest(lattice.backward, row))


@kernel
def combine(lattice: Lattice, start: int, stop: int, counts: HostArray) -> None:
    """The posteriors and the counts are plain probabilities."""
    zero, (k, width) = zeros(counts), counts.shape
    for row in range(start, stop):
        for cell in range(row * width, (row + 1) * width, LANES):
            backward = load(zero, lattice.backward, cell, LANES)
            store(load(zero, lattice.emissions, cell, LANES) + backward, lattice.emissions, cell)
            store(load(zero, lattice.forward, cell, LANES) + backward, lattice.backward, cell)
        total = _log_total(lattice.backward, row)
        for j in range(0, width, LANES):
            cell = row * width + j
            store(exp(load(zero, lattice.backward, cell, LANES) - total), lattice.backward, cell)
            if not value_at(lattice.is_first, row):
                onward = load(zero, lattice.emissions, cell, LANES) - (total + value_at(lattice.totals, row))
                for i in range(k):
                    move = load(zero, lattice.transitions, i * width + j, LANES) + onward
                    pairs = exp(move + value_at(lattice.forward, (row - 1) * width + i))
                    store(load(zero, counts, i * width + j, LANES) + pairs, counts, i * width + j)


@kernel
def best_forward(lattice: Lattice, start: int, stop: int) -> None:
    """The score of the best path into each state, relative to the best of them."""
    zero, width = zeros(lattice.forward), lattice.forward.shape[1]
    for row in range(start, stop):
        for j in range(0, width, LANES):
            values = load(zero, lattice.emissions, row * width + j, LANES)
            if not value_at(lattice.is_first, row):
                values = values + _best_move(lattice.forward, (row - 1) * width, lattice.transitions, j)
            store(values, lattice.forward, row * width + j)
        _subtract(lattice.forward, row, _greatest(lattice.forward, row))


@kernel
def walk_back(lattice: Lattice, start: int, stop: int, path: HostArray) -> None:
    """The rows from `stop` on have their states already."""
    for row in range(stop - 1, start - 1, -1):
        is_last = lattice.is_first[row + 1]
        later = 0 if is_last else path[row + 1]
        best = lattice.forward[row, later] + (0.0 if is_last else lattice.transposed[later, later])
        path[row] = later
        for state in range(len(lattice.transposed)):
            score = lattice.forward[row, state] + (0.0 if is_last else lattice.transposed[later, state])
            if score > best:
                best, path[row] = score, state
