"""Scores from each cluster's mean and the spread about it. Each takes a pass or two over the rows.

Labels may be any numbers or text. A row of weight w counts as w copies of it.
"""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.engine.portable.pairwise import least_of_rows
from xpcluster.hierarchy.methods import as_distance, require_mean
from xpcluster.metrics.labels import labelled_rows, require_clusters
from xpcluster.rows import Rows, measuring, retrying
from xpcluster.rows.partition import Partition


def cluster_error(
    X: Any, labels: Any, metric: str | Distance = "euclidean", *, sample_weight: Any = None, backend: str = "auto"
) -> Array:
    """Each cluster's mean distance from its rows to their mean, in the order of the sorted labels."""
    sums, weights = _error_sums(X, labels, metric, sample_weight, backend)
    return like_input(sums / np.where(weights > 0, weights, 1), X)


def clustering_error(
    X: Any, labels: Any, metric: str | Distance = "euclidean", *, sample_weight: Any = None, backend: str = "auto"
) -> float:
    """The mean distance from a row to its cluster's mean: the clusters' errors, weighted by their sizes."""
    sums, weights = _error_sums(X, labels, metric, sample_weight, backend)
    return float(sums.sum() / weights.sum())


@retrying
def scatter_ratio(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """K Σ‖x − μ_g‖² / (N Σ_g ‖μ_g − μ_0‖²), the criterion of linear discriminant analysis. Lower is better."""
    with labelled_rows(X, labels, sample_weight, backend) as (_, partition):
        return partition_scatter_ratio(partition)


@retrying
def calinski_harabasz_score(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """Scatter between clusters over scatter within them, each per degree of freedom. Higher is better.

    It is infinite where clusters differ and have no spread.
    """
    with labelled_rows(X, labels, sample_weight, backend) as (_, partition):
        return partition_calinski_harabasz(partition)


@retrying
def davies_bouldin_score(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """The mean, over clusters, of the greatest (E_g + E_h) / ‖μ_g − μ_h‖, with E as in `cluster_error`.

    Lower is better. It is infinite where two clusters have the same mean.
    """
    with labelled_rows(X, labels, sample_weight, backend) as (rows, partition):
        return partition_davies_bouldin(rows, partition)


def partition_scatter_ratio(partition: Partition) -> float:
    require_clusters(partition.weights, "The scatter ratio")
    weights, between = partition.weights, _squares_to_the_mean(partition)[partition.weights > 0]
    return float(partition.scatters.sum() / weights.sum() / between.mean()) if between.any() else np.inf


def partition_calinski_harabasz(partition: Partition) -> float:
    weights, k = partition.weights, np.count_nonzero(partition.weights)
    require_clusters(weights, "The Calinski-Harabasz score", weights.sum())
    between, within = (weights * _squares_to_the_mean(partition)).sum(), partition.scatters.sum()
    return float(between / within * (weights.sum() - k) / (k - 1)) if between else 0.0


def partition_davies_bouldin(rows: Rows, partition: Partition) -> float:
    require_clusters(partition.weights, "The Davies-Bouldin score")
    xp, used = rows.place.xp, np.flatnonzero(partition.weights)
    errors = rows.place.put(partition.error_sums(EUCLIDEAN, rows)[used] / partition.weights[used])
    means, numbers = rows.engine.take(partition.means, used), rows.place.arange(len(used))

    def separations(first: slice, second: slice) -> Array:
        gaps = rows.engine.distances(EUCLIDEAN, means[first, :], means[second, :])
        ratios = xp.where(gaps > 0, gaps / (errors[first][:, None] + errors[second]), gaps)
        ratios[numbers[first][:, None] == numbers[second]] = xp.inf
        return ratios

    return float(xp.mean(1 / least_of_rows(means, len(used), len(used), separations)[1]))


def _squares_to_the_mean(partition: Partition) -> HostArray:
    means = to_host(partition.means)
    means = means - means[partition.weights.argmax()]
    return ((means - np.average(means, axis=0, weights=partition.weights)) ** 2).sum(axis=1)


@retrying
def _error_sums(X: Any, labels: Any, metric: Any, sample_weight: Any, backend: str) -> tuple[HostArray, HostArray]:
    distance = as_distance(metric, None)
    require_mean(distance, "A cluster's error")
    with labelled_rows(X, labels, sample_weight, backend, measuring.workload(distance, 0)) as (rows, partition):
        distance = measuring.fitted_distance(rows, distance)
        return partition.error_sums(distance, measuring.transformed_rows(rows, distance)), partition.weights
