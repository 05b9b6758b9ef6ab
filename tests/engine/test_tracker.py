"""Each engine's tracker against brute force, on inputs chosen to break bounds and screens."""

import numpy as np
import pytest
from awkward_values import KINDS
from oracle import assert_nearest, blobs, host, squared_distances

import xpcluster as xc
from xpcluster.engine.protocols.assignment import Sums


def assert_sums(X, weights, clusters, labels):
    centers, sums = host(clusters.centers).astype(float), Sums(host(clusters.sums.packed))
    for cluster, center in enumerate(centers):
        gaps, own = X[labels == cluster].astype(float) - center, weights[labels == cluster]
        cost = own @ (gaps**2).sum(axis=1)
        np.testing.assert_allclose([sums.costs[cluster], sums.weights[cluster]], [cost, own.sum()], rtol=1e-9)
        np.testing.assert_allclose(sums.vectors[cluster], own @ gaps, rtol=0, atol=1e-11 * np.sqrt(cost * own.sum()))


def follow(device, X, k, weights=None, steps=3):
    """Lloyd's steps with a jump among them, each checked."""
    rng, before = np.random.default_rng(1), None
    with device.open(X, weights) as rows:
        tracker, centers = rows.tracker(), device.put(X[:k])
        for step in range(steps):
            expected = host(centers).copy()
            clusters = tracker.assign(centers)
            labels = host(rows.joined(tracker.labels()))
            np.testing.assert_array_equal(host(clusters.centers), expected)
            assert_nearest(X, expected, labels)
            assert_sums(X, np.ones(len(X)) if weights is None else weights, clusters, labels)
            assert clusters.n_moved == (len(X) if before is None else np.count_nonzero(labels != before))
            before, centers = labels, clusters.means
            if step == steps - 2:
                jumped = host(centers).copy()
                jumped[0] = X[rng.integers(len(X))]
                centers = device.put(jumped)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "k"), [(3, 5), (91, 19)])
def test_awkward_values(device, dtype, kind, d, k):
    follow(device, KINDS[kind](blobs(301, d, 4), np.random.default_rng(0)).astype(dtype), k, steps=4)


@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 1), (2, 1, 2), (17, 16, 3), (1100, 33, 2), (150, 130, 66), (520, 40, 300), (2100, 2, 7)]
)
def test_awkward_sizes_with_weights(device, n, d, k):
    weights = np.random.default_rng(2).choice([0, 0.1, 1, 7], size=n)
    weights[0] = 1
    follow(device, blobs(n, d, 5, np.float32), k, weights)


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["plain", "ties", "far groups", "wild 1e6"])
@pytest.mark.parametrize(("n", "d", "k"), [(30_000, 8, 16), (6000, 128, 300), (5000, 70, 2200), (4000, 561, 40)])
def test_many_steps_on_larger_inputs(device, kind, n, d, k):
    follow(device, KINDS[kind](blobs(n, d, 9, apart=0.4), np.random.default_rng(0)).astype(np.float32), k, steps=7)


def test_rows_a_hair_from_the_boundary(device, dtype):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(2, 48)).astype(dtype)
    axis = (centers[1] - centers[0]).astype(float)
    beside = rng.normal(size=(400, 48))
    beside -= np.outer(beside @ axis, axis) / (axis @ axis)
    along = rng.choice([-1, 1], 400) * 10.0 ** rng.uniform(-9, -2, 400)
    X = (centers.mean(axis=0, dtype=float) + beside + np.outer(along, axis)).astype(dtype)
    with device.open(X) as rows:
        labels, distances = rows.engine.tracker(rows.whole(), None).nearest(device.put(centers))
    np.testing.assert_allclose(host(distances), assert_nearest(X, centers, labels), rtol=1e-13)


def test_k_may_change_between_calls(device):
    X = blobs(200, 40, 5, np.float32)
    with device.open(X) as rows:
        tracker = rows.tracker()
        for k in (3, 20, 2):
            tracker.assign(device.put(X[:k]))
            assert_nearest(X, X[:k], rows.joined(tracker.labels()))


@pytest.mark.parametrize(("d", "k"), [(2, 6), (32, 140)])
def test_renumbering_sends_ties_to_the_new_lowest_number(device, d, k):
    X = np.random.default_rng(0).integers(3, size=(400, d)).astype(np.float32)
    order = np.random.default_rng(1).permutation(k)
    with device.open(X) as rows:
        tracker = rows.tracker()
        tracker.assign(device.put(X[:k]))
        clusters = tracker.renumber(order)
        labels = host(rows.joined(tracker.labels()))
    assert clusters.n_moved > 0
    np.testing.assert_array_equal(labels, squared_distances(X, X[:k][order]).argmin(axis=1))
    assert_sums(X, np.ones(400), clusters, labels)


@pytest.mark.parametrize("kind", KINDS)
def test_pairwise_distances(device, dtype, kind):
    X = KINDS[kind](blobs(50, 21, 3), np.random.default_rng(0)).astype(dtype)
    with device.open(X) as rows:
        squared = host(
            rows.engine.distances(xc.distances.get("sqeuclidean"), device.put(X), device.put(X[:7]), precise=False)
        )
    np.testing.assert_allclose(squared, squared_distances(X, X[:7]), rtol=1e-6 if dtype == np.float32 else 1e-10)


@pytest.mark.heavy
@pytest.mark.parametrize("d", [49, 100, 1001])
def test_rows_a_hair_from_the_boundaries_of_many_centres(device, dtype, d):
    """Screens round too coarsely to decide these, and must know it."""
    rng = np.random.default_rng(d)
    centers = (rng.normal(size=(40, d)) * 10.0 ** rng.uniform(-1, 1, (40, 1))).astype(dtype)
    first, second = centers[rng.integers(40, size=(2, 900))].astype(float)
    along = 0.5 + rng.choice([-1, 1], (900, 1)) * 10.0 ** rng.uniform(-8, -1, (900, 1))
    follow(device, np.concatenate([centers, first + (second - first) * along]).astype(dtype), 40)
