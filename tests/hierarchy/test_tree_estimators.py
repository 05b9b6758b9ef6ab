"""`AgglomerativeClustering` and `DivisiveClustering`."""

from itertools import product

import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from tree_oracle import cluster_errors, clustering_error

import xpcluster as xc

BOTH = pytest.mark.parametrize("kind", ["agglomerative", "divisive"])


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
def test_agglomerative_equals_scikit_learn(linkage):
    X = blobs(80, 4, 4)
    ours, theirs = (
        kind(n_clusters=5, linkage=linkage).fit(X)
        for kind in (xc.AgglomerativeClustering, cluster.AgglomerativeClustering)
    )
    assert same_partition(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_))
    np.testing.assert_array_equal(xc.cut(ours.linkage_matrix_, 5), ours.labels_)
    assert (np.diff(np.bincount(ours.labels_)) <= 0).all()


def test_the_first_stop_wins():
    X = np.array([[0.0], [1], [4], [9], [20]])
    counts = [
        xc.AgglomerativeClustering(linkage="single", **stops).fit(X).n_clusters_
        for stops in (
            {},
            {"distance_threshold": 3},
            {"distance_threshold": 3.1},
            {"distance_threshold": 6, "n_clusters": 3},
            {"max_error": 0.2, "n_clusters": 1},
            {"max_error": 99},
        )
    ]
    assert counts == [2, 4, 3, 3, 4, 1]


@pytest.mark.parametrize(
    ("linkage", "metric"), [("ward", "euclidean"), ("centroid", "cityblock"), ("single", "cosine")]
)
def test_max_error(device, linkage, metric):
    X = blobs(device.size(50), 3, 3) + 1
    tree = xc.linkage(X, linkage, metric)
    errors = np.array([clustering_error(X, xc.cut(tree, k), metric) for k in range(len(X) - 1, 0, -1)])
    for limit in errors[[len(X) // 2, -4]] * (1 + 1e-9):
        model = device.agglomerative(None, linkage, metric, max_error=limit).fit(device.put(X))
        assert model.n_clusters_ == len(X) - np.argmax(errors > limit)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "mahalanobis"])
def test_new_rows_go_with_their_nearest_training_row(device, metric):
    X, new = blobs(device.size(60), 3, 3, np.float32), blobs(20, 3, 3, seed=1)
    model = device.agglomerative(4, "average", metric).fit(device.put(X))
    extra = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    nearest = cdist(new, X.astype(float), metric, **extra).argmin(axis=1)
    np.testing.assert_array_equal(host(model.predict(device.put(new))), host(model.labels_)[nearest])
    np.testing.assert_array_equal(host(model.predict(device.put(X))), host(model.labels_))


