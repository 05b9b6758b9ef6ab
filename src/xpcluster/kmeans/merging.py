"""Reducing the number of centres by Ward's rule."""

import numpy as np

from xpcluster.backend.arrays import HostArray

_LEAST_WEIGHT = 1e-300  # An empty cluster merges at almost no cost.


def merge_closest(centers: HostArray, weights: HostArray, k: int) -> HostArray:
    """In each run, merges the pair that adds the least cost until K centres are left.

    `centers` is (runs, size, d) and `weights` is (runs, size). A union takes the lower of its two numbers, and the
    centres left beyond K fill the gaps, so that most centres keep their number. An engine's `small_merges` is the
    fast path.
    """
    centers = np.array(centers, np.float64)
    weights = np.maximum(weights, _LEAST_WEIGHT)
    n_runs, size = weights.shape
    runs = np.arange(n_runs)
    is_gone = np.zeros((n_runs, size), bool)
    costs = np.empty((n_runs, size, size))

    def measure(one: HostArray) -> None:
        """Fills in the cost of merging each run's centre `one` with each of the others."""
        gaps = centers - centers[runs, one, None]
        added = np.vecdot(gaps, gaps) / (1 / weights + 1 / weights[runs, one, None])
        added = np.where(is_gone, np.inf, np.fmin(added, np.finfo(float).max))
        added[runs, one] = np.inf
        costs[runs, one] = costs[runs, :, one] = added

    for number in range(size):
        measure(np.full(n_runs, number))
    for _ in range(size - k):
        low, high = np.divmod(costs.reshape(n_runs, -1).argmin(axis=1), size)
        weights[runs, low] += weights[runs, high]
        share = weights[runs, high] / weights[runs, low]
        centers[runs, low] += (centers[runs, high] - centers[runs, low]) * share[:, None]
        is_gone[runs, high] = True
        costs[runs, high] = costs[runs, :, high] = np.inf
        measure(low)
    centers[:, :k][is_gone[:, :k]] = centers[:, k:][~is_gone[:, k:]]
    return centers[:, :k]
