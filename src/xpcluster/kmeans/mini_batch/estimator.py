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
    """K-means that learns from small batches of rows.

    Each step assigns one batch to the nearest centres, and moves each centre to the running mean of the rows that it
    has received. On many rows this takes less work than `KMeans`, and ends with a slightly higher inertia. With
    `partial_fit`, the model can also learn from data that keeps arriving.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, K.
    init : str or array, default="k-means++"
        How the first centres are chosen, with the same choices as in `KMeans`. A named method starts a short k-means
        fit of `init_size` sampled rows, and the batches go on from its centres.
    n_init : int or "auto", default="auto"
        The number of runs of that short fit. "auto" is 10 for "random" and "gaussian", and otherwise 1.
    batch_size : int, default=1024
        The number of rows in each batch of `fit`. Larger batches give steadier steps.
    init_size : int, optional
        The number of rows that are sampled for the start. The default is three batches, and at least 16 rows for each
        cluster.
    max_iter : int, default=100
        The limit on the work of `fit`, counted in passes over the data. A pass is about N / `batch_size` batches.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row have not lowered the smoothed cost. None turns this rule off.
    tol : float, default=0
        If it is above 0, also stop once the squared moves of the centres in one step add up to at most `tol` times the
        batch's mean cost.
    compute_labels : bool, default=True
        Whether to set `labels_` and `inertia_`. In `fit` this takes a pass over all rows, which also moves each centre
        to the mean of its rows.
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
        The centres. After `fit` they are in order of falling weight, unless `init` is an array. `partial_fit` never
        renumbers them, so a label keeps its meaning from one batch to the next.
    labels_ : int32 array of shape (N,)
        The nearest centre of each row that was given in the last call.
    inertia_ : float
        The weighted sum of the squared distances from those rows to their centres.
    n_steps_ : int
        The number of batches that were used.
    n_iter_ : int
        The number of passes over the data that the batches of `fit` amount to.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    KMeans : Uses all rows in every iteration, and also takes data that does not fit in memory.

    References
    ----------
    - Sculley, "Web-scale k-means clustering", International Conference on World Wide Web, 2010.

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.MiniBatchKMeans(n_clusters=2, random_state=0)
    >>> model = model.partial_fit([[0.0], [1.0], [2.0], [10.0]])
    >>> model = model.partial_fit([[5.0], [12.0]])
    >>> model.cluster_centers_.round(2).tolist()
    [[2.0], [11.0]]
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
        """Find the centres from random batches of X, until the cost stops falling.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows. They may also be a stream or a Dask array.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. Rows are drawn into the batches in proportion to their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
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
        """Cluster X, and return the cluster of each row, even if `compute_labels` is False.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row, as in `fit`.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centres with one more batch.

        The first batch also gives the start, so it should hold rows of every cluster. A centre does not leave its rows
        for a cluster that first appears later.

        Parameters
        ----------
        X : array of shape (N, d)
            The batch. All of it is used in one step. Unless `init` gives the centres, the first batch needs at least K
            rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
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
