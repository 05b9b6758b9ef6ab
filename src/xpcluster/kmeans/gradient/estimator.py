"""The `GradientKMeans` estimator."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from operator import add
from typing import Any, Self

import numpy as np

from xpcluster import distances
from xpcluster.backend.arrays import Array, like_input
from xpcluster.backend.checks import as_floats, as_generator, checked_n_clusters, positive_count, real_number
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.distances.transforms import Whitening
from xpcluster.estimator import (
    Fields,
    PathStep,
    StateCheck,
    check_distance,
    saveable,
    steps_of_centers,
    trial_fit,
    warn_of_convergence,
    warn_of_fewer_clusters,
)
from xpcluster.kmeans.applying import center_distances, nearest_centers, total_cost
from xpcluster.kmeans.base import CenterEstimator
from xpcluster.kmeans.gradient.descent import Descent, Plan, descend
from xpcluster.kmeans.gradient.scales import check_gradient
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.plus_plus import more_centers
from xpcluster.kmeans.restarts import restart
from xpcluster.kmeans.starts import RANDOM_STARTS, given_start
from xpcluster.rows import Block, Rows, measuring
from xpcluster.runtime.progress import Progress

_FEW_STEPS = 10  # Someone who asks for no more steps wants to watch them, and needs no warning of convergence.
_GRADIENT_OPERATIONS = 8  # Estimated multiply-adds for each value of X in an iteration, besides one for each centre.


@saveable
class GradientKMeans(CenterEstimator):
    """K-means for any distance, fitted by gradient descent.

    Ordinary k-means moves each centre to the mean of its rows, which is the best centre for the squared Euclidean
    distance, but not for most others. This estimator minimises the cost J, the sum of the distances from the rows to
    their nearest centres, for a distance of your choice. Use "manhattan" or "huber" to resist outliers, "cosine" to
    compare directions, and "periodic" for angles.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, K.
    distance : str or Distance, default="sqeuclidean"
        A name from `xpcluster.distances`, such as "manhattan" or "huber:0.5", or your own `Distance`.
    optimizer : {"auto", "gd"}, default="auto"
        "auto" chooses its own step sizes, and never raises J unless `batch_size` is set. "gd" is textbook gradient
        descent, which subtracts `learning_rate * gradient / N` from the centres at each step.
    learning_rate : float or "auto", default="auto"
        The step size of "gd". The other optimiser ignores it. "auto" estimates it from a sample of the rows, and gives
        1 for half the squared distance.
    batch_size : int, optional
        If it is given, the rows are shuffled, and the centres take a step after each batch of this many rows. An
        iteration is still one pass over all rows.
    init : str or array, default="k-means++"
        How the first centres are chosen, with the same choices as in `KMeans`. Here k-means++ measures with `distance`.
    n_init : int or "auto", default="auto"
        The number of runs from different starts. The run with the lowest cost is kept. "auto" is 10 for "random" and
        "gaussian", and otherwise 3. If `init` is an array, there is always one run.
    max_iter : int, default=300
        The greatest number of iterations in one run.
    tol : float, default=1e-4
        A run stops once J changes by at most this fraction of itself and the centres have come to rest.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    cluster_centers_ : array of shape (K, d)
        The centres. Unless `init` is an array, they are in order of falling total weight.
    labels_ : int32 array of shape (N,)
        The nearest centre of each training row.
    cost_ : float
        The cost J of those centres and labels.
    cost_history_ : NumPy array of shape (`n_iter_` + 1,)
        The cost at the start and after each iteration.
    distance_ : Distance
        The distance, with anything that it learned from the rows, such as the covariance for "mahalanobis".
    n_iter_ : int
        The number of iterations of the run that was kept.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    KMeans : The faster choice for the squared Euclidean distance.
    Distance : Defines your own distance.

    References
    ----------
    - Bottou and Bengio, "Convergence properties of the k-means algorithms", Advances in Neural Information Processing
      Systems 7, 1995.
    - Banerjee, Merugu, Dhillon and Ghosh, "Clustering with Bregman divergences", Journal of Machine Learning Research
      6, 2005.

    Examples
    --------
    Under the Manhattan distance the best centre is the median, so the reading of 12 does not pull its centre away.

    >>> import xpcluster as xc
    >>> X = [[1.0], [2.0], [3.0], [4.0], [12.0], [50.0], [51.0], [52.0]]
    >>> model = xc.GradientKMeans(n_clusters=2, distance="manhattan", random_state=0).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    >>> model.cluster_centers_.round(1).tolist()
    [[3.0], [51.0]]
    """

    saved_fields = Fields("cost_", "cost_history_", "distance_")

    def __init__(
        self,
        n_clusters: int = 8,
        distance: str | Distance = "sqeuclidean",
        *,
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.distance = distance
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres, and the cluster of each row.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows. They may also be a stream or a Dask array.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        k, n_runs, plan = positive_count(self.n_clusters, "n_clusters"), self._n_runs(usual=3), self._plan()
        operations = n_runs * plan.stopping.usual_iterations * (_GRADIENT_OPERATIONS + k)
        workload = measuring.workload(plan.distance, operations)
        with Progress(self.progress) as progress, self._fitting(X, workload, sample_weight) as rows:
            self.distance_ = measuring.fitted_distance(rows, plan.distance)
            check_gradient(rows, self.distance_)
            plan = plan._replace(distance=self.distance_)
            # Whitening multiplies the centres by a matrix at every step.
            with rows.engine.steady_algebra() if isinstance(plan.distance.transform, Whitening) else nullcontext():
                best, labels = self._best_run(rows, checked_n_clusters(k, rows.n_rows), n_runs, plan, progress)
            self.cluster_centers_, self.labels_ = like_input(best.centers, X), like_input(labels, X)
            self.cost_history_, self.cost_, self.n_iter_ = np.array(best.costs), best.costs[-1], len(best.costs) - 1
        if best.clusters.n_empty:
            warn_of_fewer_clusters(k - best.clusters.n_empty, k, unfinished=not best.settled)
        elif plan.textbook and not best.settled and (np.diff(best.costs[-3:]) >= 0).any():
            warn_of_convergence("The centres keep swinging and the cost no longer falls: lower learning_rate.")
        elif plan.textbook and not best.settled and self.n_iter_ > _FEW_STEPS:
            warn_of_convergence("The centres were still moving at max_iter: raise it, or learning_rate.")
        return self

    def predict(self, X: Any) -> Array:
        """Assign each row to the centre that is nearest under the model's distance.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        with self._predicting(X, self._workload()) as rows:
            label = partial(_labels, self.distance_, self._transformed_centers(rows))
            return like_input(rows.output(label, None), X)

    def transform(self, X: Any) -> Array:
        """Measure the model's distance from each row to each centre.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        distances : array of shape (N, K)
            The distances. With the default, "sqeuclidean", they are squared, unlike those of `KMeans`.
        """
        with self._predicting(X, self._workload(to_all=True)) as rows:
            distance, centers = self.distance_, self._transformed_centers(rows)

            def measure(block: Block) -> Array:
                return center_distances(block, measuring.checked_transform(block, distance), centers, distance)

            return like_input(rows.output(measure, centers.shape[0]), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score how well the centres fit X. Higher is better.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        float
            The negative cost: minus the weighted sum of the distances from the rows to their nearest centres.
        """
        with self._predicting(X, self._workload(), sample_weight) as rows:
            closest = partial(_closest, self.distance_, self._transformed_centers(rows))
            return -rows.reduce(lambda block: total_cost(block, closest(block)[1]), add)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check_distance(check, "distance_", self.n_features_in_)

    def held_out_distance(self) -> Distance:
        return distances.get(self.distance)

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Distance, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        return steps_of_centers(self._growing_centers(train, ks, distance, rng), held_out, distance)

    def _growing_centers(
        self, train: Rows, ks: list[int], distance: Distance, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Each fit starts from the centres of the one before, with more added by k-means++."""
        model = self.with_k(1).set_params(
            distance=distance, tol=max(self.tol, 1e-3), random_state=int(rng.integers(2**32))
        )
        transformed = measuring.transformed_rows(train, distance)
        tracker = transformed.tracker(distance)
        start = transformed.take(np.zeros(1, np.intp))
        for k in ks:
            if k > 1:
                start = more_centers(
                    transformed, tracker, distance.transformed(model.cluster_centers_), k, rng, Progress()
                )
            yield trial_fit(model.set_params(n_clusters=k, init=distance.restored(start)), train).cluster_centers_

    def _fitted_distance(self) -> Distance:
        return self.distance_

    def _plan(self) -> Plan:
        if self.optimizer not in ("auto", "gd"):
            raise ValueError(f"optimizer must be 'auto' or 'gd'; got {self.optimizer!r}.")
        is_auto = isinstance(self.learning_rate, str) and self.learning_rate == "auto"
        rate = None if is_auto else real_number(self.learning_rate, "learning_rate", True, "'auto' or ")
        size = None if self.batch_size is None else positive_count(self.batch_size, "batch_size", "None or ")
        return Plan(distances.get(self.distance), self.optimizer == "gd", rate, size, self._stopping())

    def _best_run(self, rows: Rows, k: int, n_runs: int, plan: Plan, progress: Progress) -> tuple[Descent, Array]:
        """The best of `n_runs` descents, and its labels."""
        rng, distance = as_generator(self.random_state), plan.distance
        transformed = measuring.transformed_rows(rows, distance).persist()
        tracker = transformed.tracker(distance)

        def one_run() -> Descent:
            if isinstance(self.init, str):
                start = distance.restored(RANDOM_STARTS[self.init](transformed, tracker, k, rng, progress))
            else:
                start = self._given_start(rows, transformed, k, distance)
            return descend(transformed, tracker, start, plan, rng, progress)

        best = restart(one_run, n_runs, tracker, progress)
        clusters, centers = best.clusters(), best.run.centers
        if isinstance(self.init, str):
            clusters, order = number_by_weight(clusters, transformed, tracker)
            centers = rows.place.xp.take(centers, rows.place.put(order), axis=0)
        return best.run._replace(clusters=clusters, centers=centers), transformed.joined(tracker.labels())

    def _given_start(self, rows: Rows, transformed: Rows, k: int, distance: Distance) -> Array:
        if not distance.has_mean and as_floats(self.init, "init").ndim == 1:
            return distance.restored(given_start(transformed, self.init, k, transformed.dtype))
        start = given_start(rows, self.init, k, transformed.dtype)
        distance.require_defined(start, "init")
        return start

    def _transformed_centers(self, rows: Rows) -> Array:
        with rows.engine.steady_algebra() if isinstance(self.distance_.transform, Whitening) else nullcontext():
            return self.distance_.transformed(rows.place.put(self.cluster_centers_))


def _labels(distance: Distance, centers: Array, block: Block) -> Array:
    if distance.measures_gaps and isinstance(distance.formula, Squares):  # This needs no pass to check the rows.
        return nearest_centers(centers, block)
    return _closest(distance, centers, block)[0]


def _closest(distance: Distance, centers: Array, block: Block) -> tuple[Array, Array]:
    return block.engine.closest(distance, measuring.checked_transform(block, distance), block.place.put(centers))
