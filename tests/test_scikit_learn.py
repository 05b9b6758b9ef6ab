"""The estimators keep scikit-learn's protocol."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpcluster as xc


def known_failures(estimator):
    if not hasattr(estimator, "random_state") or isinstance(estimator, xc.AgglomerativeClustering):
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "a random start draws other rows when they are repeated"}


ESTIMATORS = (
    xc.StandardScaler,
    xc.PCA,
    xc.KMeans,
    xc.GradientKMeans,
    xc.AgglomerativeClustering,
    xc.DivisiveClustering,
    xc.MiniBatchKMeans,
    xc.NearestNeighbors,
)
BACKENDS = ["auto", "numpy+portable"] + ["cupy"] * xc.devices()[1].available


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [kind(backend=backend) for backend in BACKENDS for kind in ESTIMATORS],
    expected_failed_checks=known_failures,
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_pipeline_and_pickle(device):
    X = device.put(blobs(60, 6, 3, apart=5))
    pipeline = make_pipeline(device.scaler(), device.pca(3), device.kmeans(3))
    labels = host(pipeline.fit_predict(X))
    np.testing.assert_array_equal(host(pickle.loads(pickle.dumps(pipeline)).predict(X)), labels)


@pytest.mark.parametrize("backend", BACKENDS)
def test_grid_search(backend):
    pipeline = make_pipeline(
        xc.StandardScaler(backend=backend), xc.PCA(3, backend=backend), xc.KMeans(random_state=0, backend=backend)
    )
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 2, 3]}, cv=2, error_score="raise")
    assert search.fit(blobs(90, 6, 3, apart=5)).best_params_ == {"kmeans__n_clusters": 3}


def test_data_frames_keep_their_names():
    frame = pd.DataFrame(blobs(30, 3, 2), columns=["x", "y", "z"])
    pipeline = make_pipeline(xc.StandardScaler(), xc.PCA(2), xc.KMeans(2)).set_output(transform="pandas")
    assert list(pipeline.fit_transform(frame).columns) == ["kmeans0", "kmeans1"]
    assert list(pipeline[:1].transform(frame).columns) == ["x", "y", "z"]


@pytest.mark.parametrize("model", [xc.StandardScaler(), xc.PCA(2), xc.KMeans(2)], ids=str)
def test_columns_in_another_order_are_matched_by_name(model):
    frame = pd.DataFrame(blobs(30, 3, 2), columns=["x", "y", "z"])
    expected = model.fit_transform(frame)
    np.testing.assert_array_equal(model.transform(frame[["z", "y", "x"]]), expected)
    with pytest.raises(ValueError, match="missing:\n- z"):
        model.transform(frame.rename(columns={"z": "w"}))
    frame.columns = [400, 410, 420]
    expected = model.fit_transform(frame)
    np.testing.assert_array_equal(model.transform(frame[[420, 400, 410]]), expected)
