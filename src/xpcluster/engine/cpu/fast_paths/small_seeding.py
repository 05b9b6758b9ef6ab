"""The fast path for `kmeans.plus_plus.one_at_a_time`: all of k-means++ in one kernel."""

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import add_lanes, lanes, load, minimum, store, zeros


def choose_rows(X: HostArray, weights: HostArray | None, draws: HostArray, tolerance: float) -> HostArray:
    """The numbers of the chosen rows. There are fewer than lines of `draws` if no row has any cost left."""
    # The rows are padded to whole vectors with rows of weight zero.
    table = np.zeros((X.shape[1] + 4, round_up(len(X), 8)))
    padded_weights, closest, spare, ends, columns = table[0], table[1], table[2], table[3], table[4:]
    columns[:, : len(X)] = X.T
    padded_weights[: len(X)] = 1 if weights is None else weights
    closest[:] = 1  # So that the first centre is drawn by weight alone.
    chosen, trials = np.empty(len(draws), np.intp), np.empty((2, draws.shape[1]))
    return chosen[: _choose(columns, padded_weights, closest, spare, ends, draws, tolerance, trials, chosen)]


@helper
def _cost_with(columns: HostArray, weights: HostArray, closest: HostArray, row: int, result: HostArray) -> float:
    """The total cost if `row` became a centre. Each row's own cost goes to `result`."""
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
    tolerance: float,
    trials: HostArray,
    chosen: HostArray,
) -> int:
    """Fills `chosen` and returns their number. The two lines of `trials` hold each candidate's row and cost."""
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
            trials[0, trial], trials[1, trial] = low, _cost_with(columns, weights, closest, low, spare)
            least = min(least, trials[1, trial])
        best = 0
        while trials[1, best] > least + tolerance * least:
            best += 1
        chosen[count] = np.intp(trials[0, best])
        _cost_with(columns, weights, closest, chosen[count], closest)
    return len(draws)
