"""The `MiniBatchKMeans` estimator."""

from operator import add
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, cdiv, copy_of, like_input, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, require_flag
from xpcluster.estimator import warn_of_fewer_clusters
from xpcluster.kmeans.applying import total_cost
from xpcluster.kmeans.base import EuclideanCenters
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.mini_batch.steps import Plan, RunningMeans, take_steps
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.plus_plus import draw_by_weight, evenly_spread
from xpcluster.kmeans.starts import given_start
from xpcluster.progress import Progress
from xpcluster.rows import Rows

_BRIEFLY = Stopping(max_iter=20, tol=1e-2)
_START_ROWS_PER_CLUSTER = 16
_REFINED_FROM = 10  # times the rows of the start; for fewer, the search would take most of the time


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
        with Progress(self.progress) as progress, self._fitting(X, k, sample_weight) as rows:
            checked_n_clusters(k, rows.n_rows)
            rows = rows.kept()
            means = RunningMeans.of(self._start(rows, k, plan, rng, progress))
            self.n_steps_, n_empty = take_steps(rows, means, plan, rng, progress), 0
            self.n_iter_ = cdiv(self.n_steps_ * min(plan.batch_size, rows.n_rows), rows.n_rows)
            if self.compute_labels:
                n_empty = self._label(rows, means, X, progress)
            elif isinstance(self.init, str):
                means.reorder(np.argsort(-to_host(means.weights), kind="stable"))
            self._keep(means, rows, X)
        if n_empty:
            warn_of_fewer_clusters(k - n_empty, k, unfinished=self.inertia_ > 0)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all of X. Unless centres are given, the first call needs at least K rows."""
        k, plan = positive_count(self.n_clusters, "n_clusters"), self._plan()
        with self._continuing(X, k, sample_weight) as rows:
            if self._is_fitted():
                if k != self.cluster_centers_.shape[0]:
                    raise ValueError(f"n_clusters has changed from {self.cluster_centers_.shape[0]} to {k}; use fit.")
                means = RunningMeans(*map(rows.place.put, (self._means, self._weights)))
            else:
                checked_n_clusters(k if isinstance(self.init, str) else 1, rows.n_rows)
                means = RunningMeans.of(self._start(rows, k, plan, as_generator(self.random_state), Progress()))
                self.n_steps_ = self.n_iter_ = 0
            means.absorb(rows)
            self.n_steps_ += 1
            self._keep(means, rows, X)
            if self.compute_labels:
                centers = means.centers(rows.dtype)
                found = rows.column(
                    lambda block: block.engine.tracker(block.values, None).nearest(block.place.put(centers))
                )
                self.labels_ = like_input(rows.joined(rows.column(lambda _, part: part[0], found)), X)
                self.inertia_ = rows.reduce(lambda block, part: total_cost(block, part[1]), add, found)
        return self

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

    def _label(self, rows: Rows, means: RunningMeans, X: Any, progress: Progress) -> int:
        """Returns how many clusters are empty."""
        tracker = rows.tracker()
        clusters, _ = lloyd(rows, tracker, means.centers(rows.dtype), Stopping(1, 0), progress)
        if clusters.n_empty:  # the draws may have missed the only rows that can fill them
            clusters, _ = lloyd(rows, tracker, copy_of(clusters.centers), _BRIEFLY, progress)
        if isinstance(self.init, str):
            clusters, _ = number_by_weight(clusters, rows, tracker)
        means.restart(clusters)
        self.labels_, self.inertia_ = like_input(rows.joined(tracker.labels()), X), clusters.cost
        return clusters.n_empty

    def _keep(self, means: RunningMeans, rows: Rows, X: Any) -> None:
        self.cluster_centers_, self._n_features_out = like_input(means.centers(rows.dtype), X), means.means.shape[0]
        self._means, self._weights = to_host(means.means), to_host(means.weights)
        if not self.compute_labels:
            for stale in ("labels_", "inertia_"):
                self.__dict__.pop(stale, None)
