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
    """Compute each cluster's error: the mean distance from its rows to their mean.

    The errors are in the units of the distance, and show which clusters are tight and which are loose.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows that were clustered.
    labels : array of shape (N,)
        The cluster of each row, as numbers or text.
    metric : str or Distance, default="euclidean"
        The distance from a row to a mean. `xpcluster.distances` lists the names.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    errors : array of shape (K,)
        The error of each cluster, in the order of the sorted labels.

    See Also
    --------
    clustering_error : One error for the whole clustering.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> xc.metrics.cluster_error(X, ["idle", "idle", "running", "running"]).round(2).tolist()
    [1.0, 2.0]
    """
    sums, weights = _error_sums(X, labels, metric, sample_weight, backend)
    return like_input(sums / np.where(weights > 0, weights, 1), X)


def clustering_error(
    X: Any, labels: Any, metric: str | Distance = "euclidean", *, sample_weight: Any = None, backend: str = "auto"
) -> float:
    """Compute the mean distance from a row to its cluster's mean. Lower is better.

    This is the mean of the clusters' errors, weighted by their sizes. It nearly always falls as clusters are added, so
    use it to compare clusterings with the same K. The `max_error` of the hierarchical estimators is a limit on it.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows that were clustered.
    labels : array of shape (N,)
        The cluster of each row, as numbers or text.
    metric : str or Distance, default="euclidean"
        The distance from a row to a mean. `xpcluster.distances` lists the names.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    float
        The error, in the units of the distance.

    See Also
    --------
    cluster_error : The error of each cluster.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> round(xc.metrics.clustering_error(X, [0, 0, 1, 1]), 2)
    1.5
    """
    sums, weights = _error_sums(X, labels, metric, sample_weight, backend)
    return float(sums.sum() / weights.sum())


@retrying
def scatter_ratio(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """Compute the ratio of the scatter within clusters to the scatter between them. Lower is better.

    The numerator is the mean squared distance from a row to its cluster's mean. The denominator is the mean squared
    distance from a cluster's mean to the mean of all rows, where every cluster counts equally. Linear discriminant
    analysis uses a ratio of this kind. It tends to fall as clusters are added, so to choose K, look for a bend in it.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows that were clustered.
    labels : array of shape (N,)
        The cluster of each row, as numbers or text.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    float
        The ratio. It is infinite if all clusters have the same mean.

    See Also
    --------
    calinski_harabasz_score : A related ratio that corrects for the number of clusters.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> round(xc.metrics.scatter_ratio(X, [0, 0, 1, 1]), 3)
    0.083
    """
    with labelled_rows(X, labels, sample_weight, backend) as (_, partition):
        return partition_scatter_ratio(partition)


@retrying
def calinski_harabasz_score(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """Compute the Calinski-Harabasz score, or variance ratio. Higher is better.

    The score divides the scatter between the clusters by the scatter within them, each per degree of freedom. Its time
    is linear in the number of rows, so it suits data that is too large for silhouettes.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows that were clustered.
    labels : array of shape (N,)
        The cluster of each row, as numbers or text.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    float
        The score. It is infinite if the clusters differ and have no spread, where scikit-learn gives 1.

    See Also
    --------
    davies_bouldin_score, silhouette_score

    References
    ----------
    - Caliński and Harabasz, "A dendrite method for cluster analysis", Communications in Statistics 3, 1974.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> round(xc.metrics.calinski_harabasz_score(X, [0, 0, 1, 1]), 2)
    24.2
    """
    with labelled_rows(X, labels, sample_weight, backend) as (_, partition):
        return partition_calinski_harabasz(partition)


@retrying
def davies_bouldin_score(X: Any, labels: Any, *, sample_weight: Any = None, backend: str = "auto") -> float:
    """Compute the Davies-Bouldin score. Lower is better.

    The similarity of two clusters is the sum of their errors, as `cluster_error` gives them, divided by the distance
    between their means. The score is the mean similarity of each cluster to the one that is most like it. It therefore
    rises when any cluster overlaps a neighbour.

    Parameters
    ----------
    X : array of shape (N, d)
        The rows that were clustered.
    labels : array of shape (N,)
        The cluster of each row, as numbers or text.
    sample_weight : array of shape (N,), optional
        The weight of each row. A row of weight w counts as w copies of it.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.

    Returns
    -------
    float
        The score, which is 0 at best. It is infinite if two clusters have the same mean, where scikit-learn ignores
        that pair.

    See Also
    --------
    calinski_harabasz_score, silhouette_score

    References
    ----------
    - Davies and Bouldin, "A cluster separation measure", IEEE Transactions on Pattern Analysis and Machine Intelligence
      1, 1979.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [2.0], [10.0], [14.0]]
    >>> round(xc.metrics.davies_bouldin_score(X, [0, 0, 1, 1]), 3)
    0.273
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
