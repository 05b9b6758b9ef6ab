"""Each fused k-means kernel gives what the portable function that it stands in for gives."""

import numpy as np
import pytest
from oracle import blobs, host, lloyd, squared_distances

from xpcluster.kmeans.merging import merge_closest
from xpcluster.kmeans.plus_plus import one_at_a_time
from xpcluster.kmeans.ties import TOLERANCE, beats, first_best
from xpcluster.kmeans.trials import TrialFits
from xpcluster.kmeans.two_means import TRIALS, trial_splits
from xpcluster.rows import open_rows

tuned = pytest.mark.parametrize("device", ["numpy", "cupy"], indirect=True)


def some_weights(n):
    return np.random.default_rng(0).integers(3, size=n) * 1.0


@tuned
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0.0), (3, 0.0), (9, 0.02)])
def test_small_fits_are_trial_fits(device, dtype, max_iter, tol):
    X, weights = blobs(150, 37, 3, dtype, apart=0.5) + 100, some_weights(150)
    starts = X[np.flatnonzero(weights)[:6]].reshape(2, 3, 37)
    with open_rows(X, weights, "numpy+portable") as rows:
        expected = TrialFits(rows).run(starts, max_iter, tol)
    with device.open(X) as rows:
        found = rows.engine.small_fits(rows.whole(), device.put(weights), 3).run(starts, max_iter, tol)
    for found_part, expected_part in zip(found, expected, strict=True):
        np.testing.assert_allclose(found_part, expected_part, rtol=1e-5)


@tuned
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("X", "k", "n_trials"),
    [
        (blobs(150, 11, 4, np.float32), 6, 6),
        (blobs(9, 2, 9), 5, 10),  # Two rows that serve only each other tie.
        (np.arange(70.0)[:, None] % 3, 5, 6),  # There are fewer distinct rows than centres.
        (blobs(4300, 1, 3), 2, 5),
    ],
)
def test_small_seeding_is_k_means_plus_plus(device, X, k, n_trials, weighted):
    weights, draws = some_weights(len(X)) if weighted else None, np.random.default_rng(k).random((k, n_trials))
    with open_rows(X, weights, "numpy+portable") as rows:
        expected = one_at_a_time(rows, draws)
    with device.open(X, weights) as rows:
        chosen = rows.engine.small_seeding(rows.whole(), rows.whole_weights(), draws, TOLERANCE)
    np.testing.assert_array_equal(X[np.resize(chosen, k)], expected)


@pytest.mark.parametrize("seed", range(12))
def test_small_splits_are_trial_splits(cpu, dtype, seed):
    rng = np.random.default_rng(seed)
    X = (blobs(int(rng.integers(2, 200)), int(rng.integers(1, 40)), 3, seed=seed) + 50).astype(dtype)
    shares, draws = rng.dirichlet(np.ones(len(X))), rng.random(TRIALS)
    with cpu.open(X) as rows:
        found = rows.engine.small_splits(X, shares, draws, 1 + seed, TOLERANCE)
    np.testing.assert_array_equal(found, trial_splits(X, shares, draws, 1 + seed))


def test_small_splits_agree_on_rows_that_lie_on_a_border(cpu):
    rng = np.random.default_rng(0)
    for n in range(3, 90):
        X, shares, draws = rng.integers(4, size=(n, 1 + n % 3)) * 1.0, np.full(n, 1 / n), rng.random(TRIALS)
        with cpu.open(X) as rows:
            found = rows.engine.small_splits(X, shares, draws, 8, TOLERANCE)
        np.testing.assert_array_equal(found, trial_splits(X, shares, draws, 8))


def test_trial_splits_end_where_lloyds_loop_rests(device):
    X = blobs(80, 3, 4)
    for side in host(trial_splits(device.put(X), np.full(80, 1 / 80), np.linspace(0, 0.99, TRIALS), 50)):
        means = np.array([X[~side].mean(axis=0), X[side].mean(axis=0)])
        np.testing.assert_array_equal(squared_distances(X, means).argmin(axis=1), side)


def test_trial_fits_are_lloyds(device):
    X, weights = blobs(60, 5, 3), some_weights(60)
    starts = X[np.flatnonzero(weights)[:6]].reshape(2, 3, 5)
    with device.open(X, weights) as rows:
        fits = TrialFits(rows).run(starts, 2, 0.0)
    np.testing.assert_allclose(fits.centers, [lloyd(X, start, 2, weights)[0] for start in starts])


@pytest.mark.parametrize(("size", "k"), [(2, 1), (7, 7), (16, 6), (60, 45)])
def test_small_merges_are_merge_closest(cpu, dtype, size, k):
    centers, weights = blobs(4 * size, 5, 3, dtype).reshape(4, size, 5), np.random.default_rng(k).random((4, size))
    weights[0, -1] = 0
    with cpu.open(centers[0]) as rows:
        np.testing.assert_allclose(rows.engine.small_merges(centers, weights, k), merge_closest(centers, weights, k))


@pytest.mark.parametrize("sign", [1, -1])
def test_costs_that_differ_by_rounding_are_equal(sign):
    cost = sign * 3.0
    assert first_best(np.array([np.nan, cost + 1e-3, cost + 1e-7, cost])) == 2
    assert beats(cost, cost + 1e-3)
    assert not beats(cost, cost + 1e-7)
