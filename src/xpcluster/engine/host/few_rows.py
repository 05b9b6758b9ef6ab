"""Greedy k-means++ one centre at a time, for rows so few that a pass costs less than calling for it."""

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import add_lanes, lanes, load, minimum, store, zeros


def greedy_rows(X: HostArray, weights: HostArray, draws: HostArray) -> HostArray:
    """A row for each line of uniform `draws`: the best of as many candidates. Fewer if all rows are taken."""
    table, chosen = np.zeros((X.shape[1] + 4, round_up(len(X), 8))), np.empty(len(draws), np.intp)
    table[4:, : len(X)], table[0, : len(X)], table[1] = X.T, weights, 1
    return chosen[: _choose(table[4:], table[0], table[1], table[2], table[3], draws, chosen)]


@helper
def _cost_with(columns: HostArray, weights: HostArray, closest: HostArray, row: int, result: HostArray) -> float:
    step, cost = lanes(columns), zeros(columns)
    for first in range(0, weights.size, step):
        squared = zeros(columns)
        for j in range(len(columns)):
            gap = load(cost, columns, j * weights.size + first, step) - columns[j, row]
            squared = squared + gap * gap
        squared = minimum(load(cost, closest, first, step), squared)
        store(squared, result, first)
        cost = cost + squared * load(cost, weights, first, step)
    return add_lanes(cost)


@kernel
def _choose(
    columns: HostArray,
    weights: HostArray,
    closest: HostArray,
    spare: HostArray,
    ends: HostArray,
    draws: HostArray,
    chosen: HostArray,
) -> int:
    for count in range(len(draws)):
        total = 0.0
        for row in range(weights.size):
            total += weights[row] * closest[row]
            ends[row], closest[row] = total, closest[row] if count else np.inf
        if not 0 < total < np.inf:
            return count
        least = np.inf
        for trial in range(draws.shape[1] if count else 1):
            low, high = 0, weights.size - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if ends[middle] > draws[count, trial] * total else (middle + 1, high)
            cost = _cost_with(columns, weights, closest, low, spare)
            if trial == 0 or cost < least:
                least, chosen[count] = cost, low
        _cost_with(columns, weights, closest, chosen[count], closest)
    return len(draws)