def test_predict_ties_and_refusals():
    X = np.array([[10.0], [0], [1]])
    model = xc.AgglomerativeClustering().fit(X)
    X[:] = 0  # the model has its own copy
    assert model.predict([[5.5], [5.6]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="precomputed"):
        xc.AgglomerativeClustering(2, "single", "precomputed").fit(1 - np.eye(3)).predict(np.eye(3))
    with pytest.raises(ValueError, match="max_error needs the mean"):
        xc.AgglomerativeClustering(2, "single", "precomputed", max_error=1).fit(1 - np.eye(3))


@BOTH
def test_offsets_and_tight_groups(device, kind):
    values = np.array([-30000, -29999.5, -29997, -29996.5])
    X = device.column(np.concatenate([values, -values]), np.float32)
    model = getattr(device, kind)(4).fit(X)
    assert host(model.labels_).tolist() == host(model.predict(X)).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


@BOTH
def test_fewer_distinct_rows_than_clusters(device, kind):
    X = device.column([2, 7, 9] * 10)
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5") as caught:
        model = getattr(device, kind)(5).fit(X)
    assert len(caught) == 1
    assert host(model.labels_).tolist() == host(model.predict(X)).tolist() == [0, 1, 2] * 10


@pytest.mark.heavy
@BOTH
def test_blocks_units_and_repeats_change_nothing(device, kind, uneven_blocks):
    X = blobs(1200, 6, 5, np.float32)
    first = getattr(device, kind)(7).fit(device.put(X))
    np.testing.assert_array_equal(getattr(device, kind)(7).fit(device.put(X)).linkage_matrix_, first.linkage_matrix_)
    uneven_blocks()
    for factor in (2.0**-40, 2.0**40):
        np.testing.assert_array_equal(
            host(getattr(device, kind)(7).fit_predict(device.put(X * factor))), host(first.labels_)
        )


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("split", ["total_error", "mean_error"])
def test_divisive_follows_its_definition(device, split, metric):
    X, k = blobs(device.size(200), 4, 6, apart=3) + 1, 3 if device.is_interpreted else 7
    model = device.divisive(k, split=split, metric=metric).fit(device.put(X))
    labels, tree = host(model.labels_), model.linkage_matrix_
    assert hierarchy.is_valid_linkage(tree)
    assert (tree.shape, tree[-1, 3]) == ((k - 1, 4), k)
    for count in range(1, k):
        before, after = (xc.cut(tree, size)[labels] for size in (count, count + 1))
        np.testing.assert_allclose(tree[k - 1 - count, 2], clustering_error(X, before, metric), rtol=1e-9)
        badness = cluster_errors(X, before, metric) * (np.bincount(before) if split == "total_error" else 1)
        assert len(set(after[before == badness.argmax()])) == 2
    np.testing.assert_allclose(model.clustering_error_, clustering_error(X, labels, metric), rtol=1e-9)
    np.testing.assert_allclose(host(model.cluster_centers_), [X[labels == g].mean(0) for g in range(k)], atol=1e-12)
    np.testing.assert_array_equal(host(model.predict(device.put(X))), labels)
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_a_split_is_nearly_always_the_best_of_all_two_means_splits():
    found = 0
    for seed in range(20):
        X, stable = blobs(9, 2, 3, seed=seed), []
        for labels in (np.array([0, *bits]) for bits in product([0, 1], repeat=8) if any(bits)):
            if (cdist(X, [X[labels == g].mean(0) for g in (0, 1)]).argmin(axis=1) == labels).all():
                stable.append(clustering_error(X, labels))
        found += xc.DivisiveClustering(random_state=0).fit(X).clustering_error_ <= min(stable) * (1 + 1e-9)
    assert found >= 18


def test_divisive_stops_below_max_error():
    X = blobs(300, 3, 5, apart=4)
    heights = xc.DivisiveClustering(12, random_state=0).fit(X).linkage_matrix_[::-1, 2]
    for stops, expected in (({}, 6), ({"n_clusters": 4}, 4), ({"n_clusters": 9}, 6)):
        assert (
            xc.DivisiveClustering(max_error=heights[5] * 1.0001, random_state=0, **stops).fit(X).n_clusters_ == expected
        )
    whole = xc.DivisiveClustering(max_error=1e9).fit(X)
    assert whole.linkage_matrix_.shape == (0, 4)
    assert not whole.predict(X).any()
    assert xc.DivisiveClustering(max_error=0).fit(X[:20]).n_clusters_ == 20


@pytest.mark.heavy
def test_divisive_weights_and_rare_rows(device):
    model = device.divisive(2).fit(device.column([0, 4, 100, 1000]), sample_weight=[3, 1, 1, 0])
    assert host(model.labels_).tolist() == [0, 0, 1, 1]
    assert host(model.cluster_centers_).tolist() == [[1], [100]]
    assert model.clustering_error_ == pytest.approx(6 / 5)
    rare = np.zeros(50_000)
    rare[777] = 1
    assert np.flatnonzero(host(device.divisive(2).fit_predict(device.column(rare)))).tolist() == [777]
