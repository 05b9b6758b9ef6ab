import numpy as np
import pytest
from oracle import blobs, host
from sklearn.preprocessing import StandardScaler as ReferenceScaler

ROOT = np.sqrt(2)


def test_worked_example(device):
    X = device.put([[3, 2], [3, 4], [5, 4], [5, 6]])
    scaler = device.scaler(with_mean=False).fit(X)
    assert scaler.engine_ == device.engine
    np.testing.assert_allclose(host(scaler.mean_), [4, 4], rtol=1e-15)
    np.testing.assert_allclose(host(scaler.scale_), [1, ROOT], rtol=1e-15)
    np.testing.assert_allclose(host(scaler.transform(X)), [[3, ROOT], [3, 2 * ROOT], [5, 2 * ROOT], [5, 3 * ROOT]])


@pytest.mark.parametrize(
    "options", [{}, {"with_mean": False}, {"with_std": False}, {"with_mean": False, "with_std": False}]
)
@pytest.mark.parametrize("shape", [(1, 3), (701, 1), (90, 7), (45, 150)])
def test_equals_scikit_learn_in_float64(device, dtype, options, shape):
    X = blobs(*shape, 3, dtype) + dtype(20_000)
    scaler, reference = device.scaler(**options), ReferenceScaler(**options)
    scaled, expected = scaler.fit_transform(device.put(X)), reference.fit_transform(X.astype(float))
    assert host(scaled).dtype == dtype
    np.testing.assert_allclose(host(scaled), expected, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(host(scaler.inverse_transform(scaled)), X, rtol=4 * np.finfo(dtype).eps)
    for name in ("mean_", "var_", "scale_"):
        assert (getattr(scaler, name) is None) == (getattr(reference, name) is None)


def test_weights_equal_repeats(device):
    X, weights = blobs(60, 5, 2), np.arange(60) % 4
    X[0] = 1e30  # of weight 0
    scaler, repeated = device.scaler().fit(device.put(X), sample_weight=weights), np.repeat(X, weights, axis=0)
    np.testing.assert_allclose(host(scaler.mean_), repeated.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(host(scaler.var_), repeated.var(axis=0), rtol=1e-12)
    assert scaler.n_samples_seen_ == len(repeated)


def test_constant_column(device, dtype):
    assert not host(device.scaler().fit_transform(device.column([3.3] * 777, dtype))).any()


def test_rounding_noise_is_not_blown_up(device):
    assert np.abs(host(device.scaler().fit_transform(device.column([0.1 + 0.2, 0.3] * 9)))).max() < 1e-15


def test_narrow_sums(device):
    if device.name == "strict":
        pytest.skip("the array API standard has no float16")
    assert host(device.scaler().fit(device.column([100, 102] * 1000, np.float16)).mean_).tolist() == [101]


def test_units_do_not_matter(device, dtype):
    X = blobs(40, 3, 2, dtype)
    plain = host(device.scaler().fit_transform(device.put(X)))
    for unit in (2.0**-40, 2.0**40):
        np.testing.assert_array_equal(host(device.scaler().fit_transform(device.put(X * unit))), plain)


@pytest.mark.heavy
def test_many_rows(device):
    X = blobs(150_001, 19, 3, np.float32)
    expected = ReferenceScaler().fit_transform(X.astype(float))
    np.testing.assert_allclose(host(device.scaler().fit_transform(device.put(X))), expected, rtol=1e-7, atol=1e-12)
