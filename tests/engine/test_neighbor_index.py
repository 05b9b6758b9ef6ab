"""A neighbour index under moves and removals in any order, against float64 brute force."""

import numpy as np
import pytest
from oracle import blobs
from scipy.spatial.distance import cdist

import xpcluster as xc


@pytest.mark.heavy
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
def test_moves_and_removals_are_independent_of_each_other(device, metric):
    n = 600  # Enough for the CPU to rebuild its tree on the way.
    rng = np.random.default_rng(0)
    X = blobs(n, 5, 3)
    ages, groups, present = np.arange(n), np.arange(n) % 3, np.arange(n)
    with device.open(X.copy()) as rows:
        index = rows.engine.neighbor_index(xc.distances.get(metric), rows.whole())
        for step in range(6):
            point, target, lone, *removed = rng.choice(present, 60, replace=False).tolist()
            if step % 2:
                index.move_one_toward(point, target, 0.75)
                index.move_one_toward(lone, target, 0.5)  # This point is removed before any query sees it.
                X[point] += (X[target] - X[point]) * 0.75
                ages[point] = n + step
            index.remove_one(lone)
            index.remove(np.array(removed))
            present = np.setdiff1d(present, [lone, *removed])
            distances = cdist(X[present], X[present], metric)

            older = np.where(ages[present] < ages[point], distances[np.searchsorted(present, point)], np.inf)
            assert index.nearest_older_of_one(point) == (present[older.argmin()], pytest.approx(older.min()))

            outside = np.where(groups[present, None] != groups[present], distances, np.inf)
            limits = outside.min(axis=1) * 1.001
            neighbors, found = index.nearest_in_other_group(present, groups, limits)
            np.testing.assert_array_equal(neighbors, present[outside.argmin(axis=1)])
            np.testing.assert_allclose(found, outside.min(axis=1), rtol=1e-7)
