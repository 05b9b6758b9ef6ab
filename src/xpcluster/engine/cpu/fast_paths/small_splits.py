"""The fast path for `kmeans.two_means.trial_splits`: all trials in one kernel, in float32."""

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.jit import helper, kernel, read_only
from xpcluster.engine.cpu.kernels.vectors import add_lanes, lanes, load, store, wide_zeros, zeros

TRIALS = 8  # The kernel keeps a bit for each trial, and measures them four at a time.


def trial_splits(X: HostArray, shares: HostArray, draws: HostArray, max_iter: int, tolerance: float) -> HostArray:
    n, d = X.shape
    sides = np.zeros((TRIALS, n), bool)
    points = aligned_empty((n + 2 * TRIALS, round_up(d, 16)), np.float32)
    mean, costs, state = np.zeros(points.shape[1]), np.empty(n), np.empty((2, TRIALS))
    _run(read_only(X), shares, draws, max_iter, tolerance, points, mean, costs, state, sides)
    return sides


@helper
def _dot(points: HostArray, first: int, second: int) -> float:
    total, width = zeros(points), points.shape[1]
    for j in range(0, width, 16):
        total = total + load(total, points, first * width + j, 16) * load(total, points, second * width + j, 16)
    return add_lanes(total)


@helper
def _beyond_four(points: HostArray, row: int, n: int, first: int, borders: HostArray) -> int:
    """A bit for each of four trials whose border the row lies beyond."""
    a = b = c = e = zeros(points)
    width = points.shape[1]
    for j in range(0, width, 16):
        x, at = load(a, points, row * width + j, 16), (n + first) * width + j
        a, b = a + x * load(a, points, at, 16), b + x * load(a, points, at + width, 16)
        c, e = c + x * load(a, points, at + 2 * width, 16), e + x * load(a, points, at + 3 * width, 16)
    low = (add_lanes(a) > borders[first]) + 2 * (add_lanes(b) > borders[first + 1])
    return (low + 4 * (add_lanes(c) > borders[first + 2]) + 8 * (add_lanes(e) > borders[first + 3])) << first


@helper
def _mix(points: HostArray, target: int, own_factor: float, source: int, factor: float) -> None:
    """points[target] = own_factor · points[target] + factor · points[source]."""
    like, width = zeros(points), points.shape[1]
    for j in range(0, width, 16):
        own = load(like, points, target * width + j, 16) * own_factor if own_factor else like
        store(own + load(like, points, source * width + j, 16) * factor, points, target * width + j)


@helper
def _center(sample: HostArray, shares: HostArray, points: HostArray, mean: HostArray) -> None:
    """Centres the rows and scales them to a length of about 1. Float32 then holds them well enough for trials."""
    (n, d), wide, step, largest = sample.shape, wide_zeros(points), lanes(points), 1e-300
    for row in range(n):
        size = 0.0
        for j in range(0, d, step):
            gap = load(wide, sample, row * d + j, d - j) - load(wide, sample, j, d - j)
            store(load(wide, mean, j, step) + gap * shares[row], mean, j)
            size += add_lanes(gap * gap)
        largest = max(largest, size)
    factor = 1 / np.sqrt(largest)
    for row in range(n):
        for j in range(0, d, step):
            gap = load(wide, sample, row * d + j, d - j) - load(wide, sample, j, d - j) - load(wide, mean, j, step)
            store(gap * factor, points, row * points.shape[1] + j)


@kernel
def _run(
    sample: HostArray,
    shares: HostArray,
    draws: HostArray,
    max_iter: int,
    tolerance: float,
    points: HostArray,
    mean: HostArray,
    costs: HostArray,
    state: HostArray,
    sides: HostArray,
) -> None:
    """`points` holds the rows, then the normal of each trial's border, then the sum of the rows beyond it."""
    n, total, borders, weights = len(sample), 0.0, state[0], state[1]
    _center(sample, shares, points, mean)
    for row in range(n):
        costs[row] = shares[row] * _dot(points, row, row)
        total += costs[row]
    for trial in range(TRIALS):
        # Even trials pick any row. Odd trials prefer a far one, as k-means++ does.
        masses, left, seed = costs if trial % 2 else shares, draws[trial] * (total if trial % 2 else 1), 0
        while seed < n - 1 and (left := left - masses[seed]) > 0:
            seed += 1
        _mix(points, n + trial, 0.0, seed, 1.0)
        _mix(points, n + TRIALS + trial, 0.0, seed, 0.0)
        borders[trial], weights[trial] = _dot(points, seed, seed) / 2 if trial % 4 == 1 else 0.0, 0
    running = (1 << TRIALS) - 1
    for _ in range(max_iter):
        changed = 0
        for trial in range(TRIALS):  # A row on the border belongs to the first side.
            borders[trial] += tolerance * np.sqrt(total * _dot(points, n + trial, n + trial))
        for row in range(n):
            beyond = 0
            for first in range(0, TRIALS, 4):
                beyond |= _beyond_four(points, row, n, first, borders) if running >> first & 15 else 0
            for trial in range(TRIALS):
                if running >> trial & 1 and (beyond >> trial & 1) != sides[trial, row]:
                    share = -shares[row] if sides[trial, row] else shares[row]
                    _mix(points, n + TRIALS + trial, 1.0, row, share)
                    sides[trial, row], changed = not sides[trial, row], changed | 1 << trial
                    weights[trial] += share
        running = changed
        for trial in range(TRIALS):
            # About their joint mean, the two means are opposite multiples of one side's sum.
            _mix(points, n + trial, 0.0, n + TRIALS + trial, 1.0)
            share = min(max(weights[trial], 1e-30), 1 - 1e-15)
            borders[trial] = _dot(points, n + trial, n + trial) * (1 / share - 1 / (1 - share)) / 2
