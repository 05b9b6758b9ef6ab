"""The `DBSCAN` estimator."""

from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, like_input
from xpcluster.backend.checks import positive_count, real_number
from xpcluster.density.base import NOISE, Labelling, NeighborClusterer, numbered, with_parameters
from xpcluster.density.points import Points
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import NeighborQueries
from xpcluster.estimator import Fields, StateCheck, saveable
from xpcluster.hierarchy.spanning import components_within
from xpcluster.runtime.progress import Progress

_BYTES_PER_ROW = 200
_WEIGHT_ROUNDING = 1e-12  # Relative. Ten weights of 0.1 reach 1 in whatever order they are added.


@saveable
class DBSCAN(NeighborClusterer):
    """Clusters of rows that are densely connected, in memory that is linear in the rows whatever `eps` is.

    A core row has at least `min_samples` rows within `eps`. Core rows within `eps` of each other share a cluster.
    Any other row, and any new row in `predict`, joins its nearest core row within `eps`, or else is noise.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, which includes its boundary.
    min_samples : int, default=5
        The least total weight in a core row's neighbourhood. The row itself counts.
    metric : str or Distance, default="euclidean"
        Any symmetric distance, or "precomputed".
    metric_params, p
        The power of ``metric="minkowski"``, as ``{"p": 3}`` or as a number.
    algorithm, leaf_size, n_jobs
        Accepted so that code for scikit-learn runs. They have no effect.
    backend, progress
        As for `KMeans`.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        Numbered by falling total weight, then by first row. Noise is −1.
    n_clusters_ : int
    core_sample_indices_ : array of shape (n_core,)
    components_ : array of shape (n_core, d)
        The core rows.
    device_, engine_ : str
        Where the fit ran.

    Examples
    --------
    >>> DBSCAN(eps=1, min_samples=3).fit_predict([[0], [1], [2], [10], [11], [12], [50]])
    array([ 0,  0,  0,  1,  1,  1, -1], dtype=int32)
    """

    saved_fields = Fields("core_sample_indices_", fitted_eps="_eps")

    def __init__(
        self,
        eps: float = 0.5,
        min_samples: int = 5,
        *,
        metric: str | Distance = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (N, d), or (N, N) if precomputed.

        A row of weight w counts as w copies of it. So one of weight 0 is never a core row, and connects nothing.
        """
        eps = real_number(self.eps, "eps", positive=True)
        min_samples = positive_count(self.min_samples, "min_samples")
        metric = with_parameters(self.metric, self.metric_params, self.p)
        with (
            Progress(self.progress) as progress,
            self._measuring(X, metric, lambda _: _BYTES_PER_ROW, sample_weight) as (rows, distance),
        ):
            points = Points(rows, distance)
            is_core = _core_points(points, eps, min_samples, progress)
            clusters = _clusters(points, is_core, eps, progress)
            core_rows = np.flatnonzero(is_core[points.of_rows] & (rows.host_weights() > 0))
            self._keep(rows, distance, core_rows, numbered(clusters, points.weights)[points.of_rows], X)
            self.core_sample_indices_ = like_input(core_rows, X)
            self._eps = eps
        return self

    @property
    def components_(self) -> Array:
        if self._distance is None:
            raise AttributeError("A model fitted on precomputed distances has no components_.")
        if self._points is None:
            return Place.of(self.core_sample_indices_).put(np.empty((0, self.n_features_in_)))
        return self._points

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.require("_eps", check.of_type("_eps", float) > 0)

    def _labelling(self) -> Labelling:
        eps, labels = self._eps, self._point_labels

        def label(index: NeighborQueries, queries: Array) -> HostArray:
            nearest, _ = index.nearest_marked(queries, np.ones(len(labels), bool), eps)
            return np.where(nearest < 0, NOISE, labels[nearest])

        return label


def _core_points(points: Points, eps: float, min_samples: int, progress: Progress) -> HostArray:
    is_core = np.zeros(points.count, bool)
    weights = None if (points.weights == 1).all() else points.weights
    for some in progress.batches("core rows", np.flatnonzero(points.weights), points.count):
        totals = points.index.weight_within(some, eps, weights, enough=min_samples)
        is_core[some] = totals >= min_samples * (1 - _WEIGHT_ROUNDING)
    return is_core


def _clusters(points: Points, is_core: HostArray, eps: float, progress: Progress) -> HostArray:
    """The cluster of each point, or −1."""
    if not is_core.any():
        return np.full(points.count, NOISE)
    clusters = components_within(points.index, is_core, eps, progress)
    for some in progress.batches("border rows", np.flatnonzero(~is_core), points.count):
        nearest, _ = points.index.nearest_marked(some, is_core, eps)
        clusters[some] = np.where(nearest < 0, NOISE, clusters[nearest])
    return clusters
