"""Clusters as normal distributions, for Bhattacharyya linkage.

A cluster of weight w has covariance Σ + reg · V / w, where V holds the columns' variances. The regulariser
fades with the weight. A fixed one would keep single rows far from every large cluster, and the top of the tree
would only split off outliers.
"""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.hierarchy.in_order import SearchedOneByOne
from xpcluster.hierarchy.methods import Method
from xpcluster.rows import Rows
from xpcluster.runtime.memory import require_memory

_LEAST_REG = 1e-10  # Below this, rounding errors outweigh the regulariser.


def standardized(rows: Rows) -> Array:
    """The rows standardised in float64, without constant columns. The regulariser is then the same for each column."""
    xp = rows.place.xp
    weight, mean, scatter, _ = rows.moments()
    varying = xp.nonzero(scatter > 0)[0]
    gaps = xp.take(as_float64(rows.whole()) - mean, varying, axis=1)
    return rows.engine.in_row_order(gaps / xp.sqrt(xp.take(scatter, varying) / weight))


def bhattacharyya(engine: Engine, means: Array, covariances: Array, one: int, others: Array, own: Array) -> Array:
    """The distances from one distribution to `others`. For each pair, `own` is the mean of its two ln det Σ."""
    squares, log_determinants = engine.separations(means, covariances, one, others)
    return squares / 8 + (log_determinants - own) / 2


class Gaussians(SearchedOneByOne):
    """Clusters for `merge_in_order`, each with a mean and a regularised covariance."""

    def __init__(self, rows: Rows, X: Array, weights: HostArray, method: Method) -> None:
        """X holds the standardised rows. It is overwritten with the means of the clusters."""
        if method.reg < (least := _LEAST_REG * weights.max()):
            raise ValueError(f"reg must be at least {least:g} for this tree: a single row has no covariance.")
        n, d = X.shape
        place, xp = rows.place, rows.place.xp
        if method.has_full_covariance(d):
            purpose = f"Bhattacharyya linkage with full covariances of {d:,} columns on {n:,} rows"
            require_memory(place, 8 * n * d * d, purpose, "Use covariance='diagonal', or fewer columns by PCA.")
            single = xp.eye(d, dtype=xp.float64, device=place.device) * method.reg
        else:
            single = place.zeros(d, xp.float64) + method.reg
        self._engine = rows.engine
        self._place = place
        self._means = X
        self._weights = weights.copy()
        self._ridge = single
        self._covariances = single / xp.reshape(place.put(weights), (n,) + (1,) * single.ndim)
        self._log_determinants = d * np.log(method.reg / weights)
        self._youngest_first = np.arange(n)[::-1]  # In this order, ties do not all go to the same cluster.

    def nearest_older_of_one(self, cluster: int) -> tuple[int, float]:
        put = self._place.put
        older = self._youngest_first[np.argmax(self._youngest_first == cluster) + 1 :].copy()
        if not len(older):
            return -1, np.inf
        own = put((self._log_determinants[older] + self._log_determinants[cluster]) / 2)
        distances = to_host(bhattacharyya(self._engine, self._means, self._covariances, cluster, put(older), own))
        nearest = distances.argmin()
        return int(older[nearest]), float(distances[nearest])

    def merge_two(self, survivor: int, absorbed: int, share: float) -> None:
        means, covariances, order = self._means, self._covariances, self._youngest_first
        gap = means[absorbed, :] - means[survivor, :]
        between = gap * gap if covariances.ndim == 2 else gap[:, None] * gap
        self._weights[survivor] += self._weights[absorbed]
        mixed = covariances[survivor, ...] * (1 - share) + (covariances[absorbed, ...] + between * (1 - share)) * share
        # Both parts brought a regulariser, and the union needs only one.
        covariances[survivor, ...] = mixed - self._ridge / float(self._weights[survivor])
        means[survivor, :] = means[survivor, :] + gap * share
        self._log_determinants[survivor] = self._log_determinant(survivor)
        self._youngest_first = np.concatenate([[survivor], order[(order != survivor) & (order != absorbed)]])

    def _log_determinant(self, cluster: int) -> float:
        itself = self._place.put(np.array([cluster]))
        return float(self._engine.separations(self._means, self._covariances, cluster, itself)[1][0])
