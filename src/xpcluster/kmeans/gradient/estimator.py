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
    """K-means for any distance f: gradient descent on J = Σ min f(x, c) over the centres c.

    Parameters
    ----------
    n_clusters : int, default=8
    distance : str or Distance, default="sqeuclidean"
        One of `xpcluster.distances.NAMES`, such as "manhattan" or "huber:0.5", or your own.
    optimizer : {"auto", "gd"}, default="auto"
        "auto" needs no tuning, and its full-batch cost never rises. "gd" is the textbook step,
        c ← c − learning_rate · gradient / N.
    learning_rate : float or "auto", default="auto"
        Used by "gd" alone. "auto" is estimated from a sample: 1 for half the squared distance.
    batch_size : int, optional
        Take a step for each so many shuffled rows. An iteration is still one pass over all.
    init : str or array, default="k-means++"
        As for `KMeans`; k-means++ draws and judges by `distance`.
    n_init : int or "auto", default="auto"
        "auto" is 10 for "random" and "gaussian", otherwise 3. Given centres or a partition run once.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once J changes by at most this share of itself and the centres have come to rest.
    random_state, backend, progress
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : array of shape (K, d)
        Unless a start is given, in order of falling total weight, then of first row.
    labels_ : int32 array of shape (N,)
    cost_ : float
        J for those centres and labels.
    cost_history_ : NumPy array of shape (n_iter_ + 1,)
        J at the start and after each iteration.
    distance_ : Distance
        With what it learned from the rows.
    n_iter_ : int
    device_, engine_ : str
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
        """Cluster X, of shape (N, d). A row of weight w counts as w copies of it."""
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
        """The number of each row's nearest centre."""
        with self._predicting(X, self._workload()) as rows:
            label = partial(_labels, self.distance_, self._transformed_centers(rows))
            return like_input(rows.output(label, None), X)

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre, shape (N, K)."""
        with self._predicting(X, self._workload(to_all=True)) as rows:
            distance, centers = self.distance_, self._transformed_centers(rows)

            def measure(block: Block) -> Array:
                return center_distances(block, measuring.checked_transform(block, distance), centers, distance)

            return like_input(rows.output(measure, centers.shape[0]), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of X."""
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
