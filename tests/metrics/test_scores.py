import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from sklearn import metrics
from tree_oracle import cluster_errors

import xpcluster as xc

A = np.array([[0.0, 0], [2, 0], [0, 2], [2, 2]])
B = np.array([[5.0, 0], [9, 0], [5, 4], [9, 4]])
SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("xpcluster.engine.portable.pairwise.block_rows", lambda X, width: 50)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("single", 3),
        ("complete", 97**0.5),
        ("average", 6.518436),
        ("centroid", 37**0.5),
        ("ward", 148**0.5),
        ("bhattacharyya", 2.073144),
    ],
)
def test_cluster_distance(device, method, expected):
    assert device.score("cluster_distance", A, device.put(B), method, reg=0) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "method", ["single", "complete", "average", "weighted", "centroid", "median", "ward", "bhattacharyya"]
)
@pytest.mark.parametrize("d", [3, 20])
def test_cluster_distance_is_the_height_of_the_last_merge(method, d, small_tiles):
    X = blobs(45, d, 2, apart=9)
    Z = xc.linkage(X, method)
    labels = xc.cut(Z, 2)
    assert xc.metrics.cluster_distance(X[labels == 0], X[labels == 1], method) == pytest.approx(Z[-1, 2], rel=1e-9)


def test_worked_errors(device):
    X, labels = np.concatenate([A, B]), np.repeat([0, 1], 4)
    np.testing.assert_allclose(host(device.score("cluster_error", X, device.put(labels))), [2**0.5, 8**0.5])
    assert device.score("clustering_error", X, labels) == pytest.approx(1.5 * 2**0.5)
    assert device.score("scatter_ratio", X, labels) == pytest.approx(20 / 37)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"])
def test_any_metric(device, metric, small_tiles):
    X, labels = blobs(device.size(60), 4, 3, np.float32), np.random.default_rng(0).integers(4, size=device.size(60))
    np.testing.assert_allclose(
        host(device.score("cluster_error", X, labels, metric)), cluster_errors(X, labels, metric), atol=1e-12
    )
    expected = metrics.silhouette_samples(
        cdist(X.astype(float), X.astype(float), metric) * (1 - np.eye(len(X))), labels, metric="precomputed"
    )
    np.testing.assert_allclose(host(device.score("silhouette_samples", X, labels, metric)), expected, atol=1e-10)


@pytest.mark.heavy
@pytest.mark.parametrize("k", [2, 7, 40])
def test_scores_equal_scikit_learn(device, k, small_tiles, uneven_blocks):
    X, labels = blobs(75, 5, 3), np.random.default_rng(0).integers(k, size=75) * 3 - 1
    uneven_blocks()
    for name in SCORES:
        assert device.score(name, X, labels) == pytest.approx(getattr(metrics, name)(X, labels), rel=1e-6)
        for changed in (X * 2.0**-40, X * 2.0**40, X + 1e6):
            assert device.score(name, changed, labels) == pytest.approx(device.score(name, X, labels), rel=1e-8)


def test_silhouettes_of_own_precomputed_and_one_way_distances(small_tiles):
    X, labels = abs(blobs(40, 3, 3)), np.arange(40) % 3
    for metric, matrix in (
        (xc.Distance(lambda x, c: abs(x - c).sum(axis=-1)), cdist(X, X, "cityblock")),
        ("kullback_leibler", kl_div(X[:, None], X).sum(axis=-1)),
    ):
        expected = metrics.silhouette_samples(matrix, labels, metric="precomputed")
        np.testing.assert_allclose(xc.metrics.silhouette_samples(X, labels, metric), expected, atol=1e-12)
    assert xc.metrics.silhouette_score(cdist(X, X), labels, "precomputed") == pytest.approx(
        metrics.silhouette_score(X, labels)
    )


