"""DBSCAN against scikit-learn and float64 brute force."""

import tracemalloc

import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy.spatial.distance import cdist
from sklearn import cluster

import xpcluster as xc


def assert_is_dbscan(model, X, weights=None, metric="euclidean"):
    distances, labels = cdist(X, X, metric), host(model.labels_)
    expected = cluster.DBSCAN(model.eps, min_samples=model.min_samples, metric="precomputed")
    core = expected.fit(distances, sample_weight=weights).core_sample_indices_
    np.testing.assert_array_equal(host(model.core_sample_indices_), core)
    np.testing.assert_array_equal(host(model.components_), X[core])
    assert same_partition(labels[core], expected.labels_[core])
    to_core = distances[:, core]
    np.testing.assert_array_equal(labels, np.where(to_core.min(1) <= model.eps, labels[core[to_core.argmin(1)]], -1))
    assert (np.diff(np.bincount(labels + 1, weights)[1:]) <= 0).all()


def test_the_worked_example(device):
    model = xc.DBSCAN(1, 3, backend=device.backend).fit(device.column([0, 1, 2, 10, 11, 12, 50]))
    assert host(model.labels_).tolist() == [0, 0, 0, 1, 1, 1, -1]
    labels = model.predict(device.column([0.5, 2.5, 12], np.float32))
    assert host(labels).tolist() == [0, -1, 1]
    assert type(labels) is type(model.labels_) is type(model.components_) is type(device.column([0]))


@pytest.mark.parametrize("weighted", [False, True])
def test_far_from_zero_with_repeats(device, dtype, weighted):
    X = (blobs(device.size(300), 2, 4, apart=3) + 50_000).astype(dtype)
    X[-5:] = X[:5]
    weights = np.random.default_rng(0).uniform(0.1, 2, len(X)) if weighted else None
    model = xc.DBSCAN(0.6, 4, backend=device.backend).fit(device.put(X), sample_weight=weights)
    assert_is_dbscan(model, X, weights)
    np.testing.assert_array_equal(host(model.predict(device.put(X))), host(model.labels_))


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 1), ("cityblock", 2), ("chebyshev", 1)])
def test_the_boundary_counts_on_a_grid(metric, eps):
    X = np.random.default_rng(0).integers(30, size=(400, 2)) * 1.0
    backend = "numpy" if metric == "euclidean" else "numpy+portable"  # Each distance compiles its own search.
    assert_is_dbscan(xc.DBSCAN(eps, 5, metric=metric, backend=backend).fit(X), X, metric=metric)


def test_a_row_of_no_weight_connects_nothing():
    X = np.array([[0], [1], [1.9], [3], [4]])
    assert xc.DBSCAN(1.2, 2).fit_predict(X).tolist() == [0, 0, 0, 0, 0]
    assert xc.DBSCAN(1.2, 2).fit_predict(X, sample_weight=[1, 1, 0, 2, 1]).tolist() == [1, 1, 1, 0, 0]


def test_all_noise():
    model = xc.DBSCAN(1e-6).fit(X := blobs(20, 2, 2))
    assert model.components_.shape == (0, 2)
    assert set(model.labels_) == set(model.predict(X)) == {-1}


def test_memory_does_not_grow_with_eps():
    X = blobs(5000, 2, 1)
    xc.DBSCAN(100).fit(X[:200])
    tracemalloc.start()
    labels = xc.DBSCAN(100).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 4 * len(X) ** 2


def test_core_rows_on_har(har):
    assert_is_dbscan(xc.DBSCAN(4.0, 10).fit(har[::5]), har[::5])
