"""The random starts draw what they should, and the same on every device."""

import numpy as np
import pytest
from oracle import blobs, host, same_partition, squared_distances
from sklearn.cluster import KMeans as ReferenceKMeans

import xpcluster as xc
from xpcluster.kmeans.starts import RANDOM_STARTS
from xpcluster.runtime.progress import Progress


def draw(device, name, X, k, weights=None):
    with device.open(X, weights) as rows:
        return host(RANDOM_STARTS[name](rows, rows.tracker(), k, np.random.default_rng(0), Progress()))


@pytest.mark.parametrize("init", RANDOM_STARTS)
def test_one_seed_gives_the_same_fit_on_every_engine(device, init):
    X, same = blobs(250, 8, 6, np.float32), {"init": init, "n_init": 1, "max_iter": 2, "random_state": 5}
    expected = xc.KMeans(9, backend="numpy", **same).fit(X)
    found = device.kmeans(9, **same).fit(device.put(X))
    np.testing.assert_array_equal(host(found.labels_), expected.labels_)
    np.testing.assert_allclose(found.cost_history_, expected.cost_history_, rtol=1e-6)


@pytest.mark.parametrize("init", RANDOM_STARTS)
def test_rows_of_weight_zero_are_never_drawn(device, init):
    X, weights = blobs(60, 2, 3), np.arange(60) % 2.0
    X[weights == 0] += 1e6
    assert np.abs(draw(device, init, X, 4, weights)).max() < 100


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_as_many_centres_as_rows_takes_each_row_once(device, init):
    X = blobs(14, 3, 2)
    assert sorted(squared_distances(draw(device, init, X, 14), X).argmin(axis=1)) == list(range(14))


@pytest.mark.parametrize("n", [500, 20_000])
def test_gaussian_centres_have_the_datas_mean_and_covariance(device, n):
    X = np.random.default_rng(1).exponential(size=(n, 2)) @ [[3, 1], [0, 0.5]] + 1000
    centers = draw(device, "gaussian", X, 1500)
    np.testing.assert_allclose(centers.mean(axis=0), X.mean(axis=0), atol=0.3)
    np.testing.assert_allclose(np.cov(centers.T), np.cov(X.T), rtol=0.15)
    assert (centers[:, 0] < X[:, 0].min()).mean() > 0.1  # normal draws, not rows


@pytest.mark.heavy
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_several_centres_a_pass_find_every_separate_cluster(device, init):
    rng = np.random.default_rng(0)
    truth = rng.integers(150, size=4000)
    X = rng.normal(size=(150, 12))[truth] * 30 + rng.normal(size=(4000, 12))
    assert same_partition(device.kmeans(150, init=init).fit(device.put(X)).labels_, truth)


def test_final_inertia_is_no_higher_than_scikit_learns_at_large_k(har):
    X = har[:3000, :60]
    ours, theirs = (
        [kind(200, random_state=seed).fit(X).inertia_ for seed in range(6)] for kind in (xc.KMeans, ReferenceKMeans)
    )
    assert np.mean(ours) <= np.mean(theirs)
