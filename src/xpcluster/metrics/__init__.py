"""Scores of a clustering, and distances between clusters.

The scores judge a clustering from the data alone, without true labels. They favour compact clusters that lie far apart,
so they are a poor guide for rings and chains. To compare a clustering with known labels, use
`sklearn.metrics.adjusted_rand_score`.
"""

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
