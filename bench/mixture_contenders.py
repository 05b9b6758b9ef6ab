"""As `contenders`, for Gaussian mixtures and hidden Markov models. All libraries start from the same parameters."""

from importlib.util import find_spec

import numpy as np
from contenders import backend_of
from sklearn import mixture as sklearn_mixture

import xpcluster as xc
from xpcluster.backend.arrays import to_host

MIXTURE_ITERATIONS, MARKOV_ITERATIONS = 20, 10


def _start(X, k, covariance_type):
    """Random rows for the means, and the columns' variances for every component, in the type's own shape."""
    means = to_host(X[np.random.default_rng(0).choice(len(X), k, replace=False)])
    variances = to_host(X.var(axis=0))
    shaped = {
        "full": lambda values: np.tile(np.diag(values), (k, 1, 1)),
        "tied": np.diag,
        "diag": lambda values: np.tile(values, (k, 1)),
    }[covariance_type]
    return means, shaped(variances), shaped(1 / variances)


def mixture(covariance_type):
    def entries(X, k):
        means, _, precisions = _start(X, k, covariance_type)
        same = {
            "n_components": k,
            "covariance_type": covariance_type,
            "weights_init": np.full(k, 1 / k, means.dtype),
            "means_init": means,
            "precisions_init": precisions,
            "reg_covar": 1e-3,  # With its default, scikit-learn can fail on float32 rows.
            "max_iter": MIXTURE_ITERATIONS,
            "tol": 0,
        }

        def cost(model):
            return -model.lower_bound_

        yield "xpcluster", lambda: xc.GaussianMixture(**same, backend=backend_of(X), progress=False).fit(X), cost
        if isinstance(X, np.ndarray):
            yield "scikit-learn", lambda: sklearn_mixture.GaussianMixture(**same).fit(X), cost

    return entries


def hidden_markov(covariance_type):
    def entries(X, k):
        means, covariances, _ = _start(X, k, covariance_type)

        def fit(kind, **settings):
            model = kind(k, covariance_type, n_iter=MARKOV_ITERATIONS, tol=-np.inf, init_params="", **settings)
            model.startprob_ = np.full(k, 1 / k)
            model.transmat_ = 0.5 * np.eye(k) + 0.5 / k
            model.means_ = means.astype(np.float64)
            model.covars_ = covariances.astype(np.float64)
            return model.fit(X)

        def cost(model):
            return -model.monitor_.history[-1] / len(X)

        yield "xpcluster", lambda: fit(xc.GaussianHMM, backend=backend_of(X), progress=False), cost
        if isinstance(X, np.ndarray) and find_spec("hmmlearn"):
            from hmmlearn.hmm import GaussianHMM

            yield "hmmlearn, scaling", lambda: fit(GaussianHMM, implementation="scaling"), cost

    return entries
