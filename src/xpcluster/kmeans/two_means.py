"""Several short runs of 2-means on a few rows, to find a good way of splitting them."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, count_true, to_host
from xpcluster.engine.protocols.assignment import Clusters, Sums
from xpcluster.kmeans.lloyd import Stopping, iterate, labels_settled
from xpcluster.kmeans.ties import TOLERANCE
from xpcluster.runtime.progress import Progress

TRIALS = 8


def trial_splits(X: Array, shares: HostArray, draws: HostArray, max_iter: int) -> HostArray:
    """The side that each row is on in each trial, as booleans of shape (TRIALS, N).

    `shares` are the rows' weights, and add up to 1. Each trial picks a row by its uniform draw, and assigns the
    rows at most `max_iter` times. An engine's `small_splits` is the fast path.
    """
    place = Place.of(X)
    xp, weights = place.xp, place.put(shares)
    gaps = as_float64(X) - as_float64(X[:1, :])
    points = gaps - weights @ gaps
    points = points / (float(xp.max(xp.abs(points))) or 1.0)  # So that squares neither overflow nor vanish.
    pairs = _PairsOfClusters(points, weights)

    # Even trials pick any row. Odd trials prefer a far one, as k-means++ does.
    trials = np.arange(TRIALS)
    running = np.cumsum([shares, to_host(pairs.row_costs)], axis=1)[trials % 2]
    picks = (running[:, :-1] < draws[:, None] * running[:, -1:]).sum(axis=1)
    picked = xp.take(points, place.put(picks), axis=0)
    # The other centre mirrors that row in the mean, or in a quarter of the trials lies on the mean.
    others = picked * place.put(np.where(trials % 4 == 1, 0.0, -1.0)[:, None])
    iterate(pairs.assign, xp.concat([others, picked]), Stopping(max_iter - 1, 0.0, labels_settled), Progress())
    return to_host(pairs.sides)


class _PairsOfClusters:
    """Assigns the rows for all trials at once. Trial t has the centres numbered t and TRIALS + t."""

    def __init__(self, points: Array, weights: Array) -> None:
        self._points, self._xp = points, Place.of(points).xp
        squares = self._xp.sum(points * points, axis=1, keepdims=True)
        self._terms = self._xp.concat([points, squares, self._xp.ones_like(squares)], axis=1) * weights[:, None]
        self.row_costs = squares[:, 0] * weights
        self._variance = self._xp.sum(self.row_costs)
        self.sides: Array = False

    def assign(self, centers: Array) -> Clusters:
        xp, first, second = self._xp, centers[:TRIALS, :], centers[TRIALS:, :]
        normals = second - first
        borders = xp.sum(normals * (second + first), axis=1, keepdims=True) / 2
        # Rounded readings often lie exactly on a border. They go to the first side, however the engine rounds.
        borders += TOLERANCE * xp.sqrt(self._variance * xp.sum(normals * normals, axis=1, keepdims=True))
        sides = normals @ self._points.T > borders
        n_moved = count_true(sides != self.sides)
        self.sides = sides
        about_origin = Sums(xp.astype(xp.concat([~sides, sides]), xp.float64) @ self._terms)
        return Clusters.from_sums(centers, about_origin.recentered(centers), n_moved)
