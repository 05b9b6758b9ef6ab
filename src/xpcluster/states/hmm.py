"""The `GaussianHMM` estimator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, like_input, to_host
from xpcluster.backend.checks import as_floats, as_generator, positive_count, real_number
from xpcluster.engine.protocols.sequences import Chain
from xpcluster.estimator import Estimator, Fields, Saveable, StateCheck, saveable, warn_of_fewer_clusters
from xpcluster.mixture import checks
from xpcluster.mixture.estimator import gaussian_workload
from xpcluster.mixture.fitting import maximizer_for, random_starts
from xpcluster.mixture.maximization import Maximizer
from xpcluster.mixture.parameters import COVARIANCE_TYPES, Mixture, as_matrices
from xpcluster.mixture.regularization import Regularizer
from xpcluster.mixture.starts import start_from_centers
from xpcluster.rows import Rows, retrying
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload
from xpcluster.states.baum_welch import (
    MarkovRun,
    Settings,
    baum_welch,
    pass_bytes,
    require_memory_for_passes,
    state_scores,
)
from xpcluster.states.lengths import first_row_marks
from xpcluster.states.markov_model import MarkovModel
from xpcluster.states.viterbi import path_score

_MOST_STATES = 1000  # Each row costs K² operations, and K³ on a GPU.
_ATTRIBUTES = {"s": "startprob_", "t": "transmat_", "m": "means_", "c": "_covariances"}


@saveable
@dataclass
class ConvergenceMonitor(Saveable):
    """How a fit went. `history` has the total log-likelihood before each iteration."""

    history: list[float]
    converged: bool

    @property
    def iter(self) -> int:
        return len(self.history)

    def validate_state(self, check: StateCheck) -> None:
        check.items("history", float)


@saveable
class GaussianHMM(Estimator):
    """A hidden Markov model whose states emit Gaussians, for rows in time order.

    Each row has a hidden state, which changes from row to row by a transition matrix. Because a row is judged together
    with its neighbours, states that overlap are still told apart, and labels flicker less than a mixture's. The model
    is fitted by the Baum-Welch algorithm.

    The names are hmmlearn's. As there, a model can be used without a fit once `startprob_`, `transmat_`, `means_` and
    `covars_` are set.

    Parameters
    ----------
    n_components : int, default=1
        The number of states, K. It is at most 1,000.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="tied"
        With "tied", all states share one covariance matrix, which needs the fewest rows. With "full", each has its own.
        With "diag", each has a variance for each column, and with "spherical" a single variance.
    min_covar : float or "auto", default="auto"
        The least variance in any direction. "auto" sets it for each column from its spread and its resolution, as
        `GaussianMixture` does.
    startprob_prior : float or array of shape (K,), default=1.0
        A Dirichlet prior on the first state. Its value less 1 is added to each expected count, so 1 has no effect.
    transmat_prior : float or array of shape (K, K), default=1.0
        The same for the transitions.
    stay_prior : float, default=0.0
        Each state is fitted as if it had been seen to stay this many more times, which makes states last longer. It
        matters once it is comparable to the number of rows in a state.
    algorithm : {"viterbi", "map"}, default="viterbi"
        Whether `predict` gives the most probable path as a whole, or each row's most probable state.
    n_init : int, default=2
        The number of runs from k-means starts, of which the most likely is kept. If the means are given, there is one
        run.
    n_iter : int, default=100
        The most iterations in one run.
    tol : float, default=1e-2
        A run stops once an iteration changes the total log-likelihood by less than this.
    params : str, default="stmc"
        The initials of the parameters that a fit updates: "s" for the start probabilities, "t" for the transitions, "m"
        for the means and "c" for the covariances.
    init_params : str, default="stmc"
        The initials of those that a fit starts afresh. Leave one out to start from the value that you have set. A
        parameter that was never set is always started afresh.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random starts. Give a number to get the same result every time.
    verbose : bool, default=False
        Whether to print the log-likelihood of each iteration.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    startprob_ : float64 array of shape (K,)
        The probability of each state at the first row of a sequence.
    transmat_ : float64 array of shape (K, K)
        The probability of going from each state (row) to each state (column). One that is set to 0 stays 0.
    means_ : float64 array of shape (K, d)
        The mean of each state. Unless a parameter is given, states are numbered by their falling share of the rows.
    covars_ : float64 array of shape (K, d, d)
        The covariances. They are read as full matrices, but set in the shape that `GaussianMixture` gives its own.
    monitor_ : object
        Its `history` lists the log-likelihood before each iteration, `iter` counts them, and `converged` says whether
        `tol` was met.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    GaussianMixture : The same Gaussians, for rows with no order.
    WindowFeatures : Turns a raw signal into rows for this model.
    episodes : Lists the runs of each state.
    AutoCluster : With `over_time=True`, it also finds the number of states.

    Notes
    -----
    No length of sequence underflows. The rows must fit in the device's memory, with about 40 bytes for each row and
    state, where the states are rounded up to a multiple of 8. The covariances need as much as those of
    `GaussianMixture`. A call that would not fit is refused at once with a `MemoryError` that gives the bytes.

    Each row costs K² operations on the CPU. On a GPU and on the portable engine it costs K³, which suits up to a few
    dozen states.

    References
    ----------
    - Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech recognition. Proceedings of
      the IEEE, 77(2).
    - Viterbi (1967). Error bounds for convolutional codes and an asymptotically optimum decoding algorithm. IEEE
      Transactions on Information Theory, 13(2).

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.1], [0.0], [0.3], [5.1], [4.9], [0.2]]
    >>> model = xc.GaussianHMM(2, random_state=0).fit(X)
    >>> model.predict(X).tolist()
    [0, 0, 0, 1, 1, 0]
    >>> model.transmat_.round(2).tolist()
    [[0.67, 0.33], [0.5, 0.5]]
    """

    saved_fields = Fields(
        "startprob_", "transmat_", "means_", "monitor_", covariances="_covariances", optional=("monitor_",)
    )

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "tied",
        *,
        min_covar: float | str = "auto",
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        stay_prior: float = 0.0,
        algorithm: str = "viterbi",
        n_init: int = 2,
        n_iter: int = 100,
        tol: float = 1e-2,
        params: str = "stmc",
        init_params: str = "stmc",
        random_state: Any = None,
        verbose: bool = False,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.stay_prior = stay_prior
        self.algorithm = algorithm
        self.n_init = n_init
        self.n_iter = n_iter
        self.tol = tol
        self.params = params
        self.init_params = init_params
        self.random_state = random_state
        self.verbose = verbose
        self.backend = backend
        self.progress = progress

    @property
    def covars_(self) -> Array:
        k, d = _on_host(self.means_).shape
        purpose = f"covars_, as {k:,} matrices of {d:,} × {d:,},"
        require_memory(HOST, 8 * (2 * k + 1) * d * d, purpose, "Fit on fewer columns, as PCA gives them.")
        matrices = as_matrices(self.covariance_type, _on_host(self._covariances), k, d)
        return like_input(matrices.copy(), self._covariances)

    @covars_.setter
    def covars_(self, covariances: Any) -> None:
        self._covariances = covariances

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Fit the model to one or more sequences.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        self : GaussianHMM
            The fitted estimator.
        """
        k = positive_count(self.n_components, "n_components", most=_MOST_STATES)
        settings, fresh = self._settings(k), _checked_initials(self.init_params, "init_params")
        kept = "".join(initial for initial, name in _ATTRIBUTES.items() if initial not in fresh and hasattr(self, name))
        workload = partial(self._workload, passes=20)
        with Progress(self.progress) as progress, self._fitting(X, workload, in_memory=True) as rows:
            is_first = first_row_marks(lengths, rows.n_rows)
            checks.require_memory_for_covariances(self._checked_type(), k, rows.n_columns)
            require_memory_for_passes(rows, k)
            maximizer = self._maximizer(rows)
            runs = (
                baum_welch(maximizer, is_first, start, settings, partial(self._report, progress, number))
                for number, start in enumerate(self._starts(maximizer, k, kept), 1)
            )
            model, history, converged = reduce(partial(_likelier, rows.n_rows), runs)
            if not kept and np.isscalar(self.startprob_prior) and np.isscalar(self.transmat_prior):
                model = model.take(model.emissions.falling_weight_order())
            self.startprob_ = like_input(model.start, X)
            self.transmat_ = like_input(model.transitions, X)
            self.means_ = like_input(model.emissions.means, X)
            self._covariances = like_input(model.emissions.covariances, X)
            self.monitor_ = ConvergenceMonitor(history, converged)
        if not kept and (n_filled := np.count_nonzero(model.emissions.weights)) < k:
            warn_of_fewer_clusters(int(n_filled), k)
        return self

    def fit_predict(self, X: Any, lengths: Any = None) -> Array:
        """Fit the model, and find the states of the same rows.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        states : int32 array of shape (N,)
            The state of each row.
        """
        return self.fit(X, lengths).predict(X, lengths)

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """Find the state of each row, by the model's `algorithm`.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        states : int32 array of shape (N,)
            The state of each row.
        """
        return self.decode(X, lengths)[1]

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """Give the probability of each state at each row.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        probabilities : array of shape (N, K)
            The probability of each state at each row, given the row's whole sequence.
        """
        return self.score_samples(X, lengths)[1]

    def score(self, X: Any, lengths: Any = None) -> float:
        """Give the log-likelihood of the sequences.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        log_likelihood : float
            The sum over all sequences. Higher is better.
        """
        return self._log_likelihood(X, lengths)[0]

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Array]:
        """Give the results of `score` and of `predict_proba` from one pass.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        log_likelihood : float
            The sum over all sequences. Higher is better.
        probabilities : array of shape (N, K)
            The probability of each state at each row, given the row's whole sequence.
        """
        with self._scoring(X, lengths) as (rows, problem):
            posteriors = rows.engine.forward_backward(*problem)
            shares = rows.engine.in_row_order(rows.place.put(posteriors.shares, rows.dtype))
            return posteriors.log_likelihood, like_input(shares, X)

    @retrying
    def decode(self, X: Any, lengths: Any = None, algorithm: str | None = None) -> tuple[float, Array]:
        """Find the state of each row, and say how probable that answer is.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.
        algorithm : {"viterbi", "map"}, optional
            It takes the place of the model's own for this call.

        Returns
        -------
        score : float
            With "viterbi", the log-probability of the path together with the rows. With "map", the expected number of
            rows whose state is right.
        states : int32 array of shape (N,)
            The state of each row.
        """
        algorithm = checks.one_of(algorithm or self.algorithm, "algorithm", ("viterbi", "map"))
        with self._scoring(X, lengths) as (rows, problem):
            if algorithm == "viterbi":
                path = rows.engine.viterbi(*problem)
                return path_score(path, *problem), like_input(path, X)
            xp, shares = rows.place.xp, rows.engine.forward_backward(*problem).shares
            return float(xp.sum(xp.max(shares, axis=1))), like_input(xp.astype(xp.argmax(shares, axis=1), xp.int32), X)

    def bic(self, X: Any, lengths: Any = None) -> float:
        """Give the Bayesian information criterion, by which to choose the number of states.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        bic : float
            −2 times the log-likelihood, plus ln N for each free parameter. Lower is better.
        """
        total, n_rows = self._log_likelihood(X, lengths)
        return -2 * total + self._n_parameters() * math.log(n_rows)

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Give Akaike's information criterion, which favours more states than `bic` does.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows in time order, one sequence after the other.
        lengths : list of int, optional
            The number of rows in each sequence. By default all rows are one sequence.

        Returns
        -------
        aic : float
            −2 times the log-likelihood, plus 2 for each free parameter. Lower is better.
        """
        return -2 * self.score(X, lengths) + 2 * self._n_parameters()

    def sample(self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None) -> tuple[Array, Array]:
        """Draw a random sequence from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows to draw.
        random_state : int, Generator or RandomState, optional
            The seed for this call. The default is the model's own.
        currstate : int, optional
            The state of the first row. By default it is drawn from `startprob_`.

        Returns
        -------
        X : float64 array of shape (n_samples, d)
            The rows, in time order.
        states : int32 array of shape (n_samples,)
            The state of each row.
        """
        model = self._model()
        k = len(model.start)
        if currstate is not None and currstate not in range(k):
            raise ValueError(f"currstate must be a state from 0 to {k - 1}; got {currstate!r}.")
        rng = as_generator(self.random_state if random_state is None else random_state)
        if currstate is not None:
            model = model._replace(start=np.eye(k)[int(currstate)])
        states = model.draw_states(checks.checked_sample_size(n_samples, self.n_features_in_), rng)
        place = Place.of(self.means_)
        return place.put(model.emissions.draw(states, rng)), place.put(states)

    def get_stationary_distribution(self) -> Array:
        """Give the share of the time that the chain spends in each state in the long run.

        Returns
        -------
        shares : float64 array of shape (K,)
            They add up to 1, and a transition leaves them unchanged.
        """
        return like_input(self._model().stationary_shares(), self.transmat_)

    def saved_state(self) -> dict[str, Any]:
        if self._is_fitted():
            self._require_fitted()
        state = super().saved_state()
        if self._is_fitted():  # Parameters that were set by hand may be lists.
            state |= {field: _on_host(state[field]) for field in ("startprob_", "transmat_", "means_", "covariances")}
        return state

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        for name in _ATTRIBUTES.values():
            check.of_type(name, np.ndarray)
        self._model()
        checks.check_saved_seed(check, self.random_state)
        if hasattr(self, "monitor_"):
            check.of_type("monitor_", ConvergenceMonitor)

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def _is_fitted(self) -> bool:
        return all(hasattr(self, name) for name in _ATTRIBUTES.values())

    def _require_fitted(self) -> None:
        """A model whose parameters were set by hand gets the attributes that a fit would have left."""
        super()._require_fitted()
        if not hasattr(self, "monitor_"):
            self.n_features_in_ = _on_host(self.means_).shape[-1]
            self.device_, self.engine_ = "none", "none"

    def _settings(self, k: int) -> Settings:
        if not isinstance(self.tol, Real) or math.isnan(self.tol):
            raise ValueError(f"tol must be a number; got {self.tol!r}.")
        stays = real_number(self.stay_prior, "stay_prior") * np.eye(k)
        return Settings(
            n_iter=checks.count_or_zero(self.n_iter, "n_iter"),
            tol=float(self.tol),
            updated=_checked_initials(self.params, "params"),
            extra_starts=_prior_counts(self.startprob_prior, "startprob_prior", (k,)),
            extra_transitions=_prior_counts(self.transmat_prior, "transmat_prior", (k, k)) + stays,
        )

    def _checked_type(self) -> str:
        return checks.one_of(self.covariance_type, "covariance_type", COVARIANCE_TYPES)

    def _workload(self, matrix: Any, passes: int = 1) -> Workload:
        k = self.n_components
        workload = gaussian_workload(self.covariance_type, k, matrix.shape[1], passes)
        return workload._replace(extra_bytes=lambda n, _: pass_bytes(n, k), streams=False)

    def _maximizer(self, rows: Rows) -> Maximizer:
        least = checks.number_or_auto(self.min_covar, "min_covar")
        maximizer = maximizer_for(rows, self._checked_type(), 0.0 if least == 0 else None)
        if least:
            maximizer.regularizer = Regularizer(np.full(rows.n_columns, least))
        return maximizer

    def _starts(self, maximizer: Maximizer, k: int, kept: str) -> Iterator[MarkovModel]:
        """The parameters with the initials in `kept` as they are set, and the others afresh."""
        n_runs = positive_count(self.n_init, "n_init", most=10_000)
        rng = as_generator(self.random_state)
        given = {initial: self._checked(initial, maximizer.rows.n_columns) for initial in kept}
        if "m" in given and "c" in given:
            mixtures = iter([Mixture.of(self.covariance_type, np.full(k, 1 / k), given["m"], given["c"])])
        elif "m" in given:
            mixtures = iter([start_from_centers(maximizer, given["m"])._replace(means=given["m"])])
        else:
            checks.require_enough_rows(k, maximizer.rows.n_rows)
            mixtures = random_starts(maximizer, k, "kmeans", n_runs, rng)
            if "c" in given:
                mixtures = (Mixture.of(self.covariance_type, one.weights, one.means, given["c"]) for one in mixtures)
        for model in map(MarkovModel.of, mixtures):
            yield model._replace(start=given.get("s", model.start), transitions=given.get("t", model.transitions))

    def _report(self, progress: Progress, run: int, iteration: int, log_likelihood: float) -> None:
        progress.show(f"Baum-Welch run {run}, iterations", iteration, self.n_iter)
        if self.verbose:
            print(f"Run {run}, iteration {iteration}: log-likelihood {log_likelihood:.5f}")

    def _checked(self, initial: str, d: int) -> HostArray:
        """One of the four parameters, on the host. They are checked at each use, because users may set them."""
        k, value = positive_count(self.n_components, "n_components"), getattr(self, _ATTRIBUTES[initial])
        if initial == "c":
            return checks.checked_positive_definite(value, "covars_", self._checked_type(), k, d)
        if initial == "m":
            return checks.checked_array(value, "means_", (k, d))
        return checks.checked_probabilities(value, _ATTRIBUTES[initial], (k,) if initial == "s" else (k, k))

    def _model(self) -> MarkovModel:
        self._require_fitted()
        start, transitions, means, covariances = (self._checked(initial, self.n_features_in_) for initial in "stmc")
        weights = np.full(len(start), 1 / len(start))
        return MarkovModel(start, transitions, Mixture.of(self.covariance_type, weights, means, covariances))

    def _n_parameters(self) -> int:
        """The start has as many as a mixture's weights."""
        return self._model().emissions.n_parameters() + self.n_components * (self.n_components - 1)

    @contextmanager
    def _scoring(self, X: Any, lengths: Any) -> Iterator[tuple[Rows, tuple[Array, HostArray, Chain]]]:
        """The rows of X, and the arguments of the engine's passes over time."""
        model = self._model()
        with self._predicting(X, self._workload(model.emissions.means)) as rows:
            is_first = first_row_marks(lengths, rows.n_rows)
            yield rows, (state_scores(rows, model.emissions.densities(weighted=False)), is_first, model.chain())

    def _log_likelihood(self, X: Any, lengths: Any) -> tuple[float, int]:
        """The total, and the number of rows."""
        with self._scoring(X, lengths) as (rows, problem):
            return rows.engine.sequence_log_likelihood(*problem), rows.n_rows


def _on_host(parameter: Any) -> HostArray:
    return np.atleast_1d(to_host(as_floats(parameter, "A parameter")))


def _checked_initials(value: Any, name: str) -> str:
    if not isinstance(value, str) or not set(value) <= set(_ATTRIBUTES):
        raise ValueError(f"{name} must be a string of letters from 'stmc'; got {value!r}.")
    return value


def _prior_counts(prior: Any, name: str, shape: tuple[int, ...]) -> HostArray:
    values = checks.checked_array(np.full(shape, prior) if np.isscalar(prior) else prior, name, shape)
    if values.min() < 0:
        raise ValueError(f"{name} must not be negative, but has {values.min()}.")
    return values - 1


def _likelier(n_rows: int, best: MarkovRun, run: MarkovRun) -> MarkovRun:
    """A later run must win by more than rounding, or engines would keep different ones."""
    wins = run.log_likelihoods and run.log_likelihoods[-1] > best.log_likelihoods[-1] + 1e-7 * n_rows
    return run if wins else best