@pytest.mark.parametrize("name", [*SCORES, "clustering_error", "scatter_ratio"])
def test_weights_are_repeats(device, name, small_tiles):
    rng, n = np.random.default_rng(0), device.size(40)
    X, labels, counts = blobs(n, 3, 3), rng.integers(5, size=n), rng.integers(4, size=n)
    labels[:3], counts[:3] = [7, 8, 9], [0, 1, 3]
    repeated = getattr(xc.metrics, name)(np.repeat(X, counts, axis=0), np.repeat(labels, counts))
    assert device.score(name, X, labels, sample_weight=counts) == pytest.approx(repeated, rel=1e-10)


@pytest.mark.parametrize("device", ["numpy", "cupy"], indirect=True)
@pytest.mark.heavy
def test_har(device, har, data_file):
    labels = np.load(data_file("har_train.npz"))["y"]
    np.testing.assert_allclose(
        [device.score(name, har, labels) for name in SCORES], [0.0632595, 2656.116, 3.527891], rtol=1e-6
    )


def test_degenerate_clusters(device):
    assert host(device.score("silhouette_samples", [[0.0], [2], [10]], [0, 0, 7])).tolist() == [0.8, 0.75, 0]
    perfect, same = np.array([[0.0], [0], [9], [9]]), np.array([[0.0], [9], [0], [9]])
    assert [device.score(name, perfect, [0, 0, 1, 1]) for name in SCORES] == [1, np.inf, 0]
    assert [device.score(name, same, [0, 0, 1, 1]) for name in SCORES] == [-0.5, 0, np.inf]


def test_a_sample_is_taken_only_when_asked_for():
    X = blobs(900, 2, 2, apart=9)
    labels = xc.KMeans(2, random_state=0).fit_predict(X)
    sampled = [xc.metrics.silhouette_score(X, labels, sample_size=200, random_state=seed) for seed in (0, 0, 1)]
    assert sampled[0] == sampled[1] != sampled[2]
    assert sampled[0] == pytest.approx(xc.metrics.silhouette_score(X, labels), abs=0.03)


def test_labels_of_any_kind():
    X = np.concatenate([A, B])
    for labels in (
        ["b"] * 4 + ["a"] * 4,
        pd.Series(["b"] * 4 + ["a"] * 4, dtype="category"),
        np.arange(8) < 4,
        [2.5] * 4 + [-1] * 4,
    ):
        np.testing.assert_allclose(xc.metrics.cluster_error(pd.DataFrame(X), labels), [8**0.5, 2**0.5])


@pytest.mark.parametrize("name", [*SCORES, "scatter_ratio"])
def test_refusals(name):
    score, spoilt = getattr(xc.metrics, name), A.copy()
    spoilt[3, 1] = np.nan
    for X, labels, message in (
        (A, [0, 0, 0, 0], "at least 2 clusters"),
        (A, [0, 0, 1], r"shape \(4,\)"),
        (A, [0, 0, None, 1], "missing value at row 2"),
        (spoilt, [0, 0, 1, 1], "NaN at row 3, column 1"),
    ):
        with pytest.raises(ValueError, match=message):
            score(X, labels)


def test_cluster_distance_refusals():
    with pytest.raises(ValueError, match="covariance of B is singular"):
        xc.metrics.cluster_distance(A, B[:2], "bhattacharyya", reg=0)
    with pytest.raises(ValueError, match="B contains NaN at row 0"):
        xc.metrics.cluster_distance(A, B * np.nan, "single")
    with pytest.raises(ValueError, match="row 0 of A"):
        xc.metrics.cluster_distance(A, B, "single", "cosine")


def test_cluster_distance_matches_columns_by_name():
    first, second = (pd.DataFrame(rows, columns=["x", "y"]) for rows in (A, B))
    assert xc.metrics.cluster_distance(first, second[["y", "x"]], "centroid") == pytest.approx(37**0.5)
    assert xc.metrics.cluster_distance(first + np.array([9, 0]), second[["y", "x"]], "single") == 0
    with pytest.raises(ValueError, match="same columns"):
        xc.metrics.cluster_distance(first, second.rename(columns={"y": "z"}), "single")
