"""Each distance with its gradient, defined once for trees, scores and gradient k-means."""

from xpcluster.distances.built_in import NAMES, get, huber, mahalanobis, minkowski, periodic
from xpcluster.distances.distance import Distance

__all__ = ["NAMES", "Distance", "get", "huber", "mahalanobis", "minkowski", "periodic"]
