import numpy as np
import pytest
from oracle import blobs, decaying, host, principal_axes
from sklearn.decomposition import PCA as ReferencePCA

from xpcluster.preprocessing import spectrum


def assert_matches_svd(model, X, count, tolerance):
    variances, axes = principal_axes(X)
    np.testing.assert_allclose(host(model.explained_variance_)[:count], variances[:count], rtol=tolerance)
    np.testing.assert_allclose(host(model.components_)[:count], axes[:count], atol=10 * tolerance)


@pytest.fixture
def krylov_results(monkeypatch):
    results, solve = [], spectrum.leading_by_krylov
    monkeypatch.setattr(spectrum, "leading_by_krylov", lambda *given: results.append(solve(*given)) or results[-1])
    return results


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "wanted"), [((300, 20), 4), ((300, 20), 0.9), ((300, 6), None), ((25, 200), 5), ((25, 200), 0.8)]
)
def test_equals_scikit_learn_in_float64(device, dtype, shape, wanted, whiten):
    X = decaying(*shape, dtype)
    close = {"rtol": 2e-4, "atol": 2e-4} if dtype == np.float32 else {"rtol": 1e-9, "atol": 1e-10}
    model, reference = device.pca(wanted, whiten), ReferencePCA(wanted, whiten=whiten, svd_solver="full")
    projected, expected = model.fit_transform(device.put(X)), reference.fit_transform(X.astype(float))
    assert model.engine_ == device.engine
    assert host(projected).dtype == host(model.components_).dtype == dtype
    np.testing.assert_allclose(host(projected), expected, **close)
    np.testing.assert_allclose(host(model.inverse_transform(projected)), reference.inverse_transform(expected), **close)
    for name in ("components_", "mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_"):
        np.testing.assert_allclose(host(getattr(model, name)), getattr(reference, name), err_msg=name, **close)
    assert model.n_components_ == reference.n_components_
    assert model.noise_variance_ == pytest.approx(reference.noise_variance_, rel=close["rtol"])


@pytest.mark.heavy
def test_har(device, har):
    model = device.pca(3).fit(device.put(har))
    np.testing.assert_allclose(host(model.explained_variance_), [34.82363, 2.73505, 2.29439], atol=2e-5)
    np.testing.assert_allclose(host(model.explained_variance_ratio_), [0.62554, 0.04913, 0.04121], atol=6e-6)


@pytest.mark.heavy
def test_unscaled_gas_data_in_float32(device, data_file):
    X = np.load(data_file("gas_drift.npz"))["X"].astype(np.float32)
    np.testing.assert_allclose(
        host(device.pca(60).fit(device.put(X)).explained_variance_), principal_axes(X)[0][:60], rtol=2e-4
    )


@pytest.mark.heavy
def test_many_rows(device):
    X = decaying(300_000, 45, np.float32) + np.float32(100)
    assert_matches_svd(device.pca(5).fit(device.put(X)), X, 5, 1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize(("shape", "unit"), [((1100, 900), 1), ((800, 1300), 2.0**70)])
def test_a_few_components_of_many_columns(device, dtype, shape, unit, krylov_results):
    X = decaying(*shape, dtype) * unit
    assert_matches_svd(device.pca(4).fit(device.put(X)), X, 4, 1e-4 if dtype == np.float32 else 1e-8)
    assert krylov_results[0] is not None


@pytest.mark.heavy
def test_a_flat_spectrum_is_not_approximated(device, krylov_results):
    X = np.random.default_rng(0).random((900, 800))
    assert_matches_svd(device.pca(3).fit(device.put(X)), X, 3, 1e-7)
    assert len(krylov_results) == 1


def test_covariance_is_taken_after_centring(device):
    along = np.random.default_rng(0).normal(size=(1000, 1))
    model = device.pca(1).fit(device.put(along * [0.6, 0.8] + 20_000, np.float32))
    np.testing.assert_allclose(host(model.components_), [[0.6, 0.8]], atol=1e-4)


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
@pytest.mark.parametrize(
    ("cells", "reading"), [(np.s_[7, 11], 1e6), (np.s_[7, 11], 3e12), (np.s_[7, :], 1e6), (np.s_[7, :], 1e9)]
)
def test_a_wild_reading_leaves_the_other_components_right(device, shape, cells, reading):
    X = decaying(*shape, np.float32)
    X[cells] = reading
    assert_matches_svd(device.pca(4).fit(device.put(X)), X, 4, 1e-3)


@pytest.mark.parametrize("shape", [(200, 12), (30, 200), pytest.param((900, 800), marks=pytest.mark.heavy)])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("reading", [1e12, 1e18, 9.9e37])
def test_an_overload_value_spoils_neither_whitening_nor_the_noise_variance(device, shape, count, reading):
    X = decaying(*shape, np.float32)
    X[7, 2] = 1e9  # as good as infinite, and still within the oracle's reach
    expected = principal_axes(X)[0]
    X[7, 2] = reading
    model = device.pca(count, whiten=True)
    whitened = host(model.fit_transform(device.put(X)))
    np.testing.assert_allclose(host(model.explained_variance_)[1:], expected[1:count], rtol=1e-4)
    np.testing.assert_allclose(whitened.std(axis=0, ddof=1), 1, rtol=1e-2)
    assert model.noise_variance_ == pytest.approx(expected[count:].mean(), rel=1e-4)


def test_fit_transform_equals_fit_then_transform(device, dtype):
    X = device.put(blobs(50, 3, 2, dtype))
    np.testing.assert_array_equal(host(device.pca().fit_transform(X)), host(device.pca().fit(X).transform(X)))


def test_of_two_equal_loadings_the_first_is_positive(device, dtype):
    X = device.scaler().fit_transform(device.put(blobs(50, 2, 2, dtype)))
    assert (host(device.pca().fit(X).components_)[:, 0] > 0).all()


def test_units_do_not_matter(device, dtype):
    X = decaying(60, 5, dtype)
    plain = host(device.pca(3, whiten=True).fit_transform(device.put(X)))
    for unit in (2.0**-40, 2.0**40):
        np.testing.assert_allclose(
            host(device.pca(3, whiten=True).fit_transform(device.put(X * unit))), plain, atol=1e-5
        )


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_axes_without_variance_are_orthonormal_and_stay_quiet(device, dtype, shape):
    rng = np.random.default_rng(0)
    X = (rng.integers(9, size=(shape[0], 3)) @ rng.integers(9, size=(3, shape[1]))).astype(dtype)
    X[:, 4] = 3.3
    model = device.pca(whiten=True)
    whitened, axes = model.fit_transform(device.put(X)), host(model.components_)
    np.testing.assert_allclose(axes @ axes.T, np.eye(12), atol=1e-6)
    np.testing.assert_allclose(host(whitened).std(axis=0, ddof=1), [1] * 3 + [0] * 9, atol=1e-5)
    np.testing.assert_allclose(host(model.inverse_transform(whitened)), X, atol=1e-3)


@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
@pytest.mark.parametrize("wanted", [2, 0.95])
def test_constant_data(device, shape, wanted):
    model = device.pca(wanted, whiten=True)
    assert not host(model.fit_transform(device.put(np.full(shape, 3.3)))).any()
    assert not host(model.explained_variance_ratio_).any()
