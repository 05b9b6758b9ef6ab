"""The `MiniBatchKMeans` estimator."""

from operator import add
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, cdiv, like_input, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, require_flag
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.estimator import FLOAT64, Fields, StateCheck, saveable, warn_of_fewer_clusters
from xpcluster.kmeans.applying import total_cost
from xpcluster.kmeans.base import EuclideanCenters
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.mini_batch.steps import Plan, RunningMeans, take_steps
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.plus_plus import draw_by_weight, evenly_spread
from xpcluster.kmeans.starts import given_start
from xpcluster.numbering import falling_weight_order
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

_BRIEFLY = Stopping(max_iter=20, tol=1e-2)
_START_ROWS_PER_CLUSTER = 16
# The start is refined only if X has this many times its rows. With fewer, refinement would take most of the time.
_REFINED_FROM = 4


def _one_pass(k: int) -> Workload:
    """The batches cost little beside labelling the rows: a multiply-add for each value and centre."""
    return Workload(operations=k)


@saveable
class MiniBatchKMeans(EuclideanCenters):
    """K-means from random batches of rows: each centre is the running mean of the rows that it has drawn.

    Parameters
    ----------
    n_clusters, init, n_init
        As for `KMeans`. A random start is a short k-means fit of `init_size` sampled rows.
    batch_size : int, default=1024
    init_size : int, optional
        By default three batches, and at least 16 rows a cluster.
    max_iter : int, default=100
        At most as many batches as so many passes have.
    max_no_improvement : int or None, default=10
        Stop after so many batches in a row that do not lower the smoothed cost.
    tol : float, default=0
        If above 0, also stop once a batch's summed squared moves are at most `tol` times its cost for each row.
    compute_labels : bool, default=True
        Whether to set `labels_` and `inertia_`. In `fit` that takes a pass over all rows, which also moves the
        centres to their means; bounds make it cheap to label the rows again.
    random_state, backend, progress
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : array of shape (K, d)
        After `fit` from a random start, in order of falling weight. `partial_fit` never renumbers them.
    labels_, inertia_
        Of the rows last given, for those centres.
    n_steps_, n_iter_ : int
        The batches taken, and the passes that they amount to.
    device_, engine_ : str
    """

    saved_fields = Fields(
        "inertia_", "n_steps_", running_means="_means", running_weights="_weights", optional=("inertia_",)
    )

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        batch_size: int = 1024,
        init_size: int | None = None,
        max_iter: int = 100,
        max_no_improvement: int | None = 10,
        tol: float = 0.0,
        compute_labels: bool = True,
        random_state: Any = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.batch_size = batch_size
        self.init_size = init_size
        self.max_iter = max_iter
        self.max_no_improvement = max_no_improvement
        self.tol = tol
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (N, d). Rows are drawn in proportion to their weights."""
        k, plan, rng = positive_count(self.n_clusters, "n_clusters"), self._plan(), as_generator(self.random_state)
        with Progress(self.progress) as progress, self._fitting(X, _one_pass(k), sample_weight) as rows:
            checked_n_clusters(k, rows.n_rows)
            rows = rows.persist()
            means, n_empty = RunningMeans.of(self._start(rows, k, plan, rng, progress), rows), 0
            self.n_steps_ = take_steps(rows, means, plan, rng, progress)
            self.n_iter_ = cdiv(self.n_steps_ * min(plan.batch_size, rows.n_rows), rows.n_rows)
            if self.compute_labels:
                clusters = self._label(rows, rows.place.put(means.centers), X, progress)
                means = RunningMeans(to_host(clusters.centers), to_host(clusters.weights), rows)
                n_empty = clusters.n_empty
            elif isinstance(self.init, str):
                order = falling_weight_order(means.weights, np.zeros_like)  # Without labels, ties keep their order.
                means = RunningMeans(means.means[order], means.weights[order], rows)
            self._keep(means, X)
        if n_empty:
            warn_of_fewer_clusters(k - n_empty, k, unfinished=self.inertia_ > 0)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all of X. Unless centres are given, the first call needs at least K rows."""
        k, plan = positive_count(self.n_clusters, "n_clusters"), self._plan()
        with self._fitting(X, _one_pass(k), sample_weight, partial=True) as rows:
            if self._is_fitted():
                if k != self.cluster_centers_.shape[0]:
                    raise ValueError(f"n_clusters has changed from {self.cluster_centers_.shape[0]} to {k}; use fit.")
                means = RunningMeans(self._means, self._weights, rows)
            else:
                checked_n_clusters(k if isinstance(self.init, str) else 1, rows.n_rows)
                means = RunningMeans.of(self._start(rows, k, plan, as_generator(self.random_state), Progress()), rows)
                self.n_steps_ = self.n_iter_ = 0
            means.absorb(rows)
            self.n_steps_ += 1
            self._keep(means, X)
            if self.compute_labels:
                centers = means.centers
                found = rows.column(
                    lambda block: block.engine.tracker(block.values, None).nearest(block.place.put(centers))
                )
                self.labels_ = like_input(rows.joined(rows.column(lambda _, part: part[0], found)), X)
                self.inertia_ = rows.reduce(lambda block, part: total_cost(block, part[1]), add, found)
        return self

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.array("_means", FLOAT64, *self.cluster_centers_.shape)
        check.array("_weights", FLOAT64, len(self._means))

    def _plan(self) -> Plan:
        require_flag(self.compute_labels, "compute_labels")
        self._n_runs(usual=1)
        patience = self.max_no_improvement
        patience = None if patience is None else positive_count(patience, "max_no_improvement", "None or ")
        return Plan(positive_count(self.batch_size, "batch_size"), patience, self._stopping())

    def _start(self, rows: Rows, k: int, plan: Plan, rng: np.random.Generator, progress: Progress) -> Array:
        if not isinstance(self.init, str):
            return given_start(rows, self.init, k, rows.dtype)
        usual = max(3 * plan.batch_size, _START_ROWS_PER_CLUSTER * k)
        size = usual if self.init_size is None else max(positive_count(self.init_size, "init_size", "None or "), k)
        if size < rows.n_rows:
            sample = Rows([rows.take(draw_by_weight(rows, evenly_spread(rng, size)))], rows.engine)
        else:
            sample = rows.in_memory()
        refine = rows.n_rows >= _REFINED_FROM * size
        return fit_kmeans(sample, k, self.init, self._n_runs(usual=1), refine, _BRIEFLY, rng, progress).centers

    def _label(self, rows: Rows, centers: Array, X: Any, progress: Progress) -> Clusters:
        tracker = rows.tracker()
        # One iteration, unless the draws have missed the only rows that can fill a cluster.
        clusters, _ = lloyd(rows, tracker, centers, _BRIEFLY._replace(tol=np.inf), progress)
        if isinstance(self.init, str):
            clusters, _ = number_by_weight(clusters, rows, tracker)
        self.labels_, self.inertia_ = like_input(rows.joined(tracker.labels()), X), clusters.cost
        return clusters

    def _keep(self, means: RunningMeans, X: Any) -> None:
        self.cluster_centers_ = like_input(means.centers, X)
        self._means, self._weights = means.means, means.weights
        if not self.compute_labels:
            for stale in ("labels_", "inertia_"):
                self.__dict__.pop(stale, None)
