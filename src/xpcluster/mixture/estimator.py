"""The `GaussianMixture` estimator."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from operator import add
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from xpcluster.backend.arrays import Array, Place, like_input, to_host
from xpcluster.backend.checks import as_generator, positive_count, real_number, require_flag
from xpcluster.backend.transfer import fetch
from xpcluster.engine.portable.mixtures import normalized
from xpcluster.engine.protocols.mixtures import Densities
from xpcluster.estimator import (
    FLOAT64,
    Estimator,
    Fields,
    PathOverK,
    PathStep,
    StateCheck,
    saveable,
    warn_of_convergence,
    warn_of_fewer_clusters,
)
from xpcluster.mixture import applying, checks
from xpcluster.mixture.em import Run, run_em
from xpcluster.mixture.fitting import Runner, best_run, growing_mixtures, maximizer_for, random_starts, searched_run
from xpcluster.mixture.maximization import Maximizer
from xpcluster.mixture.parameters import COVARIANCE_TYPES, Mixture, covariance_shape, from_precisions, has_matrices
from xpcluster.mixture.starts import START_METHODS, start_from_centers
from xpcluster.rows import Block, Rows
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload


@saveable
class GaussianMixture(DensityMixin, PathOverK, Estimator):
    """A mixture of Gaussians, p(x) = Σₖ wₖ N(x; μₖ, Σₖ), fitted by expectation-maximisation (EM).

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own matrix, all share one matrix, each has a variance for each column, or each has a
        single variance.
    tol : float, default=1e-3
        A run stops once an iteration changes the mean log-likelihood by less than this.
    reg_covar : float or "auto", default="auto"
        With "auto", no component is narrower than a thousandth of a column's spread, or than 0.6 of its
        resolution. Both are measured on at most 8,192 rows. A number is added to every variance instead, as in
        scikit-learn. A covariance that is still singular is repaired.
    max_iter : int, default=100
    n_init : int or "auto", default="auto"
        The number of runs, of which the most likely is kept. "auto" makes eight, and then tries ten times to move a
        component of the best. With many rows that search uses a sample, and its result is then fitted to all rows.
        Given means run once.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}, default="kmeans"
        The first three find centres on scaled columns, and give each row to the nearest. "random" draws each row's
        shares.
    weights_init : array of shape (K,), optional
    means_init : array of shape (K, d), optional
    precisions_init : array in the shape of `covariances_`, optional
    random_state : int, Generator, RandomState or None
    warm_start : bool, default=False
        Whether a fitted model continues from its own parameters.
    verbose : int, default=0
        If it is not 0, the log-likelihood is printed every `verbose_interval` iterations.
    verbose_interval : int, default=10
    backend : str, default="auto"
        "auto", "numpy", "cupy" or "cupy:N"; append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        "auto" shows a bar after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    weights_ : float64 array of shape (K,)
        They fall from first to last, unless a start is given.
    means_ : float64 array of shape (K, d)
    covariances_, precisions_, precisions_cholesky_ : float64 arrays
        Their shape is (K, d, d), (d, d), (K, d) or (K,), in the order of the covariance types above.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : NumPy array of shape (n_iter_,)
        The mean log-likelihood before each iteration of the run that was kept.
    lower_bound_ : float
        The last of those.
    device_, engine_ : str
        Where the fit ran.

    Examples
    --------
    >>> model = GaussianMixture(2, reg_covar=0).fit([[0], [2], [10], [12]])
    >>> model.means_.round(6).tolist()
    [[1.0], [11.0]]
    """

    saved_fields = Fields(
        *("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"),
        *("lower_bounds_", "lower_bound_", "n_iter_", "converged_"),
        fitted_covariance_type="_covariance_type",
    )

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        *,
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to X, of shape (N, d). A row of weight w counts as w copies of it."""
        k = positive_count(self.n_components, "n_components")
        require_flag(self.warm_start, "warm_start")
        continues = self.warm_start and self._is_fitted()

        def workload(matrix: Any) -> Workload:
            return gaussian_workload(self.covariance_type, k, matrix.shape[1], passes=50)

        with Progress(self.progress) as progress, self._fitting(X, workload, sample_weight, partial=continues) as rows:
            checks.require_enough_rows(k, rows.n_rows)
            run = self._runner(progress, self.lower_bound_ if continues else -math.inf)
            maximizer = self._maximizer(rows)
            best = run(maximizer, self._warm_start(k)) if continues else self._best_run(maximizer, k, run)
            is_given = any(part is not None for part in (self.weights_init, self.means_init, self.precisions_init))
            if not (continues or is_given):
                best = best._replace(mixture=best.mixture.take(best.mixture.falling_weight_order()))
            self._keep(best, X)
        if (n_filled := np.count_nonzero(best.mixture.weights)) < k:
            warn_of_fewer_clusters(int(n_filled), k)
        elif self.n_iter_ and not self.converged_:
            warn_of_convergence(
                f"The mixture had not converged after {self.n_iter_} iterations. Raise max_iter or tol."
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """The number of each row's most probable component."""
        return self._output(X, applying.likeliest_components, None)

    def predict_proba(self, X: Any) -> Array:
        """The probability that each row comes from each component, of shape (N, K)."""
        return self._output(X, applying.probabilities, self.weights_.shape[0])

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the mixture's density at each row."""
        return self._output(X, applying.log_likelihoods, 1)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        return self._mixture().bic(*self._log_likelihood(X, sample_weight))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on X. Lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._mixture().n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows from the mixture, grouped by component, and the component of each."""
        mixture, rng, place = self._mixture(), as_generator(self.random_state), Place.of(self.means_)
        counts = rng.multinomial(positive_count(n_samples, "n_samples"), mixture.weights / mixture.weights.sum())
        labels = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return place.put(mixture.draw(labels, rng)), place.put(labels)

    def held_out_distance(self) -> None:
        return None

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Any, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        """A held-out row pays its negative log-likelihood."""
        maximizer = self._maximizer(train)
        for mixture in growing_mixtures(maximizer, ks, self._runner(Progress(), -math.inf), rng):
            densities = mixture.densities()
            scores = held_out.engine.log_densities(held_out.whole(), densities)
            labels, likelihoods = fetch(held_out.place.xp.argmax(scores, axis=1), normalized(scores, axis=1)[1])
            total = train.reduce(partial(applying.total_log_likelihood, densities), add)
            yield PathStep(labels, -likelihoods, mixture.bic(total, maximizer.total_weight))

    def with_k(self, k: int) -> Self:
        """Given parameters fit only their own K, so the copy has none."""
        return super().with_k(k).set_params(weights_init=None, means_init=None, precisions_init=None)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        kind = check.require("_covariance_type", check.of_type("_covariance_type", str) in COVARIANCE_TYPES)
        k, d = check.array("means_", FLOAT64, None, self.n_features_in_).shape
        checks.checked_probabilities(check.array("weights_", FLOAT64, k), "weights_", (k,))
        for name in ("covariances_", "precisions_", "precisions_cholesky_"):
            check.array(name, FLOAT64, *covariance_shape(kind, k, d))
        checks.checked_positive_definite(self.covariances_, "covariances_", kind, k, d)
        factors = self.precisions_cholesky_
        diagonals = factors.diagonal(0, -2, -1) if has_matrices(kind) else factors
        check.require("precisions_cholesky_", diagonals.min() > 0)
        check.of_type("lower_bound_", float)

    def _maximizer(self, rows: Rows) -> Maximizer:
        covariance_type = checks.one_of(self.covariance_type, "covariance_type", COVARIANCE_TYPES)
        return maximizer_for(rows, covariance_type, checks.number_or_auto(self.reg_covar, "reg_covar"))

    def _runner(self, progress: Progress, previous: float) -> Runner:
        """A function that makes one run with these settings, and reports on it."""
        max_iter = checks.count_or_zero(self.max_iter, "max_iter")
        tol = real_number(self.tol, "tol")
        interval = positive_count(self.verbose_interval, "verbose_interval")
        numbers = count(1)

        def observe(number: int, iteration: int, log_likelihood: float) -> None:
            progress.show(f"mixture run {number}, iterations", iteration, max_iter)
            if self.verbose and iteration % interval == 0:
                print(f"Run {number}, iteration {iteration}: mean log-likelihood {log_likelihood:.5f}")

        def run(maximizer: Maximizer, start: Mixture) -> Run:
            return run_em(maximizer, start, max_iter, tol, partial(observe, next(numbers)), previous)

        return run

    def _best_run(self, maximizer: Maximizer, k: int, run: Runner) -> Run:
        """Runs start from the given parameters, and any that are not given are estimated from the rows."""
        method = checks.one_of(self.init_params, "init_params", START_METHODS)
        n_runs = None if checks.is_auto(self.n_init) else positive_count(self.n_init, "n_init", "'auto' or ", 10_000)
        rng = as_generator(self.random_state)
        given = self._given_parameters(k, maximizer.rows.n_columns)
        if {"weights", "means", "factors"} <= given.keys():
            return run(maximizer, Mixture(self.covariance_type, **given))
        if "means" in given:
            return run(maximizer, start_from_centers(maximizer, given["means"])._replace(**given))
        if n_runs is None and not given and self.max_iter:
            return searched_run(maximizer, k, method, run, rng)
        starts = random_starts(maximizer, k, method, n_runs or 1, rng)
        return best_run(run(maximizer, start._replace(**given)) for start in starts)

    def _given_parameters(self, k: int, d: int) -> dict[str, Any]:
        """By the names of `Mixture`'s fields."""
        given = {}
        if self.weights_init is not None:
            given["weights"] = checks.checked_probabilities(self.weights_init, "weights_init", (k,))
        if self.means_init is not None:
            given["means"] = checks.checked_array(self.means_init, "means_init", (k, d))
        if self.precisions_init is not None:
            kind = self.covariance_type
            precisions = checks.checked_positive_definite(self.precisions_init, "precisions_init", kind, k, d)
            given["covariances"], given["factors"] = from_precisions(kind, precisions)
        return given

    def _warm_start(self, k: int) -> Mixture:
        mixture = self._mixture()
        if (len(mixture.weights), mixture.covariance_type) != (k, self.covariance_type):
            raise ValueError("With warm_start=True, n_components and covariance_type must stay as they were fitted.")
        return mixture

    def _keep(self, run: Run, X: Any) -> None:
        mixture = run.mixture
        self._covariance_type = mixture.covariance_type
        self.weights_ = like_input(mixture.weights, X)
        self.means_ = like_input(mixture.means, X)
        self.covariances_ = like_input(mixture.covariances, X)
        self.precisions_cholesky_ = like_input(mixture.factors, X)
        self.precisions_ = like_input(mixture.precisions(), X)
        self.lower_bounds_ = np.array(run.log_likelihoods)
        self.lower_bound_ = run.log_likelihood
        self.n_iter_ = len(run.log_likelihoods)
        self.converged_ = run.converged

    def _mixture(self) -> Mixture:
        """The fitted parameters, on the host."""
        self._require_fitted()
        arrays = self.weights_, self.means_, self.covariances_, self.precisions_cholesky_
        return Mixture(self._covariance_type, *map(to_host, arrays))

    def _output(self, X: Any, function: Callable[[Densities, Block], Array], width: int | None) -> Array:
        mixture = self._mixture()
        with self._predicting(X, gaussian_workload(mixture.covariance_type, *mixture.means.shape)) as rows:
            return like_input(rows.output(partial(function, mixture.densities()), width), X)

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The sum over the rows, and their total weight."""
        mixture = self._mixture()
        workload = gaussian_workload(mixture.covariance_type, *mixture.means.shape)
        with self._predicting(X, workload, sample_weight) as rows:
            return rows.reduce(partial(applying.total_log_likelihood, mixture.densities()), add), rows.total_weight()


def gaussian_workload(covariance_type: str, k: int, d: int, passes: int = 1) -> Workload:
    """Of measuring the rows against K components so many times, with room for a result of shape (N, K)."""
    per_value = k * d / 2 if covariance_type == "full" else 3 * k
    return Workload(2 * passes * per_value, lambda n, _: 8 * k * n, in_float64=True)
