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
    """Find clusters of any shape as regions in which the rows lie densely, and leave the rest as noise.

    Use it when you know the distance at which two rows count as alike. A core row has at least `min_samples` rows
    within `eps`. Core rows within `eps` of each other share a cluster. Any other row, and any new row in `predict`,
    joins its nearest core row within `eps`, or else is noise. Scale the columns first if their units differ.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood, which includes its boundary. Too small a radius makes all rows noise, and too
        large a one joins all clusters. A good start is the distance within which most rows have `min_samples`
        neighbours.
    min_samples : int, default=5
        The least total weight in a core row's neighbourhood. The row itself counts. Raise it for noisy or large tables.
    metric : str or Distance, default="euclidean"
        Any symmetric distance of `xpcluster.distances`, or "precomputed" if X is a square matrix of distances.
    metric_params : dict, optional
        The power for `metric="minkowski"`, as in `{"p": 3}`.
    algorithm : str, default="auto"
        It has no effect, and is accepted so that code for scikit-learn runs.
    leaf_size : int, default=30
        It has no effect, and is accepted so that code for scikit-learn runs.
    p : float, optional
        Another way to give that power.
    n_jobs : int, optional
        It has no effect, and is accepted so that code for scikit-learn runs.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        The cluster of each row, or −1 for noise. Clusters are numbered by falling total weight, then by first row.
    n_clusters_ : int
        The number of clusters that were found.
    core_sample_indices_ : array of shape (n_core,)
        The numbers of the core rows.
    components_ : array of shape (n_core, d)
        A copy of the core rows.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    HDBSCAN : Needs no radius, and allows clusters of differing density.
    NearestNeighbors : Gives the distances by which to choose `eps`.

    Notes
    -----
    The rows must fit in memory, with about 28 bytes for each value and 200 for each row, whatever `eps` is. A fit that
    would not fit is refused at once with a `MemoryError` that gives the bytes. In that case, fit a sample and label the
    other rows with `predict`. With many columns the time grows with N², and `PCA` beforehand helps.

    References
    ----------
    - Ester, Kriegel, Sander and Xu (1996). A density-based algorithm for discovering clusters in large spatial
      databases with noise. Proceedings of KDD.
    - Schubert, Sander, Ester, Kriegel and Xu (2017). DBSCAN revisited, revisited: why and how you should (still) use
      DBSCAN. ACM Transactions on Database Systems, 42(3).

    Examples
    --------
    >>> import xpcluster as xc
    >>> model = xc.DBSCAN(eps=1, min_samples=3).fit([[0], [1], [2], [10], [11], [12], [50]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    >>> model.predict([[11.5], [6]]).tolist()
    [1, -1]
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
        """Cluster the rows, and keep a copy of the core rows.

        Parameters
        ----------
        X : array of shape (N, d), or (N, N) if precomputed
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.
        sample_weight : array of shape (N,), optional
            A row of weight w counts as w copies of it. So one of weight 0 is never a core row, and connects nothing.

        Returns
        -------
        self : DBSCAN
            The fitted estimator.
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
