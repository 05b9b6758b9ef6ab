"""Distances between clusters, and scores of a clustering."""

from xpcluster.metrics.between import cluster_distance
from xpcluster.metrics.silhouette import silhouette_samples, silhouette_score
from xpcluster.metrics.spread import (
    calinski_harabasz_score,
    cluster_error,
    clustering_error,
    davies_bouldin_score,
    scatter_ratio,
)

__all__ = [
    "calinski_harabasz_score",
    "cluster_distance",
    "cluster_error",
    "clustering_error",
    "davies_bouldin_score",
    "scatter_ratio",
    "silhouette_samples",
    "silhouette_score",
]
