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
    """A mixture of Gaussians, fitted by expectation-maximisation (EM).

    The rows are modelled as p(x) = Σₖ wₖ N(x; μₖ, Σₖ). Use it when clusters are elongated or overlap, or when each row
    needs a probability and not only a label. Unlike k-means, it learns the shape of each cluster, so the columns need
    no scaling unless `covariance_type` is "spherical". The names are scikit-learn's.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians, K. Compare values by `bic`, or with `select_k`.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        With "full", each component has its own covariance matrix, which needs many more rows than columns. With "tied",
        all share one matrix, which suits correlated or noisy sensors. With "diag", each has a variance for each column,
        and with "spherical" a single variance.
    tol : float, default=1e-3
        A run stops once an iteration changes the mean log-likelihood by less than this.
    reg_covar : float or "auto", default="auto"
        This keeps a component from shrinking onto a few rows, or onto one step of a coarse sensor. With "auto", no
        component is narrower than a thousandth of a column's spread, or than 0.6 of its resolution. Both are measured
        on at most 8,192 rows. A number is added to every variance instead, as in scikit-learn. Give one if a column
        with only two values should separate clusters. A covariance that is still singular is widened.
    max_iter : int, default=100
        The most iterations in one run. The fit warns if the best run needed more.
    n_init : int or "auto", default="auto"
        The number of runs, of which the most likely is kept. 1 is the quickest. "auto" makes eight, and then tries ten
        times to improve the best by moving one component. With many rows that search uses a sample, and its result is
        then fitted to all rows. If `means_init` is given, there is one run.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}, default="kmeans"
        How a run starts. The first three find centres on scaled columns, and give each row to the nearest. "random"
        draws the share that each component has in each row.
    weights_init : array of shape (K,), optional
        The weights to start from. They must add up to 1.
    means_init : array of shape (K, d), optional
        The means to start from. The components then keep this order.
    precisions_init : array, optional
        The inverse covariances to start from, in the shape of `covariances_`.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the starts and of `sample`. Give a number to get the same result every time.
    warm_start : bool, default=False
        Whether a further call of `fit` continues from the fitted parameters.
    verbose : int, default=0
        If it is not 0, the log-likelihood is printed as the fit goes on.
    verbose_interval : int, default=10
        The number of iterations between two such lines.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    weights_ : float64 array of shape (K,)
        Each component's share of the rows. They fall from first to last, unless a start is given.
    means_ : float64 array of shape (K, d)
        The mean of each component.
    covariances_ : float64 array
        Its shape is (K, d, d) for "full", (d, d) for "tied", (K, d) for "diag" and (K,) for "spherical".
    precisions_, precisions_cholesky_ : float64 arrays
        The inverses of the covariances and their Cholesky factors, in the same shape.
    converged_ : bool
        Whether the run that was kept met `tol`.
    n_iter_ : int
        The number of iterations in that run.
    lower_bounds_ : NumPy array of shape (`n_iter_`,)
        The mean log-likelihood before each of those iterations.
    lower_bound_ : float
        The last of `lower_bounds_`.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    GaussianHMM : Gaussian states for rows in time order.
    KMeans : Quicker, for round clusters of similar size.
    select_k : Chooses the number of components.

    Notes
    -----
    The rows may be larger than memory, but the covariances may not. A fit needs about 96·K·d² bytes with "full", and
    half of that with "tied". `predict_proba` needs room for its N × K result. A call that would not fit is refused at
    once with a `MemoryError` that gives the bytes.

    References
    ----------
    - Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm. Journal of the
      Royal Statistical Society, Series B, 39(1).
    - McLachlan and Peel (2000). Finite Mixture Models. Wiley.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [0.5], [1.0], [10.0], [11.0]]
    >>> model = xc.GaussianMixture(2, random_state=0).fit(X)
    >>> model.means_.round(2).tolist(), model.weights_.round(2).tolist()
    ([[0.5], [10.5]], [0.6, 0.4])
    >>> model.predict_proba([[2.0], [9.0]]).round(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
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
        """Fit the mixture to the rows.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows. A data frame, a device array, a Dask array or a stream will also do.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. Weights must not be negative.

        Returns
        -------
        self : GaussianMixture
            The fitted estimator.
        """
        k = positive_count(self.n_components, "n_components")
        require_flag(self.warm_start, "warm_start")
        continues = self.warm_start and self._is_fitted()

        def workload(matrix: Any) -> Workload:
            return gaussian_workload(self.covariance_type, k, matrix.shape[1], passes=50)

        with Progress(self.progress) as progress, self._fitting(X, workload, sample_weight, partial=continues) as rows:
            checks.require_enough_rows(k, rows.n_rows)
            run = self._runner(progress, self.lower_bound_ if continues else -math.inf)
            maximizer = self._maximizer(rows, k)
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
        """Fit the mixture, and label the same rows.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows. A data frame, a device array, a Dask array or a stream will also do.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. Weights must not be negative.

        Returns
        -------
        labels : int32 array of shape (N,)
            The number of each row's most probable component.
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """Label each row with its most probable component.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.

        Returns
        -------
        labels : int32 array of shape (N,)
            The number of each row's most probable component.
        """
        return self._output(X, applying.likeliest_components, None)

    def predict_proba(self, X: Any) -> Array:
        """Give the probability that each row comes from each component.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.

        Returns
        -------
        probabilities : array of shape (N, K)
            Each row adds up to 1. The floating-point type is that of X.
        """
        return self._output(X, applying.probabilities, self.weights_.shape[0])

    def score_samples(self, X: Any) -> Array:
        """Give the logarithm of the mixture's density at each row.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.

        Returns
        -------
        log_densities : array of shape (N,)
            A low value marks an unusual row.
        """
        return self._output(X, applying.log_likelihoods, 1)[:, 0]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Give the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. Weights must not be negative.

        Returns
        -------
        score : float
            Higher is better. Compare models on rows that they were not fitted on.
        """
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Give the Bayesian information criterion, by which to choose the number of components.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. Weights must not be negative.

        Returns
        -------
        bic : float
            −2 times the log-likelihood, plus ln N for each free parameter. Lower is better.
        """
        return self._mixture().bic(*self._log_likelihood(X, sample_weight))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Give Akaike's information criterion, which favours more components than `bic` does.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. Weights must not be negative.

        Returns
        -------
        aic : float
            −2 times the log-likelihood, plus 2 for each free parameter. Lower is better.
        """
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._mixture().n_parameters()

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw random rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.

        Returns
        -------
        X : float64 array of shape (n_samples, d)
            The rows, grouped by component.
        labels : int32 array of shape (n_samples,)
            The component of each row.
        """
        mixture, rng, place = self._mixture(), as_generator(self.random_state), Place.of(self.means_)
        counts = rng.multinomial(
            checks.checked_sample_size(n_samples, self.n_features_in_), mixture.weights / mixture.weights.sum()
        )
        labels = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return place.put(mixture.draw(labels, rng)), place.put(labels)

    def held_out_distance(self) -> None:
        return None

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Any, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        """A held-out row pays its negative log-likelihood."""
        maximizer = self._maximizer(train, ks[-1])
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
        checks.check_saved_seed(check, self.random_state)

    def _maximizer(self, rows: Rows, k: int) -> Maximizer:
        covariance_type = checks.one_of(self.covariance_type, "covariance_type", COVARIANCE_TYPES)
        checks.require_memory_for_covariances(covariance_type, k, rows.n_columns)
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
