"""Each engine's densities and moments agree with SciPy and with float64 brute force."""

import tracemalloc

import numpy as np
import pytest
from gaussian_rows import every_type, overlapping
from oracle import host
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from xpcluster.engine import engine_for
from xpcluster.engine.protocols.mixtures import TiedGaussians
from xpcluster.mixture.estimator import GaussianMixture
from xpcluster.mixture.missing import marginal_log_densities
from xpcluster.mixture.parameters import Mixture
from xpcluster.runtime.threads import in_one_thread


def random_mixture(covariance_type, X, k):
    rng, d = np.random.default_rng(1), X.shape[1]
    roots = rng.standard_normal((k, d, d)) / np.sqrt(d)
    matrices, variances = roots @ roots.mT + np.eye(d), rng.uniform(1, 3, (k, d))
    covariances = {"full": matrices, "tied": matrices[0], "diag": variances, "spherical": variances[:, 0]}
    means = X[rng.integers(len(X), size=k)] + rng.standard_normal((k, d))
    return Mixture.of(covariance_type, rng.dirichlet(np.ones(k)), means, covariances[covariance_type])


def scipy_log_densities(X, mixture, columns=slice(None)):
    parts = zip(mixture.weights, mixture.means, mixture.full_covariances(), strict=True)
    return np.column_stack(
        [
            np.log(weight) + multivariate_normal(mean[columns], matrix[columns][:, columns]).logpdf(X[:, columns])
            for weight, mean, matrix in parts
        ]
    )


def engine_of(device):
    return engine_for(device.place, device.engine == "portable")


@every_type
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (33, 3, 3), (257, 9, 5), (700, 37, 9)])
def test_densities_and_moments(device, dtype, covariance_type, n, d, k):
    X = (overlapping(n, d) + 1000).astype(dtype)
    engine, mixture, weights = engine_of(device), random_mixture(covariance_type, X, k), np.arange(1.0, n + 1) % 3
    densities, expected = mixture.densities(), scipy_log_densities(X.astype(np.float64), mixture)
    np.testing.assert_allclose(host(engine.log_densities(device.put(X), densities)), expected, rtol=1e-10)

    is_tied, shares = isinstance(densities, TiedGaussians), softmax(expected, axis=1)
    gaps = X - (np.tile(densities.origin, (k, 1)) if is_tied else mixture.means)[:, None, :]
    weighted = (shares.T * weights)[:, :, None] * gaps
    squares = weighted.mT @ gaps if covariance_type == "full" else (weighted * gaps).sum(axis=1)
    fused = engine.mixture_moments(device.put(X), device.put(weights), densities)
    for moments in (fused, engine.weighted_moments(device.put(X), device.put(weights), device.put(shares), densities)):
        np.testing.assert_allclose(moments.weights, weights @ shares, atol=1e-7)
        np.testing.assert_allclose(moments.sums, weighted.sum(axis=1), atol=1e-7)
        np.testing.assert_allclose(moments.squares, np.empty(0) if is_tied else squares, atol=1e-7)
    common = -0.5 * ((gaps[0] @ densities.factor) ** 2).sum(axis=1) if is_tied else 0
    assert fused.log_likelihood == pytest.approx(weights @ (logsumexp(expected, axis=1) - common))


@every_type
def test_rows_with_missing_cells_get_marginal_densities(device, covariance_type):
    X = overlapping(40, 3)
    mixture = random_mixture(covariance_type, X, 2)
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    X[7] = np.nan
    expected = [
        scipy_log_densities(row[None, :], mixture, has)[0] if has.any() else np.log(mixture.weights)
        for row, has in zip(X, ~np.isnan(X), strict=True)
    ]
    np.testing.assert_allclose(host(marginal_log_densities(engine_of(device), device.put(X), mixture)), expected)


@every_type
def test_the_number_of_threads_changes_no_bit(covariance_type):
    X = overlapping(30_000, 12).astype(np.float32)
    model = GaussianMixture(6, covariance_type, n_init=1, tol=0.1, random_state=0)
    together = model.fit(X).covariances_
    with in_one_thread():
        np.testing.assert_array_equal(model.fit(X).covariances_, together)


@pytest.mark.parametrize("backend", ["numpy", "numpy+portable"])
def test_no_temporary_grows_with_rows_times_components_times_columns(backend):
    X, k = overlapping(40_000, 16), 64
    model = GaussianMixture(k, "diag", means_init=X[:k], tol=100, backend=backend).fit(X[:500])
    tracemalloc.start()
    try:
        model.fit(X).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < k * X.nbytes / 8
