"""GaussianMixture gives scikit-learn's float64 results, on every device."""

import numpy as np
import pytest
from oracle import host
from sklearn import mixture as reference

from xpcluster.mixture.estimator import GaussianMixture
from xpcluster.mixture.parameters import COVARIANCE_TYPES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_type = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
FITTED = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"


def overlapping(n=300, d=5, k=3, seed=0):
    """Clusters of different shapes, close enough that many rows are in doubt."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % k
    shapes = np.eye(d) + 0.3 * rng.standard_normal((k, d, d))
    return np.einsum("ni,nij->nj", rng.standard_normal((n, d)), shapes[labels]) + rng.normal(0, 1.5, (k, d))[labels]


def same_start(X, k, covariance_type, **others):
    d = X.shape[1]
    precisions = {"full": np.tile(np.eye(d) + 0.1, (k, 1, 1)), "tied": np.eye(d) + 0.1, "diag": np.ones((k, d))}
    return {
        "n_components": k,
        "covariance_type": covariance_type,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k].astype(np.float64),
        "precisions_init": precisions.get(covariance_type, np.ones(k)),
        "reg_covar": 1e-6,
        "max_iter": 8,
        "tol": 0,
        **others,
    }


def assert_same_fit(model, expected, tolerance=1e-6):
    for name in FITTED:
        ours, theirs = host(getattr(model, name)), np.asarray(getattr(expected, name))
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name)


@every_type
@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float64), (1000, np.float32)])
def test_the_same_start_gives_scikit_learns_fit(device, covariance_type, offset, dtype):
    X = (overlapping() + offset).astype(dtype)
    exact, rows, settings = X.astype(np.float64), device.put(X), same_start(X, 3, covariance_type)
    expected = reference.GaussianMixture(**settings).fit(exact)
    model = GaussianMixture(**settings, backend=device.backend).fit(rows)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(host(model.predict(rows)), expected.predict(exact))
    np.testing.assert_allclose(host(model.predict_proba(rows)), expected.predict_proba(exact), atol=1e-6)
    np.testing.assert_allclose(host(model.score_samples(rows)), expected.score_samples(exact), rtol=1e-6)
    for name in ("score", "bic", "aic"):
        assert getattr(model, name)(rows) == pytest.approx(getattr(expected, name)(exact), rel=1e-7)


def test_two_pairs(device):
    X = device.column([0, 2, 10, 12])
    model = GaussianMixture(2, reg_covar=0, n_init=1, random_state=0, backend=device.backend).fit(X)
    np.testing.assert_allclose(host(model.means_), [[1], [11]])
    np.testing.assert_allclose(host(model.covariances_), [[[1]], [[1]]])
    np.testing.assert_allclose(host(model.weights_), [0.5, 0.5])
    assert model.score(X) == pytest.approx(-2.112086, abs=1e-6)
