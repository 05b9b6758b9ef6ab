"""Input in any form gives the same result; bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracle import blobs, host
from sklearn.exceptions import NotFittedError

import xpcluster as xc
from xpcluster.backend.arrays import Place

GOOD = blobs(12, 3, 2)


@pytest.fixture(params=["scaler", "pca", "kmeans"])
def estimator(request, device):
    return {"scaler": device.scaler(), "pca": device.pca(2), "kmeans": device.kmeans(2)}[request.param]


def spoilt(value, dtype=np.float64):
    X = GOOD.astype(dtype)
    X[3, 1] = value
    return X


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_cell_is_named_and_the_fitted_model_survives(device, estimator, dtype, value, name):
    bad, good = device.put(spoilt(value, dtype)), device.put(GOOD)
    before = host(estimator.fit(good).transform(good))
    for method in ("fit", "transform", "predict", "score"):
        if hasattr(estimator, method):
            with pytest.raises(ValueError, match=f"{name} at row 3, column 1"):
                getattr(estimator, method)(bad)
    np.testing.assert_array_equal(host(estimator.transform(good)), before)


@pytest.mark.parametrize("init", ["k-means||", "random", "gaussian", GOOD[:2], np.arange(12) % 2], ids=str)
@pytest.mark.parametrize("weights", [None, np.arange(12) % 3])
def test_every_start_names_a_nan_even_of_weight_zero(device, init, weights):
    with pytest.raises(ValueError, match="NaN at row 3, column 1"):
        device.kmeans(2, init=init).fit(device.put(spoilt(np.nan)), sample_weight=weights)


def test_values_whose_squares_overflow(device, estimator):
    with pytest.raises(ValueError, match=r"too large.*1e\+200, at row 3, column 1"):
        estimator.fit(device.put(spoilt(1e200)))


@pytest.mark.parametrize(
    ("shape", "message"),
    [((0, 3), "no rows"), ((3, 0), "no columns"), ((5,), "2-D array.*Reshape"), ((2, 2, 2), r"2-D array.*\(2, 2, 2\)")],
)
def test_wrong_shape(device, estimator, shape, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(device.put(np.ones(shape)))
    with pytest.raises(NotFittedError):
        estimator.transform(device.put(GOOD))


def test_other_columns_than_were_fitted(device, estimator):
    with pytest.raises(ValueError, match=r"X has 2 features, but \w+ is expecting 3"):
        estimator.fit(device.put(GOOD)).transform(device.put(GOOD[:, :2]))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([[1, 2], [3, "idle"]], ValueError, "text 'idle' at row 1, column 1"),
        (pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]}), ValueError, "text 'x' at row 0, column 1"),
        (pd.DataFrame({"a": [1, 2], "b": [1, None]}, dtype="Int64"), ValueError, "(<NA>|NaN) at row 1, column 1"),
        ("x.csv", ValueError, "an array of numbers; got 'x.csv'"),
        ([[1, 2], [3]], ValueError, "not all of one length"),
        ([[1, None], [3, 4]], ValueError, "NaN at row 0, column 1"),
        (np.ma.masked_equal([[1, 2], [9, 4]], 9), ValueError, "masked.* at row 1, column 0"),
        (np.zeros((2, 2), "datetime64[s]"), ValueError, "numbers.*datetime64"),
        (np.ones((2, 2), complex), ValueError, "Complex"),
        (scipy.sparse.eye_array(3), TypeError, "sparse"),
    ],
)
@pytest.mark.parametrize("kind", [xc.StandardScaler(), xc.PCA(), xc.KMeans(1)], ids=str)
def test_things_that_are_not_numbers(kind, X, error, message):
    with pytest.raises(error, match=message):
        kind.fit(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (xc.KMeans(13), "n_clusters=13 is more than the number of rows"),
        (xc.KMeans(0), "n_clusters must be a whole number"),
        (xc.KMeans(2.5), "n_clusters must be a whole number"),
        (xc.KMeans(2, init="best"), "init must be"),
        (xc.KMeans(2, init=np.ones((3, 3))), r"init has shape \(3, 3\)"),
        (xc.KMeans(2, init=[[0, 0, 0], [0, np.nan, 0]]), "init has nan at row 1, column 1"),
        (xc.KMeans(2, init=np.arange(12) % 2 + 1), "from 0 to 1, but init has 2 at row 1"),
        (xc.KMeans(2, n_init=0), "n_init must be"),
        (xc.KMeans(2, max_iter=0), "max_iter must be"),
        (xc.KMeans(2, tol=-1), "tol must be"),
        (xc.KMeans(2, random_state="x"), "random_state must be"),
        (xc.KMeans(2, progress="yes"), "progress must be"),
        (xc.KMeans(2, backend="gpu"), "backend must be"),
        (xc.PCA(4), "a count from 1 to 3"),
        (xc.PCA(1.0), "strictly between 0 and 1"),
        (xc.PCA(whiten="no"), "whiten must be True or False"),
        (xc.StandardScaler(with_std="no"), "with_std must be True or False"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(GOOD)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 11, r"shape \(12,\)"),
        ([1] * 11 + [-1], "-1.0 at row 11"),
        ([np.nan] * 12, "nan at row 0"),
        ([0] * 12, "zero"),
        ([1e300] * 12, r"between 0 and 1e\+150"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        xc.KMeans(2).fit(GOOD, sample_weight=weights)


def test_layout_does_not_matter_and_input_is_untouched(device, estimator, dtype, tmp_path):
    X = blobs(40, 5, 2, dtype)
    expected = host(estimator.fit_transform(device.put(X)))
    layouts = [
        device.put(X.T.copy()).T,
        device.put(np.repeat(X, 2, axis=1))[:, ::2],
        device.put(np.vstack([X[:1], X]))[1:, :],
    ]
    if device.place.is_host:
        np.save(tmp_path / "X.npy", X)
        layouts += [np.load(tmp_path / "X.npy", mmap_mode="r"), X.astype(X.dtype.newbyteorder()), pd.DataFrame(X)]
    for layout in layouts:
        np.testing.assert_allclose(host(estimator.fit_transform(layout)), expected, rtol=1e-12, atol=1e-14)
        np.testing.assert_array_equal(layout if device.place.is_host else host(layout), X)


def test_results_are_of_the_kind_that_went_in(device, estimator):
    result = estimator.fit_transform(device.put(GOOD))
    arrays = [getattr(estimator, name) for name in ("mean_", "components_", "labels_") if hasattr(estimator, name)]
    assert all(Place.of(array) == device.place for array in [result, *arrays])
    assert type(estimator.transform(GOOD)) is np.ndarray


def test_a_model_fitted_on_one_device_serves_any_other(device, estimator):
    expected = host(estimator.fit_transform(device.put(GOOD)))
    np.testing.assert_allclose(estimator.set_params(backend="numpy").transform(GOOD), expected, atol=1e-12)
    estimator.fit(GOOD).set_params(backend=device.backend)
    np.testing.assert_allclose(host(estimator.transform(device.put(GOOD))), expected, atol=1e-12)
