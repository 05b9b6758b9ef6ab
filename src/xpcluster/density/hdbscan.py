"""The `HDBSCAN` estimator."""

import math
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, like_input
from xpcluster.backend.checks import positive_count, real_number, require_finite, require_flag
from xpcluster.density.base import NOISE, Labelling, NeighborClusterer, numbered, with_parameters
from xpcluster.density.centers import centroids, medoid_rows
from xpcluster.density.condensed import condense, density_shares
from xpcluster.density.points import Points, core_distances
from xpcluster.density.selection import Selection, select
from xpcluster.density.ties import canonical_tree
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.engine.protocols.neighbors import NeighborQueries
from xpcluster.estimator import FLOAT64, Fields, StateCheck, saveable
from xpcluster.hierarchy.cutting import leading
from xpcluster.hierarchy.linkage_matrix import clusters_after, first_invalid_row
from xpcluster.hierarchy.merges import Merges
from xpcluster.hierarchy.spanning import spanning_tree
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress

_BYTES_PER_ROW = 350


@saveable
class HDBSCAN(NeighborClusterer):
    """Find clusters of any shape and of differing density, and leave the rest as noise.

    Use it when you know neither the number of clusters nor a radius, but can say how small a cluster may be. Scale the
    columns first if their units differ.

    A row's core distance is the radius that holds `min_samples` rows. The tree is single linkage under the mutual
    reachability distance, max(d(a, b), core(a), core(b)). Its splits into parts of at least `min_cluster_size` rows
    give the candidate clusters. Edges of equal length are cut together, so the order of the rows does not matter.

    `predict` gives a new row the label of its nearest fitted row, unless their mutual reachability is so great that the
    row would lie outside that cluster. Then it is noise.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows that count as a cluster, at least 2. Raise it if there are many small clusters. The square root
        of N is a good start.
    min_samples : int, optional
        The number of rows within a core distance. The row itself counts. A higher value calls more rows noise, and
        takes longer. The default is `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that split apart below this distance stay together. Set it above the step of a coarse sensor.
    max_cluster_size : int, optional
        The largest cluster that "eom" may select.
    metric : str or Distance, default="euclidean"
        Any symmetric distance of `xpcluster.distances`, or "precomputed" if X is a square matrix of distances.
    metric_params : dict, optional
        The power for `metric="minkowski"`, as in `{"p": 3}`.
    alpha : float, default=1.0
        In the mutual reachability distance, d(a, b) is divided by this, and the core distances are not. It seldom needs
        changing.
    algorithm : str, default="auto"
        It has no effect, and is accepted so that code for scikit-learn runs.
    leaf_size : int, default=40
        It has no effect, and is accepted so that code for scikit-learn runs.
    n_jobs : int, optional
        It has no effect, and is accepted so that code for scikit-learn runs.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        "eom" selects the most stable candidates, by their excess of mass. "leaf" selects the smallest ones, which gives
        more and finer clusters.
    allow_single_cluster : bool, default=False
        Whether the answer may be one cluster. Otherwise rows that never split are all noise.
    store_centers : {"centroid", "medoid", "both"}, optional
        Which centres to compute. Medoids take time in proportion to the square of a cluster's size.
    copy : bool, default=True
        It has no effect, because X is never changed.
    backend : str, default="auto"
        Where the work runs: "auto", "numpy", "cupy" or "cupy:N". Append "+portable" to use no compiled kernels.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        The cluster of each row, or −1 for noise. Clusters are numbered by falling size, then by first row.
    n_clusters_ : int
        The number of clusters that were found.
    probabilities_ : array of shape (N,)
        The strength of each row's membership, from 0 for noise to 1 in a cluster's densest part.
    outlier_scores_ : array of shape (N,)
        Each row's GLOSH score, from 0 at a peak of density to nearly 1 far from any.
    core_distances_ : array of shape (N,)
        Each row's core distance. Their spread suggests an `eps` for `DBSCAN`.
    linkage_matrix_ : NumPy array of shape (N − 1, 4)
        The whole tree, for `cut` and for SciPy.
    centroids_, medoids_ : arrays of shape (`n_clusters_`, d)
        They are present if `store_centers` asks for them. Rows are weighted by `probabilities_`.
    n_features_in_ : int
        The number of columns that were fitted.
    device_, engine_ : str
        The device and the engine that ran the fit.

    See Also
    --------
    DBSCAN : Clusters at one given radius.
    SpectralClustering : For clusters that touch, where every row should have one.

    Notes
    -----
    The rows must fit in memory, with about 28 bytes for each value and 350 for each row. A fit that would not fit is
    refused at once with a `MemoryError` that gives the bytes. In that case, fit a sample and label the other rows with
    `predict`. With many columns the time grows with N², and `PCA` beforehand helps.

    References
    ----------
    - Campello, Moulavi and Sander (2013). Density-based clustering based on hierarchical density estimates. Proceedings
      of PAKDD.
    - Campello, Moulavi, Zimek and Sander (2015). Hierarchical density estimates for data clustering, visualization, and
      outlier detection. ACM Transactions on Knowledge Discovery from Data, 10(1).
    - McInnes and Healy (2017). Accelerated hierarchical density based clustering. IEEE International Conference on Data
      Mining Workshops.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [0.1], [0.3], [0.4], [20.0], [21.0], [23.0], [90.0]]
    >>> model = xc.HDBSCAN(min_cluster_size=3).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    >>> model.predict([[22.0], [-60.0]]).tolist()
    [1, -1]
    """

    saved_fields = Fields(
        "probabilities_",
        "outlier_scores_",
        "core_distances_",
        "linkage_matrix_",
        "centroids_",
        "medoids_",
        point_counts="_point_counts",
        point_limits="_point_limits",
        fitted_min_samples="_min_samples",
        fitted_alpha="_alpha",
        optional=("centroids_", "medoids_"),
    )

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str | Distance = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows, and keep a copy of the distinct ones.

        Parameters
        ----------
        X : array of shape (N, d), or (N, N) if precomputed
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.

        Returns
        -------
        self : HDBSCAN
            The fitted estimator.
        """
        min_cluster_size, min_samples = self._checked_sizes()
        selection = self._checked_selection()
        alpha = real_number(self.alpha, "alpha", positive=True)
        self._check_store_centers()
        metric = with_parameters(self.metric, self.metric_params)
        with (
            Progress(self.progress) as progress,
            self._measuring(X, metric, lambda _: _BYTES_PER_ROW) as (rows, distance),
        ):
            if rows.n_rows < max(min_samples, 2):
                raise ValueError(
                    f"HDBSCAN needs at least 2 rows, and at least min_samples={min_samples}; "
                    f"X has n_samples={rows.n_rows}."
                )
            points = Points(rows, distance)
            cores, _, _ = core_distances(points.index, np.arange(points.count), points.weights, min_samples, progress)
            self.linkage_matrix_ = _reachability_tree(points, cores, alpha, progress)
            condensed = condense(self.linkage_matrix_, min_cluster_size)
            clusters, limits = select(condensed, selection)
            labels = numbered(clusters)
            strengths = density_shares(condensed.exits, condensed.deaths()[clusters]) * (labels != NOISE)
            self._keep(rows, distance, points.first_rows, labels, X)
            self.probabilities_ = like_input(strengths, X)
            self.outlier_scores_ = like_input(condensed.outlier_scores(), X)
            self.core_distances_ = like_input(cores[points.of_rows], X)
            self._point_counts = points.weights
            self._point_limits = limits[clusters[points.first_rows]]
            self._min_samples = min_samples
            self._alpha = alpha
            self._store_centers(rows, points, distance, labels, strengths, progress, X)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:  # type: ignore[override]
        """Cluster the rows, and give their labels.

        Parameters
        ----------
        X : array of shape (N, d), or (N, N) if precomputed
            The rows, as an array on any device or as a data frame. They must fit in memory.
        y : None
            Ignored. It is accepted so that the estimator can be a step of a pipeline.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row, or −1 for noise.
        """
        return self.fit(X).labels_

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Read DBSCAN's clusters from the fitted tree, without their border rows.

        It measures no distance again, so many radii can be tried quickly.

        Parameters
        ----------
        cut_distance : float
            The height at which to cut the tree. It stands for an `eps` just below this.
        min_cluster_size : int, default=5
            Smaller clusters become noise.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each fitted row, or −1 for noise.
        """
        self._require_fitted()
        tree = self.linkage_matrix_
        clusters = clusters_after(tree, leading(tree[:, 2] < real_number(cut_distance, "cut_distance")))
        is_large = np.bincount(clusters) >= positive_count(min_cluster_size, "min_cluster_size")
        return Place.of(self.probabilities_).put(numbered(np.where(is_large[clusters], clusters, NOISE)))

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.require("linkage_matrix_", first_invalid_row(check.array("linkage_matrix_", FLOAT64, None, 4)) < 0)
        check.count("_min_samples")
        check.require("_alpha", check.of_type("_alpha", float) > 0)
        counts = check.array("_point_counts", FLOAT64, len(self._point_labels))
        check.require("_point_counts", counts.min() >= 1 and counts.sum() == len(self.linkage_matrix_) + 1)
        check.array("_point_limits", FLOAT64, len(counts))

    def _labelling(self) -> Labelling:
        labels, counts, limits = self._point_labels, self._point_counts, self._point_limits
        n_others, alpha = self._min_samples - 1, self._alpha

        def label(index: NeighborQueries, queries: Array) -> HostArray:
            # A member's own core distance is within its cluster's limit, so only the new row's is compared.
            cores, nearest, gaps = core_distances(index, queries, counts, n_others, Progress())
            heights = np.maximum(gaps / alpha, cores if n_others else 0)
            return np.where(heights <= limits[nearest], labels[nearest], NOISE)

        return label

    def _checked_sizes(self) -> tuple[int, int]:
        if (size := positive_count(self.min_cluster_size, "min_cluster_size")) < 2:
            raise ValueError(f"min_cluster_size must be at least 2; got {size}.")
        return size, size if self.min_samples is None else positive_count(self.min_samples, "min_samples", "None or ")

    def _checked_selection(self) -> Selection:
        method, most = self.cluster_selection_method, self.max_cluster_size
        if method not in ("eom", "leaf"):
            raise ValueError(f"cluster_selection_method must be 'eom' or 'leaf'; got {method!r}.")
        require_flag(self.allow_single_cluster, "allow_single_cluster")
        return Selection(
            method,
            real_number(self.cluster_selection_epsilon, "cluster_selection_epsilon"),
            math.inf if most is None else positive_count(most, "max_cluster_size", "None or "),
            bool(self.allow_single_cluster),
        )

    def _check_store_centers(self) -> None:
        if self.store_centers not in (None, "centroid", "medoid", "both"):
            raise ValueError(f"store_centers must be None, 'centroid', 'medoid' or 'both'; got {self.store_centers!r}.")
        if self.store_centers and is_precomputed(self.metric):
            raise ValueError("store_centers needs rows, and a precomputed matrix gives none.")

    def _store_centers(
        self,
        rows: Rows,
        points: Points,
        distance: Distance,
        labels: HostArray,
        strengths: HostArray,
        progress: Progress,
        X: Any,
    ) -> None:
        for name in ("centroids_", "medoids_"):  # An earlier fit may have left them.
            self.__dict__.pop(name, None)
        no_centers = np.empty((0, rows.n_columns))
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = like_input(centroids(rows, labels, strengths) if self.n_clusters_ else no_centers, X)
        if self.store_centers in ("medoid", "both"):
            medoids = medoid_rows(points.transformed_rows, distance, labels, strengths, progress)
            self.medoids_ = like_input(rows.take(medoids) if self.n_clusters_ else no_centers, X)


def _reachability_tree(points: Points, cores: HostArray, alpha: float, progress: Progress) -> HostArray:
    """The linkage matrix of all rows. A repeated row joins its first copy at their core distance."""
    require_finite(cores.max())
    # max(d / alpha, core) is max(d, alpha · core) / alpha, so the search can use the plain distance.
    first, second, heights = spanning_tree(points.index, points.count, progress, cores * alpha)
    between = Merges(points.first_rows[first], points.first_rows[second], heights / alpha)
    originals = points.first_rows[points.of_rows]
    repeats = np.flatnonzero(originals != np.arange(len(originals)))
    return canonical_tree(Merges.join([between, Merges(originals[repeats], repeats, cores[points.of_rows[repeats]])]))
