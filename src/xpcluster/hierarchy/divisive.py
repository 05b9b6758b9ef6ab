"""The `DivisiveClustering` estimator."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import as_generator, checked_n_clusters, positive_count, real_number
from xpcluster.distances import Distance
from xpcluster.estimator import (
    FLOATS,
    Clusterer,
    Fields,
    PathOverK,
    PathStep,
    Saveable,
    StateCheck,
    check_distance,
    is_array,
    saveable,
    trial_fit,
    warn_of_fewer_clusters,
)
from xpcluster.hierarchy.growing_error import ERROR_SLACK
from xpcluster.hierarchy.linkage_matrix import linkage_matrix
from xpcluster.hierarchy.methods import as_distance, require_mean
from xpcluster.hierarchy.path import distance_to_means, steps_of_cuts
from xpcluster.hierarchy.splitting import split
from xpcluster.kmeans.applying import nearest_centers
from xpcluster.numbering import falling_weight_numbers
from xpcluster.rows import Block, Rows, measuring
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress


@saveable
@dataclass
class Splits(Saveable):
    """Split i divides `clusters[i]`: the rows nearer to the second of `centers[i]` become cluster i + 1."""

    clusters: list[int]
    centers: list[HostArray]
    errors: list[float]  # The clustering error before each split, and then after the last.

    def validate_state(self, check: StateCheck) -> None:
        clusters = check.items("clusters", int)
        check.require("clusters", all(0 <= cluster <= step for step, cluster in enumerate(clusters)))
        check.require("centers", len(check.of_type("centers", list)) == len(clusters))


@saveable
class DivisiveClustering(PathOverK, Clusterer):
    """Hierarchical clustering that repeatedly splits the worst cluster in two.

    All rows start in one cluster, and each split is made by k-means with two centres. Time and memory are linear in the
    number of rows, so this gives a tree for data that is too large for `AgglomerativeClustering`. It takes the place of
    scikit-learn's `BisectingKMeans`.

    The splitting stops at `n_clusters` or at `max_error`, whichever is reached first. If neither is given, there are
    two clusters.

    Parameters
    ----------
    n_clusters : int, optional
        Stop when there are this many clusters.
    max_error : float, optional
        Stop once the clustering error is at most this value. That error is the mean distance from a row to its
        cluster's mean.
    split : {"total_error", "mean_error"}, default="total_error"
        Which cluster is split next: the one whose rows have the greatest sum of distances to their mean, or the one
        with the greatest mean distance. "mean_error" tends to split off outliers.
    metric : str or Distance, default="euclidean"
        The distance that measures the errors. Eight splits are tried on at most 1,024 sampled rows of a cluster, and
        the one that leaves the least error is then run on all its rows.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    labels_ : int32 array of shape (N,)
        The cluster of each training row. Clusters are numbered by falling total weight, and then by their first rows.
    cluster_centers_ : array of shape (K, d)
        The mean of each cluster.
    n_clusters_ : int
        The number of clusters, K.
    clustering_error_ : float
        The clustering error after the last split.
    linkage_matrix_ : NumPy array of shape (K − 1, 4)
        The tree in SciPy's format, with the K clusters as its leaves and the last split first. A height is the
        clustering error just before that split. For a coarser clustering of the rows, use
        `xpcluster.cut(model.linkage_matrix_, k)[model.labels_]`.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    AgglomerativeClustering : Builds a tree from the bottom up.
    xpcluster.metrics.clustering_error : The error that `max_error` limits.

    References
    ----------
    - Steinbach, Karypis and Kumar, "A comparison of document clustering techniques", KDD Workshop on Text Mining, 2000.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [1.0], [2.0], [10.0], [12.0], [30.0]]
    >>> model = xc.DivisiveClustering(max_error=1.0, random_state=0).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 2]
    >>> round(float(model.clustering_error_), 2)
    0.67
    """

    saved_fields = Fields(
        "n_clusters_",
        "cluster_centers_",
        "clustering_error_",
        "linkage_matrix_",
        fitted_distance="_distance",
        splits="_splits",
        cluster_numbers="_numbers",
    )

    def __init__(
        self,
        n_clusters: int | None = None,
        max_error: float | None = None,
        split: str = "total_error",
        metric: str | Distance = "euclidean",
        random_state: Any = None,
        *,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.max_error = max_error
        self.split = split
        self.metric = metric
        self.random_state = random_state
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split the rows until a limit is reached.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        k = self._checked_stops()
        distance = as_distance(self.metric, None)
        rng = as_generator(self.random_state)
        require_mean(distance, "Divisive clustering")
        work = measuring.workload(distance, 100 * (k or 64).bit_length(), bytes_per_value=8)
        with Progress(self.progress) as progress, self._fitting(X, work, sample_weight, in_memory=True) as rows:
            most = checked_n_clusters(k or rows.n_rows, rows.n_rows)
            distance = measuring.fitted_distance(rows, distance)
            labels, means, splits = self._divide(rows, distance, most, rng, progress)
            numbers = falling_weight_numbers(labels, len(means), rows.host_weights())
            self._distance = distance
            self._splits = splits
            self._numbers = numbers
            self.labels_ = like_input(numbers[labels], X)
            self.n_clusters_ = len(means)
            self.cluster_centers_ = like_input(rows.place.put(np.array(means)[np.argsort(numbers)], rows.dtype), X)
            self.clustering_error_ = splits.errors[-1]
            merges = numbers[splits.clusters], numbers[1:], np.array(splits.errors[:-1])
            self.linkage_matrix_ = linkage_matrix(*(part[::-1] for part in merges))
        if k and self.n_clusters_ < k and self.max_error is None:
            warn_of_fewer_clusters(self.n_clusters_, k)
        return self

    def predict(self, X: Any) -> Array:
        """Send each row down the tree, to the nearer of the two centres at each split.

        The cluster that a row reaches is not always the one with the nearest mean.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row.
        """
        with self._predicting(X, measuring.workload(self._distance, 16)) as rows:
            return like_input(rows.output(partial(_descend, self._distance, self._splits, self._numbers), None), X)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        k, d = check.count("n_clusters_"), self.n_features_in_
        check.array("cluster_centers_", FLOATS, k, d)
        check.labels("_numbers", k, k)
        with np.errstate(all="ignore"):
            width = check_distance(check, "_distance", d).transformed(np.ones((1, d))).shape[1]
        pairs = check.of_type("_splits", Splits).centers
        check.require("_splits", len(pairs) == k - 1 and all(is_array(pair, FLOATS, 2, width) for pair in pairs))

    def held_out_distance(self) -> Distance:
        return distance_to_means(self.metric)

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Distance, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        model = trial_fit(self.with_k(ks[-1]), train, rng)
        return steps_of_cuts(model, np.arange(model.n_clusters_), train, held_out, ks, distance)

    def with_k(self, k: int) -> Self:
        return super().with_k(k).set_params(max_error=None)

    def _checked_stops(self) -> int | None:
        """The number of clusters to stop at, if any."""
        if self.split not in ("total_error", "mean_error"):
            raise ValueError(f"split must be 'total_error' or 'mean_error'; got {self.split!r}.")
        if self.max_error is not None:
            real_number(self.max_error, "max_error")
        if self.n_clusters is not None:
            return positive_count(self.n_clusters, "n_clusters")
        return 2 if self.max_error is None else None

    def _divide(
        self, rows: Rows, distance: Distance, most: int, rng: np.random.Generator, progress: Progress
    ) -> tuple[HostArray, list[HostArray], Splits]:
        """Each row's cluster and each cluster's mean, numbered in the order of the splits; and those splits."""
        whole = Partition.of(rows, np.zeros(rows.n_rows, np.int32), 1)
        weight = whole.weights[0]
        sums = whole.error_sums(distance, measuring.transformed_rows(rows, distance)).tolist()
        members = [np.arange(rows.n_rows)]
        means = list(to_host(whole.means))
        splits = Splits([], [], [sums[0] / weight])
        worst_first = [(0.0, 0)]
        enough = -np.inf if self.max_error is None else self.max_error * ERROR_SLACK
        while worst_first and len(members) < most and splits.errors[-1] > enough:
            progress.show("splits", len(members) - 1, most - 1)
            cluster, new = heapq.heappop(worst_first)[1], len(members)
            own = members[cluster]
            if len(own) == 1 or (result := split(rows.subset(own), distance, rng)) is None:
                continue
            centers, sides, part_means, weights, errors = result
            members[cluster] = own[sides == 0]
            members.append(own[sides == 1])
            means[cluster] = part_means[0]
            means.append(part_means[1])
            sums[cluster] = float(errors[0])
            sums.append(float(errors[1]))
            priorities = errors if self.split == "total_error" else errors / weights
            heapq.heappush(worst_first, (-priorities[0], cluster))
            heapq.heappush(worst_first, (-priorities[1], new))
            splits.clusters.append(cluster)
            splits.centers.append(centers)
            splits.errors.append(max(sum(sums), 0) / weight)
        return _labels_of(members, rows.n_rows), means, splits


def _descend(distance: Distance, splits: Splits, numbers: HostArray, block: Block) -> Array:
    """The labels of a block of new rows, found by repeating the splits on them."""
    transformed = measuring.checked_transform(block, distance)
    members = [np.arange(block.n_rows)]
    for cluster, centers in zip(splits.clusters, splits.centers, strict=True):
        own = sides = members[cluster]
        if len(own):
            values = transformed if len(own) == block.n_rows else block.engine.take(transformed, own)
            sides = to_host(nearest_centers(centers, Block(values, None, 0, block.engine)))
        members[cluster] = own[sides == 0]
        members.append(own[sides == 1])
    return block.place.put(numbers[_labels_of(members, block.n_rows)])


def _labels_of(members: list[HostArray], n_rows: int) -> HostArray:
    labels = np.empty(n_rows, np.int32)
    for cluster, own in enumerate(members):
        labels[own] = cluster
    return labels
