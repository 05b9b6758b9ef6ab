"""Spectral clustering, its eigensolver and its graph product, against SciPy and scikit-learn."""

import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.runtime.progress import Progress
from xpcluster.spectral.eigenvectors import leading_eigenvectors
from xpcluster.spectral.graph import connected_components, normalized_graph


def graph_of(X):
    """The normalised graph of 7 neighbours, the roots of its degrees, and its dense matrix made independently."""
    neighbors = cdist(X, X).argsort(axis=1)[:, 1:8]
    links = np.zeros((len(X), len(X)))
    np.put_along_axis(links, neighbors, 1, axis=1)
    return *normalized_graph(neighbors), np.eye(len(X)) - sparse.csgraph.laplacian(links + links.T, normed=True)


def test_the_graph_product(device):
    graph, _, matrix = graph_of(X := blobs(90, 6, 1))
    with device.open(X) as rows:
        product = rows.engine.graph_product(graph, rows.place)
        np.testing.assert_allclose(host(product(device.put(X))), matrix @ X, atol=1e-12)
        found = product(device.put(X), 2.0, 0.5, device.put(X**2))
        np.testing.assert_allclose(host(found), 2 * matrix @ X + 0.5 * X - X**2, atol=1e-12)


@pytest.mark.parametrize("X", [blobs(60, 2, 1), blobs(400, 10, 1), np.arange(600.0)[:, None] ** 1.1], ids=len)
def test_eigenvectors_span_the_leading_space(cpu, X):
    graph, roots, matrix = graph_of(X)
    with cpu.open(X) as rows:
        product = rows.engine.graph_product(graph, rows.place)
        found = leading_eigenvectors(product, rows.place, roots[:, None], 5, 1e-6, np.random.default_rng(0), Progress())
    assert linalg.subspace_angles(found, np.linalg.eigh(matrix)[1][:, -5:]).max() < 1e-5


def test_connected_components():
    X = blobs(300, 2, 1)
    neighbors = cdist(X, X).argsort(axis=1)[:, 1:3]
    links = sparse.csr_array((np.ones(600), neighbors.ravel(), np.arange(0, 601, 2)), shape=(300, 300))
    count, expected = sparse.csgraph.connected_components(links, directed=False)
    assert count > 5
    np.testing.assert_array_equal(connected_components(neighbors), expected)


def test_labels_equal_scikit_learns(device):
    X = np.random.default_rng(0).normal(size=(150, 2)) + np.repeat([[0, 0], [4, 0], [8, 0]], [60, 50, 40], axis=0)
    model = xc.SpectralClustering(3, n_init=2, random_state=0, backend=device.backend).fit(device.put(X))
    expected = cluster.SpectralClustering(3, affinity="nearest_neighbors", random_state=0).fit_predict(X)
    assert model.n_connected_components_ == 1
    assert same_partition(model.labels_, expected)
    assert (np.diff(np.bincount(host(model.labels_))) <= 0).all()
    assert type(model.labels_) is type(device.put(X))
    np.testing.assert_array_equal(host(model.predict(device.put(X + 1e-6))), host(model.labels_))


@pytest.mark.filterwarnings("error")
def test_a_graph_in_pieces():
    sizes = [120, 40, 20, 15]
    X = np.concatenate(
        [start + np.arange(size) ** 1.01 for start, size in zip([0, 1000, 1100, -100], sizes, strict=True)]
    )
    pieces = np.repeat(range(4), sizes)
    labels = {k: xc.SpectralClustering(k, random_state=0).fit_predict(X[:, None]) for k in (2, 4, 5)}
    np.testing.assert_array_equal(labels[2], np.repeat([0, 1, 1, 0], sizes))
    np.testing.assert_array_equal(labels[4], pieces)
    np.testing.assert_array_equal(labels[5][120:], pieces[120:] + 1)


def test_fewer_distinct_rows_than_clusters():
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5") as caught:
        labels = xc.SpectralClustering(5).fit_predict(np.repeat([2.0, 7, 9], 10)[:, None])
    assert len(caught) == 1
    np.testing.assert_array_equal(labels, np.repeat([0, 1, 2], 10))


def test_equal_rows_are_one_cluster():
    assert not xc.SpectralClustering(1).fit_predict(np.full((5000, 2), 3.3)).any()


def test_har_activities(data_file, har):
    X = xc.PCA(0.95).fit_transform(xc.StandardScaler().fit_transform(har))
    with np.load(data_file("har_train.npz")) as data:
        assert adjusted_rand_score(data["y"], xc.SpectralClustering(6, random_state=0).fit_predict(X)) >= 0.5
