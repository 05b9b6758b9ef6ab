"""The built-in distances, for `GradientKMeans`, the trees and the scores.

Wherever a `metric` or a `distance` is asked for, you can give one of these names. `NAMES` is a tuple of them all.

- "euclidean" is the length of the straight line between two rows. "sqeuclidean" is its square, and "half_sqeuclidean"
  is half of that.
- "manhattan" is the sum of the absolute differences, and "chebyshev" is the greatest of them.
- "cosine" is 1 minus the cosine of the angle between two rows, so it ignores their lengths. "correlation" is the same
  after each row is centred.
- "kullback_leibler" is a divergence for values that are not negative, such as counts. "itakura_saito" is one for
  positive values, such as power spectra. Neither is symmetric, so `linkage` does not take them.
- "minkowski", "huber", "periodic" and "mahalanobis" have a parameter, which the functions below explain. A number can
  also follow the name after a colon, as in "huber:0.5".

To define another distance, use `xpcluster.Distance`.
"""

from xpcluster.distances.built_in import NAMES, get, huber, mahalanobis, minkowski, periodic
from xpcluster.distances.distance import Distance

__all__ = ["NAMES", "Distance", "get", "huber", "mahalanobis", "minkowski", "periodic"]
