"""`AutoCluster` with a clusterer of the user's choice as its method."""

import numpy as np
import pandas as pd
import pytest
from oracle import host, same_partition
from sklearn import cluster
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xpcluster as xc

TRUTH = np.repeat([2, 0, 1], [30, 90, 60])
X = np.random.default_rng(0).normal(size=(180, 3)) + 14 * np.eye(3)[TRUTH]
NEW = np.random.default_rng(1).normal(size=(180, 3)) + 14 * np.eye(3)[TRUTH]
WITH_K = [
    cluster.KMeans(n_init=3),
    cluster.AgglomerativeClustering(),
    GaussianMixture(),
    make_pipeline(StandardScaler(), cluster.KMeans(n_init=3)),
    xc.MiniBatchKMeans(),
]
WITHOUT_K = [cluster.DBSCAN(eps=0.7), cluster.MeanShift(bandwidth=1, bin_seeding=True)]


@pytest.mark.parametrize(
    ("method", "k"),
    [*((method, k) for method in WITH_K for k in (3, range(1, 5))), *((method, "auto") for method in WITHOUT_K)],
    ids=lambda value: type(value).__name__,
)
def test_clusters_are_numbered_described_and_predicted(method, k):
    model = xc.AutoCluster(k, method).fit(X)
    np.testing.assert_array_equal([model.labels_, model.predict(NEW)], [TRUTH, TRUTH])
    np.testing.assert_allclose(model.centers_, pd.DataFrame(X).groupby(TRUTH).mean())
    assert model.summary_["method"] == type(method).__name__
    assert not hasattr(method, "n_features_in_")


def test_noise_has_no_cluster_and_is_novel(tmp_path):
    rows = np.vstack([X, [[7, 7, 7], [-6, 9, 9]]])
    model = xc.AutoCluster(method=cluster.DBSCAN(eps=0.6)).fit(rows)
    np.testing.assert_array_equal(model.labels_, [*TRUTH, -1, -1])
    assert model.rows_["novel"][-2:].all()
    assert model.rows_["distance"][-2:].isna().all()
    assert (model.summary_["rows_without_cluster"], len(model.view().points)) == (2, 180)
    pd.testing.assert_frame_equal(model.assess(rows).rows, model.rows_)
    xc.write_report(model, tmp_path / "report.html")


@pytest.mark.parametrize("device", ["strict", "cupy+portable"], indirect=True)
@pytest.mark.parametrize("method", WITHOUT_K, ids=lambda value: type(value).__name__)
def test_another_library_s_clusterer_takes_device_arrays(device, method):
    model = xc.AutoCluster(method=method, backend=device.backend).fit(device.put(X))
    assert same_partition(host(model.predict(device.put(NEW))), TRUTH)


def test_only_xpcluster_s_own_clusterers_are_saved(tmp_path):
    xc.save(xc.AutoCluster(3, xc.MiniBatchKMeans()).fit(X), tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"model\.method is a sklearn.*DBSCAN"):
        xc.save(xc.AutoCluster(method=cluster.DBSCAN(eps=0.7)).fit(X), tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").predict(NEW), TRUTH)


@pytest.mark.parametrize(
    ("k", "method", "message"),
    [
        (3, cluster.DBSCAN(), "DBSCAN finds the number of clusters by itself"),
        ("auto", cluster.DBSCAN(eps=1e-6), "DBSCAN took every row for noise"),
        (3, cluster.KMeans, "method must be"),
        (3, StandardScaler(), "method must be"),
    ],
)
def test_refusals(k, method, message):
    with pytest.raises(ValueError, match=message):
        xc.AutoCluster(k, method).fit(X)
