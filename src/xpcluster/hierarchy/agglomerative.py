"""The `AgglomerativeClustering` estimator."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, real_number
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.estimator import (
    FLOATS,
    Clusterer,
    Fields,
    PathOverK,
    PathStep,
    StateCheck,
    check_distance,
    saveable,
    trial_fit,
    warn_of_fewer_clusters,
)
from xpcluster.hierarchy.cutting import labels_after, leading
from xpcluster.hierarchy.growing_error import merges_within
from xpcluster.hierarchy.linkage import build_tree, require_matrix_memory, tree_workload
from xpcluster.hierarchy.methods import DEFAULT_REG, Method, as_distance, checked_method, require_mean
from xpcluster.hierarchy.path import distance_to_means, steps_of_cuts
from xpcluster.hierarchy.prototypes import prototypes
from xpcluster.rows import Block, Rows, measuring
from xpcluster.rows.placement import announce_move_to_cpu
from xpcluster.runtime.progress import Progress


@saveable
class AgglomerativeClustering(PathOverK, Clusterer):
    """Hierarchical clustering that repeatedly merges the two closest clusters.

    Each row starts as a cluster of its own. The merges form a tree that holds a clustering for every K, so you can look
    at a dendrogram before you choose one. The fit builds the whole tree, and cuts it at the first limit that is
    reached: `n_clusters`, `distance_threshold` or `max_error`. If none is given, two clusters are left.

    The time can grow with the square of the number of rows. For large data, set `n_prototypes`.

    Parameters
    ----------
    n_clusters : int, optional
        Stop when this many clusters are left.
    linkage : str, default="ward"
        How the distance between two clusters is measured: "ward", "single", "complete", "average", "weighted",
        "centroid", "median" or "bhattacharyya". `xpcluster.linkage` defines them. Ward linkage finds compact clusters,
        much as k-means does.
    metric : str or Distance, default="euclidean"
        The distance between two rows: any symmetric one from `xpcluster.distances`, your own `Distance`, or
        "precomputed". Ward, median and Bhattacharyya linkage need Euclidean distances.
    distance_threshold : float, optional
        Stop before the first merge at or above this height.
    max_error : float, optional
        Stop before the first merge that would raise the clustering error above this value. That error is the mean
        distance from a row to its cluster's mean. Measuring it at every merge can take longer than building the tree.
    reg : float, default=1
        The regularisation of the covariances in Bhattacharyya linkage. See `xpcluster.linkage`.
    covariance : {"auto", "full", "diagonal"}, default="auto"
        The form of the covariances in Bhattacharyya linkage. "auto" is "full" for up to 16 columns.
    n_prototypes : int, optional
        If it is given, the rows are first reduced to this many k-means centres, called prototypes. The tree is built
        over those, weighted by their rows, and each row gets the label of its nearest prototype. The result is an
        approximation, but X may then be a stream or a Dask array.
    random_state : int, Generator, RandomState or None, default=None
        The seed for finding the prototypes. Nothing else is random.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        The cluster of each training row. Clusters are numbered by falling total weight, and then by their first rows.
        Equal rows are always in the same cluster.
    n_clusters_ : int
        The number of clusters that were left.
    linkage_matrix_ : NumPy array of shape (`n_leaves_` − 1, 4)
        The whole tree in SciPy's format. Pass it to `xpcluster.cut` to try another K without fitting again.
    children_ : NumPy array of shape (`n_leaves_` − 1, 2)
        The two clusters that each merge joined, as in scikit-learn.
    distances_ : NumPy array of shape (`n_leaves_` − 1,)
        The height of each merge.
    n_leaves_ : int
        The number of leaves of the tree, which are the rows or the prototypes.
    prototypes_, prototype_weights_, prototype_labels_ : array or None
        The prototypes, the total weight of each one's rows, and each one's cluster. They are None without
        `n_prototypes`.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    linkage : Builds the same tree, with SciPy's interface.
    DivisiveClustering : Builds a tree from the top down, in time that is linear in the rows.
    xpcluster.plot.dendrogram : Draws the tree.

    References
    ----------
    - Ward, "Hierarchical grouping to optimize an objective function", Journal of the American Statistical Association
      58, 1963.
    - Müllner, "Modern hierarchical, agglomerative clustering algorithms", arXiv:1109.2378, 2011.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [1.0], [3.0], [10.0], [14.0]]
    >>> model = xc.AgglomerativeClustering(n_clusters=2, linkage="single").fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1]
    >>> model.distances_.round(2).tolist()
    [1.0, 2.0, 4.0, 7.0]
    >>> xc.cut(model.linkage_matrix_, n_clusters=3).tolist()
    [0, 0, 0, 1, 2]
    """

    saved_fields = Fields(
        "n_clusters_",
        "linkage_matrix_",
        "children_",
        "distances_",
        "n_leaves_",
        "prototypes_",
        "prototype_weights_",
        "prototype_labels_",
        fitted_distance="_distance",
        leaves="_rows",
        leaf_labels="_row_labels",
    )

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
        n_prototypes: int | None = None,
        random_state: Any = None,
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
        self.n_prototypes = n_prototypes
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree and cut it.

        The model keeps a copy of the training rows, or of the prototypes, because `predict` needs them.

        Parameters
        ----------
        X : array of shape (N, d) or (N, N)
            The training rows, or the distances between them if `metric` is "precomputed".
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        method = checked_method(self.linkage, self.metric, self.reg, self.covariance)
        k = self._checked_stops()
        with Progress(self.progress) as progress:
            if self.n_prototypes is None:
                self._fit_rows(X, sample_weight, method, k, progress)
            else:
                self._fit_prototypes(X, sample_weight, method, k, progress)
        if k and self.n_clusters_ < k:
            warn_of_fewer_clusters(self.n_clusters_, k)
        return self

    def predict(self, X: Any) -> Array:
        """Give each row the label of its nearest training row, or of its nearest prototype.

        A model that was fitted on precomputed distances cannot predict.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        if self._distance is None:
            raise ValueError("A model fitted on precomputed distances has no rows to compare new ones with.")
        n_known = len(self._row_labels)
        workload = measuring.workload(self._distance, n_known)
        # The training rows go to the device too.
        with self._predicting(X, workload.with_extra(lambda n, d: 24 * n_known * d)) as rows:
            return like_input(rows.output(self._labelling(rows), None), X)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        k = check.count("n_clusters_")
        check.of_type("metric", str, Distance)
        if self._distance is not None:
            check_distance(check, "_distance", self.n_features_in_)
            leaves = check.array("_rows", FLOATS, None, self.n_features_in_)
            check.labels("_row_labels", len(leaves), k)

    def held_out_distance(self) -> Distance:
        return distance_to_means(self.metric)

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Distance, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        model = trial_fit(self.with_k(ks[-1]), train, rng)
        leaf_labels = model.labels_ if model.prototype_labels_ is None else model.prototype_labels_
        return steps_of_cuts(model, to_host(leaf_labels), train, held_out, ks, distance)

    def with_k(self, k: int) -> Self:
        return super().with_k(k).set_params(distance_threshold=None, max_error=None)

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

    def _fit_rows(self, X: Any, sample_weight: Any, method: Method, k: int | None, progress: Progress) -> None:
        workload = partial(tree_workload, method=method, metric=self.metric)
        with self._fitting(X, workload, sample_weight, in_memory=True) as rows:
            checked_n_clusters(k or 1, rows.n_rows)
            distance = measuring.fitted_distance(rows, as_distance(self.metric, rows.whole()))
            self.labels_ = like_input(self._build_and_cut(rows, distance, method, k, progress, X), X)
            self.prototypes_ = self.prototype_weights_ = self.prototype_labels_ = None

    def _fit_prototypes(self, X: Any, sample_weight: Any, method: Method, k: int | None, progress: Progress) -> None:
        count = positive_count(self.n_prototypes, "n_prototypes", "None or ")
        if is_precomputed(self.metric):
            raise ValueError("Prototypes are means of rows, and a precomputed matrix gives none.")
        if count < (k or 1):
            raise ValueError(f"n_prototypes={count} is fewer than n_clusters={k}.")
        with self._fitting(X, measuring.workload(as_distance(self.metric, None), 10 * count), sample_weight) as rows:
            count = min(count, rows.n_rows)
            checked_n_clusters(k or 1, rows.n_rows)
            require_matrix_memory(rows.place, count, method)
            distance = measuring.fitted_distance(rows, as_distance(self.metric, None))
            leaves = prototypes(rows, distance, count, as_generator(self.random_state), progress)
            labels = self._build_and_cut(leaves, distance, method, k, progress, X)
            # The rows are measured again, as in `predict`, so that ties agree with it and Dask's labels stay lazy.
            self.labels_ = like_input(rows.output(self._labelling(rows), None), X)
            self.prototypes_ = like_input(leaves.whole(), X)
            self.prototype_labels_ = like_input(labels, X)
            self.prototype_weights_ = like_input(leaves.host_weights(), X)

    def _build_and_cut(
        self, leaves: Rows, distance: Distance, method: Method, k: int | None, progress: Progress, X: Any
    ) -> HostArray:
        """Build the tree, store it with what `predict` needs, and return the labels of its leaves."""
        n = leaves.n_rows
        weights = leaves.host_weights()
        tree = build_tree(leaves, method, distance, progress)
        n_merges = self._merges_to_make(leaves, distance, tree, max(n - (k or 1), 0), progress)
        labels = labels_after(tree, n_merges, weights)
        self.linkage_matrix_ = tree
        self.n_leaves_ = n
        self.n_clusters_ = n - n_merges
        self.children_ = tree[:, :2].astype(np.intp)
        self.distances_ = tree[:, 2].copy()
        if is_precomputed(self.metric):
            self._distance: Distance | None = None
            self._rows = None
            self._row_labels = labels[:0]
        else:
            # The leaves are stored in the order of their labels, so that a tie in `predict` goes to the lowest label.
            counted = np.flatnonzero(weights)
            order = counted[np.argsort(labels[counted], kind="stable")]
            self._distance = distance
            self._rows = like_input(leaves.take(order), X)
            self._row_labels = labels[order]
        return labels

    def _labelling(self, rows: Rows) -> Callable[[Block], Array]:
        assert self._distance is not None
        distance, labels = self._distance, self._row_labels
        known = rows.engine.transformed(distance, rows.place.put(self._rows))

        def label(block: Block) -> Array:
            nearest, _ = block.engine.closest(
                distance, measuring.checked_transform(block, distance), block.place.put(known)
            )
            return block.place.xp.take(block.place.put(labels), nearest)

        return label

    def _merges_to_make(self, rows: Rows, distance: Distance, tree: HostArray, most: int, progress: Progress) -> int:
        """How many merges come before the first stop. Merges at height 0 are always made."""
        if self.distance_threshold is not None:
            most = min(most, leading(tree[:, 2] < self.distance_threshold))
        if self.max_error is not None:
            if rows.place.gpu_index is not None and distance.formula is not None:
                announce_move_to_cpu("The search for max_error")
                rows = rows.off_gpu()
            most = merges_within(rows, distance, tree[:most], self.max_error, progress)
        return max(most, leading(tree[:, 2] == 0))
