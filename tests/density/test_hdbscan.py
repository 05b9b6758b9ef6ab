"""HDBSCAN against scikit-learn, and against its definition where edges tie."""

import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc


def reference(X, *arguments, **parameters):
    return cluster.HDBSCAN(*arguments, copy=True, **parameters).fit(X.astype(float))


def assert_same_weights(model, expected):
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    np.testing.assert_allclose(model.linkage_matrix_[:, 2], expected._single_linkage_tree_["value"], rtol=1e-9)


def test_weights_and_labels_on_every_device(device, dtype):
    X = (blobs(device.size(240), 3, 3, apart=20) + 50_000).astype(dtype)
    X[-6:] = X[0]
    model = xc.HDBSCAN(10, 3, store_centers="both", backend=device.backend).fit(device.put(X))
    assert_same_weights(model, reference(X, 10, 3))
    on_host = xc.HDBSCAN(10, 3, store_centers="both", backend="numpy").fit(X)
    np.testing.assert_allclose(model.linkage_matrix_, on_host.linkage_matrix_, rtol=1e-9)
    for name in ("labels_", "probabilities_", "outlier_scores_", "core_distances_", "centroids_", "medoids_"):
        assert type(getattr(model, name)) is type(device.put(X))
        np.testing.assert_allclose(host(getattr(model, name)), getattr(on_host, name), rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal(host(model.predict(device.put(X))), on_host.labels_)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 40},
        {"allow_single_cluster": True},
        {"allow_single_cluster": True, "cluster_selection_epsilon": 5.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("apart", [0, 3])
def test_selection_equals_scikit_learns_where_no_edges_tie(parameters, apart):
    X = blobs(300, 2, 5, apart=apart)
    parameters = {"min_cluster_size": 8, "min_samples": 2, "store_centers": "both", **parameters}
    model = xc.HDBSCAN(**parameters).fit(X)
    expected = reference(X, **parameters)
    assert same_partition(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.labels_ < 0, expected.labels_ < 0)
    np.testing.assert_allclose(model.probabilities_, expected.probabilities_, rtol=1e-9)
    theirs = [expected.labels_[model.labels_ == label][0] for label in range(model.n_clusters_)]
    np.testing.assert_allclose(model.centroids_, expected.centroids_[theirs], atol=1e-9)
    np.testing.assert_array_equal(model.medoids_, expected.medoids_[theirs])
    assert (np.diff(np.bincount(model.labels_ + 1)[1:]) <= 0).all()


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_split_below_epsilon_stay_together(method):
    """Four runs of rows, with gaps of 5, 10 and 50. scikit-learn 1.9 fails on this with a TypeError."""
    X = np.concatenate([start + np.arange(5) for start in (0, 9, 23, 77)])[:, None]

    def labels(epsilon, **parameters):
        return xc.HDBSCAN(3, 2, epsilon, cluster_selection_method=method, **parameters).fit_predict(X)[::5].tolist()

    assert labels(4) == [0, 1, 2, 3]
    assert labels(6) == [0, 0, 1, 2]
    assert labels(11) == labels(60) == [0, 0, 0, 1]
    assert labels(60, allow_single_cluster=True) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "parameters", [{"alpha": 1.5}, {"metric": "cosine"}, {"metric": "minkowski", "metric_params": {"p": 3}}], ids=str
)
def test_weights_under_other_distances(parameters):
    X = blobs(150, 4, 3)
    assert_same_weights(xc.HDBSCAN(6, backend="numpy+portable", **parameters).fit(X), reference(X, 6, **parameters))


def test_precomputed_distances_give_the_same_model():
    X = blobs(80, 2, 3, apart=6)
    model = xc.HDBSCAN(metric="precomputed").fit(cdist(X, X))
    np.testing.assert_array_equal(model.labels_, xc.HDBSCAN().fit_predict(X))
    with pytest.raises(ValueError, match="no rows to compare"):
        model.predict(cdist(X, X))


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_ties_depend_on_neither_engine_nor_order_nor_units(method):
    X = np.round(blobs(400, 2, 4, apart=3, seed=2) * 3) * 0.1
    order = np.random.default_rng(1).permutation(len(X))
    model = xc.HDBSCAN(8, 4, cluster_selection_method=method)
    labels, tree = model.fit_predict(X), model.linkage_matrix_
    assert_same_weights(model, reference(X, 8, 4))
    assert labels.max() > 0
    assert same_partition(model.fit_predict(X[order]), labels[order])
    for factor in (2.0**-40, 2.0**40, 10):
        np.testing.assert_array_equal(model.fit_predict(X * factor), labels)
    np.testing.assert_allclose(model.set_params(backend="numpy+portable").fit(X).linkage_matrix_, tree, rtol=1e-9)


def test_a_grid_and_equal_rows_have_no_clusters_within():
    grid = np.indices((30, 30)).reshape(2, -1).T * 1.0
    assert xc.HDBSCAN(5, 2, cluster_selection_method="leaf").fit(grid).n_clusters_ == 0
    model = xc.HDBSCAN(allow_single_cluster=True).fit(np.full((5000, 3), 3.3))
    assert (model.labels_ == 0).all()
    assert (model.probabilities_ == 1).all()
    assert (model.outlier_scores_ == 0).all()


def test_scores_predictions_and_cuts_by_hand():
    X = np.array([0, 1, 2, 4, 20, 21, 22, 62])[:, None]
    model = xc.HDBSCAN(3, 2).fit(X)
    np.testing.assert_array_equal(model.labels_, [0, 0, 0, 0, 1, 1, 1, -1])
    np.testing.assert_allclose(model.probabilities_, [1, 1, 1, 0.5, 1, 1, 1, 0])
    np.testing.assert_allclose(model.outlier_scores_, [0, 0, 0, 0.5, 0, 0, 0, 1 - 1 / 40])
    # The clusters split at a height of 16.
    np.testing.assert_array_equal(model.predict([[-15], [-17], [30], [61]]), [0, -1, 1, -1])
    np.testing.assert_array_equal(model.dbscan_clustering(1.5, 3), [0, 0, 0, -1, 1, 1, 1, -1])


@pytest.mark.parametrize("name", ["fcps_atom", "fcps_chainlink", "sipu_spiral"])
def test_curved_clusters(data_file, name):
    with np.load(data_file(f"suite/{name}.npz")) as data:
        model = xc.HDBSCAN(15, 3).fit(data["X"])
        assert adjusted_rand_score(data["y"], model.labels_) >= 0.95
        assert_same_weights(model, reference(data["X"], 15, 3))


def test_weights_on_har(har):
    assert_same_weights(xc.HDBSCAN(25, 10).fit(har[::5]), reference(har[::5], 25, 10, algorithm="brute"))
