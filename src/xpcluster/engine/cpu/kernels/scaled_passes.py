"""Forward-backward on probabilities that are rescaled at every row, for a chain that `is_dense`.

Each kernel works on the rows from `start` to `stop` of a `Lattice`, whose rows are padded to whole vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.maths import exp, log
from xpcluster.engine.cpu.kernels.vectors import (
    add_lanes,
    greatest_lane,
    if_less,
    lane_numbers,
    load,
    maximum,
    store,
    value_at,
    zeros,
)

LANES = 8
# A density is raised to at least this, relative to its row's greatest, to keep clear of subnormal numbers. A dense
# chain can leave a state and come back for less, so the change is lost in rounding.
_LEAST_LOG_DENSITY = -300.0


class Lattice(NamedTuple):
    """The arrays of one pass. A matrix's width is K rounded up to whole vectors, and its spare columns are zero."""

    is_first: HostArray  # Of shape (N + 1,). The last entry is true.
    log_start: HostArray  # Of shape (K,).
    transitions: HostArray  # Of shape (K, width).
    transposed: HostArray
    emissions: HostArray  # Of shape (N, width): each row's densities relative to its greatest.
    forward: HostArray
    backward: HostArray  # It becomes the posteriors.
    totals: HostArray  # Of shape (N,): the sum that each forward row was divided by.


@helper
def row_scores(scores: HostArray, row: int, j: int, is_first: bool, log_start: HostArray) -> Any:
    """A vector of the row's scores from state j on, with minus infinity in the spare lanes."""
    zero, k = zeros(scores), scores.shape[1]
    values = load(zero, scores, row * k + j, k - j)
    if is_first:
        values = values + load(zero, log_start, j, k - j)
    return if_less(lane_numbers(zero), k - j, values, -np.inf)


@helper
def greatest_score(scores: HostArray, row: int, is_first: bool, log_start: HostArray) -> float:
    greatest = row_scores(scores, row, 0, is_first, log_start)
    for j in range(LANES, scores.shape[1], LANES):
        greatest = maximum(greatest, row_scores(scores, row, j, is_first, log_start))
    return greatest_lane(greatest)


@kernel
def emit(scores: HostArray, lattice: Lattice, start: int, stop: int) -> float:
    """Fills in the emissions, which at a first row include the start. Returns the sum of what it took off the rows."""
    width, offset = lattice.emissions.shape[1], 0.0
    for row in range(start, stop):
        is_first = value_at(lattice.is_first, row) != 0
        greatest = greatest_score(scores, row, is_first, lattice.log_start)
        offset += greatest
        for j in range(0, width, LANES):
            values = row_scores(scores, row, j, is_first, lattice.log_start)
            densities = exp(maximum(values - greatest, _LEAST_LOG_DENSITY))
            store(if_less(-np.inf, values, densities, 0.0), lattice.emissions, row * width + j)
    return offset


@helper
def _times_matrix(vectors: HostArray, offset: int, matrix: HostArray, j: int) -> Any:
    """The columns from j on of the vector at `offset` times the matrix. Two sums halve the chain of additions."""
    (k, width), zero = matrix.shape, zeros(matrix)
    even = odd = zero
    for i in range(0, k - 1, 2):
        even = even + load(zero, matrix, i * width + j, LANES) * value_at(vectors, offset + i)
        odd = odd + load(zero, matrix, (i + 1) * width + j, LANES) * value_at(vectors, offset + i + 1)
    if k % 2:
        even = even + load(zero, matrix, (k - 1) * width + j, LANES) * value_at(vectors, offset + k - 1)
    return even + odd


@helper
def _rescale(array: HostArray, row: int, total: float) -> None:
    zero, width, inverse = zeros(array), array.shape[1], 1 / total
    for cell in range(row * width, (row + 1) * width, LANES):
        store(load(zero, array, cell, LANES) * inverse, array, cell)


@kernel
def go_forward(lattice: Lattice, start: int, stop: int) -> float:
    """Returns the log-likelihood that these rows add, apart from what `emit` took off."""
    zero, width, log_likelihood = zeros(lattice.forward), lattice.forward.shape[1], 0.0
    for row in range(start, stop):
        sums = zero
        for j in range(0, width, LANES):
            values = load(zero, lattice.emissions, row * width + j, LANES)
            if not value_at(lattice.is_first, row):
                values = values * _times_matrix(lattice.forward, (row - 1) * width, lattice.transitions, j)
            store(values, lattice.forward, row * width + j)
            sums = sums + values
        total = add_lanes(sums)
        _rescale(lattice.forward, row, total)
        store(total, lattice.totals, row)
    for row in range(start, stop, LANES):
        totals = load(zero, lattice.totals, row, stop - row)
        log_likelihood += add_lanes(log(if_less(0.0, totals, totals, 1.0)))
    return log_likelihood


@kernel
def go_backward(lattice: Lattice, start: int, stop: int, onward: HostArray) -> None:
    """`onward` is room for one row."""
    zero, width = zeros(lattice.backward), lattice.backward.shape[1]
    for row in range(stop - 1, start - 1, -1):
        if value_at(lattice.is_first, row + 1):
            for j in range(0, width, LANES):
                store(zero + 1.0, lattice.backward, row * width + j)
            continue
        sums = zero
        for j in range(0, width, LANES):
            cell = (row + 1) * width + j
            values = load(zero, lattice.emissions, cell, LANES) * load(zero, lattice.backward, cell, LANES)
            store(values, onward, j)
            sums = sums + values
        inverse = 1 / add_lanes(sums)
        for j in range(0, width, LANES):
            store(_times_matrix(onward, 0, lattice.transposed, j) * inverse, lattice.backward, row * width + j)


@kernel
def combine(lattice: Lattice, start: int, stop: int, counts: HostArray) -> None:
    """Turns the backward rows into posteriors, and gives the empty `counts` the expected number of each transition."""
    zero, (k, width) = zeros(counts), counts.shape
    for row in range(start, stop):
        sums = zero
        for cell in range(row * width, (row + 1) * width, LANES):
            sums = sums + load(zero, lattice.forward, cell, LANES) * load(zero, lattice.backward, cell, LANES)
        inverse = 1 / add_lanes(sums)
        for j in range(0, width, LANES):
            cell = row * width + j
            backward = load(zero, lattice.backward, cell, LANES) * inverse
            store(load(zero, lattice.forward, cell, LANES) * backward, lattice.backward, cell)
            if not value_at(lattice.is_first, row):
                onward = load(zero, lattice.emissions, cell, LANES) * (backward * (1 / value_at(lattice.totals, row)))
                for i in range(k):
                    before = value_at(lattice.forward, (row - 1) * width + i)
                    store(load(zero, counts, i * width + j, LANES) + onward * before, counts, i * width + j)
    for cell in range(0, k * width, LANES):
        store(load(zero, counts, cell, LANES) * load(zero, lattice.transitions, cell, LANES), counts, cell)
