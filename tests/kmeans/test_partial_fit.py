"""Data that keeps arriving, and mini-batches."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_nearest, blobs, decaying, host, principal_axes
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc

CUTS = [7, 8, 40]


def test_the_scaler_ends_as_one_fit_does(device, dtype):
    X, weights, scaler = (blobs(90, 5, 4) + 20_000).astype(dtype), np.arange(1, 91) % 3, device.scaler()
    X[:, 2] = 3.3
    for rows, part in zip(np.split(X, CUTS), np.split(weights, CUTS), strict=True):
        scaler.partial_fit(device.put(rows), sample_weight=part)
    repeated = np.repeat(X, weights, axis=0).astype(float)
    np.testing.assert_allclose(host(scaler.mean_), repeated.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(host(scaler.var_), repeated.var(axis=0), rtol=1e-9, atol=1e-25)
    assert (scaler.n_samples_seen_, host(scaler.scale_)[2]) == (len(repeated), 1)


def test_pca_ends_as_one_fit_does(device, dtype):
    X, pca = (decaying(90, 7) + 1000).astype(dtype), device.pca(3)
    for rows in np.split(X, CUTS):
        pca.partial_fit(device.put(rows))
    np.testing.assert_allclose(host(pca.explained_variance_), principal_axes(X)[0][:3], rtol=1e-9)
    np.testing.assert_allclose(host(pca.transform(device.put(X))), xc.PCA(3).fit_transform(X), atol=1e-3)
    assert pca.n_samples_ == 90


def test_pca_goes_on_after_fit_only_if_that_is_exact():
    X = decaying(90, 7)
    np.testing.assert_allclose(xc.PCA().fit(X[:5]).partial_fit(X[5:]).explained_variance_, principal_axes(X)[0])
    with pytest.raises(ValueError, match="from the first batch on"):
        xc.PCA(2).fit(X[:50]).partial_fit(X[50:])


@pytest.mark.parametrize("model", [xc.StandardScaler(), xc.PCA(2), xc.MiniBatchKMeans(3, random_state=0)], ids=str)
def test_a_bad_batch_loses_nothing_and_a_saved_model_goes_on(model, tmp_path):
    frame = pd.DataFrame(blobs(90, 3, 3), columns=["x", "y", "z"])
    xc.save(model.partial_fit(frame[:50]), tmp_path / "model.npz")
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        model.partial_fit(frame.assign(y=np.nan))
    expected = xc.load(tmp_path / "model.npz").partial_fit(frame[50:]).transform(frame)
    np.testing.assert_array_equal(model.partial_fit(frame[50:][["z", "x", "y"]]).transform(frame), expected)


def test_centres_are_running_means_and_keep_their_numbers(device):
    model = xc.MiniBatchKMeans(2, init=[[0], [10]], backend=device.backend)
    model.partial_fit(device.column([1, 9, 11, 13]))
    model.partial_fit(device.column([3, 15]), sample_weight=[3, 1])
    model.partial_fit(device.column([12]))
    np.testing.assert_allclose(host(model.cluster_centers_), [[2.5], [12]])
    assert (host(model.labels_).tolist(), model.inertia_, model.n_steps_) == ([1], 0, 3)


def test_small_steps_far_from_zero_are_not_lost():
    model = xc.MiniBatchKMeans(1).partial_fit(np.full((1000, 1), 50_000, np.float32))
    for _ in range(1000):
        model.partial_fit(np.full((1, 1), 50_001, np.float32))
    assert model.cluster_centers_[0, 0] == 50_000.5


def test_a_centre_with_no_row_yet_takes_the_first_that_is_new():
    model = xc.MiniBatchKMeans(2, random_state=0).partial_fit(np.zeros((5, 1)))
    model.partial_fit([[0], [0], [9]]).partial_fit([[9]])
    assert model.predict([[0], [9]]).tolist() == [0, 1]


def test_labels_centres_and_inertia_belong_together(device, dtype):
    X = (blobs(device.size(900), 5, 4) + 1000).astype(dtype)
    model = xc.MiniBatchKMeans(4, batch_size=64, max_iter=2, random_state=0, backend=device.backend).fit(device.put(X))
    centers, labels = host(model.cluster_centers_), host(model.labels_)
    assert_nearest(X, centers, labels)
    assert model.inertia_ == pytest.approx(((X.astype(float) - centers[labels]) ** 2).sum(), rel=1e-9)
    assert (np.diff(np.bincount(labels)) <= 0).all()


@pytest.mark.parametrize("k", [6, 40])
def test_inertia_is_no_higher_than_scikit_learns(har, k):
    ours, theirs = (
        np.mean([kind(k, random_state=seed).fit(har[:, :100]).inertia_ for seed in range(3)])
        for kind in (xc.MiniBatchKMeans, cluster.MiniBatchKMeans)
    )
    assert ours <= theirs


def test_a_rare_row_that_no_batch_drew_still_fills_its_cluster():
    X = np.zeros((200_000, 1))
    X[-1] = 5
    assert xc.MiniBatchKMeans(2, batch_size=10, random_state=0).fit(X).inertia_ < 1e-20
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3"):
        xc.MiniBatchKMeans(3, batch_size=10, random_state=0).fit(X)


def test_without_labels():
    X, model = blobs(300, 3, 3, apart=9), xc.MiniBatchKMeans(3, compute_labels=False, random_state=0)
    assert_nearest(X, model.fit(X).cluster_centers_, model.fit_predict(X))
    assert not hasattr(model, "labels_")
