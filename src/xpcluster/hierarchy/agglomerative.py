"""The `AgglomerativeClustering` estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from xpcluster.backend.arrays import Array, HostArray, like_input
from xpcluster.backend.checks import as_matrix, checked_n_clusters, positive_count, real_number
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.estimator import Estimator, warn_of_fewer_clusters
from xpcluster.hierarchy.cutting import labels_after, leading
from xpcluster.hierarchy.growing_error import merges_within
from xpcluster.hierarchy.linkage import build_tree, planned_work
from xpcluster.hierarchy.methods import DEFAULT_REG, as_distance, checked_method, require_mean
from xpcluster.progress import Progress
from xpcluster.rows import Block, Rows, measuring


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Merge the closest clusters until a stop is reached. With no stop given, two clusters are left.

    Parameters
    ----------
    n_clusters : int, optional
    linkage, metric, reg, covariance
        As `method`, `metric`, `reg` and `covariance` of `xpcluster.linkage`.
    distance_threshold : float, optional
        Stop before the first merge at or above this height.
    max_error : float, optional
        Stop before the first merge that would lift the clustering error above this.
    backend, progress
        As for `KMeans`.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        Numbered by falling total weight, then by first row. Equal rows are never parted.
    n_clusters_ : int
    linkage_matrix_ : NumPy array of shape (N − 1, 4)
        The whole tree, for `xpcluster.cut` and for SciPy.
    children_, distances_, n_leaves_
        The same tree under scikit-learn's names.
    device_, engine_ : str
        Where the fit ran.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        linkage: str = "ward",
        metric: str | Distance = "euclidean",
        distance_threshold: float | None = None,
        max_error: float | None = None,
        *,
        reg: float = DEFAULT_REG,
        covariance: str = "auto",
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.metric = metric
        self.distance_threshold = distance_threshold
        self.max_error = max_error
        self.reg = reg
        self.covariance = covariance
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, of shape (N, d), or (N, N) if precomputed. The model keeps a copy of the rows."""
        method, k = checked_method(self.linkage, self.metric, self.reg, self.covariance), self._checked_stops()
        work = planned_work(as_matrix(X), method, self.metric, self.backend)
        with Progress(self.progress) as progress, self._fitting(X, work, sample_weight) as rows:
            n, weights = rows.n_rows, rows.host_weights()
            most_merges = n - checked_n_clusters(k or 1, n)
            distance = measuring.fitted_distance(rows, as_distance(self.metric, rows.whole()))
            tree = build_tree(rows, method, distance, progress)
            n_merges = self._merges_to_make(rows, distance, tree, most_merges, progress)
            labels = labels_after(tree, n_merges, weights)
            self.labels_, self.n_clusters_ = like_input(labels, X), n - n_merges
            self.linkage_matrix_, self.n_leaves_ = tree, n
            self.children_, self.distances_ = tree[:, :2].astype(np.intp), tree[:, 2].copy()
            self._distance, self._rows, self._row_labels = None, None, labels[:0]
            if not is_precomputed(self.metric):
                # In order of label, so that a tie goes to the lowest.
                counted = np.flatnonzero(weights)
                kept = counted[np.argsort(labels[counted], kind="stable")]
                self._distance, self._rows, self._row_labels = distance, like_input(rows.take(kept), X), labels[kept]
        if k and self.n_clusters_ < k:
            warn_of_fewer_clusters(self.n_clusters_, k)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """The label of each row's nearest training row."""
        self._require_fitted()
        if self._distance is None:
            raise ValueError("A model fitted on precomputed distances has no rows to compare new ones with.")
        with self._applying(X, 0 if self._distance.formula is None else len(self._row_labels)) as rows:
            distance, put = measuring.fitted_distance(rows, self._distance), rows.place.put
            known = measuring.images(Rows([put(self._rows)], rows.engine), distance).whole()

            def label(block: Block) -> Array:
                return rows.place.xp.take(put(self._row_labels), rows.engine.closest(distance, block.values, known)[0])

            return like_input(rows.gather(measuring.images(rows, distance).map(label)), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.metric)
        return tags

    def _checked_stops(self) -> int | None:
        """The number of clusters to stop at, if any."""
        if self.distance_threshold not in (None, np.inf):
            real_number(self.distance_threshold, "distance_threshold")
        if self.max_error is not None:
            real_number(self.max_error, "max_error")
            require_mean(as_distance(self.metric, None), "max_error")
        if self.n_clusters is not None:
            return positive_count(self.n_clusters, "n_clusters")
        return 2 if self.distance_threshold is None and self.max_error is None else None

    def _merges_to_make(self, rows: Rows, distance: Distance, tree: HostArray, most: int, progress: Progress) -> int:
        if self.distance_threshold is not None:
            most = min(most, leading(tree[:, 2] < self.distance_threshold))
        if self.max_error is not None:
            most = merges_within(rows, distance, tree[:most], self.max_error, progress)
        return max(most, leading(tree[:, 2] == 0))
