"""Clusters as normal distributions, for Bhattacharyya linkage.

A cluster of weight w has covariance Σ + reg · V / w, where V holds the columns' variances. A regulariser
that did not fade would keep lone rows far from every large cluster, and the top of the tree would only
peel them off.
"""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.hierarchy.methods import Method
from xpcluster.rows import Rows
from xpcluster.runtime.memory import require_memory

_LEAST_REG = 1e-10  # below it, rounding outweighs the regulariser


def standardized(rows: Rows) -> Array:
    """In float64, without constant columns. The regulariser is then the same number for each column."""
    xp, (weight, mean, scatter, _) = rows.place.xp, rows.moments()
    varying = xp.nonzero(scatter > 0)[0]
    gaps = xp.take(as_float64(rows.whole()) - mean, varying, axis=1)
    return rows.engine.in_row_order(gaps / xp.sqrt(xp.take(scatter, varying) / weight))


def bhattacharyya(engine: Engine, means: Array, covariances: Array, one: int, others: Array, own: Array) -> Array:
    """`own` is the mean of the two sides' ln det Σ."""
    squares, logarithms = engine.separations(means, covariances, one, others)
    return squares / 8 + (logarithms - own) / 2


class Gaussians:
    def __init__(self, rows: Rows, X: Array, weights: HostArray, method: Method) -> None:
        """X is standardised, and becomes the means."""
        if method.reg < (least := _LEAST_REG * weights.max()):
            raise ValueError(f"reg must be at least {least:g} for this tree: a single row has no covariance.")
        (n, d), place, xp = X.shape, rows.place, rows.place.xp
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
        self._logarithms = d * np.log(method.reg / weights)
        self._youngest_first = np.arange(n)[::-1]  # so that ties do not all go to one cluster

    def all_nearest_older(self, rows: HostArray) -> Found:
        neighbors, distances = zip(*map(self.nearest_older, rows.tolist()), strict=True)
        return np.array(neighbors), np.array(distances)

    def nearest_older(self, cluster: int) -> tuple[int, float]:
        older, put = self._youngest_first[np.argmax(self._youngest_first == cluster) + 1 :].copy(), self._place.put
        if not len(older):
            return -1, np.inf
        own = put((self._logarithms[older] + self._logarithms[cluster]) / 2)
        distances = to_host(bhattacharyya(self._engine, self._means, self._covariances, cluster, put(older), own))
        nearest = distances.argmin()
        return int(older[nearest]), float(distances[nearest])

    def merge_two(self, kept: int, gone: int, share: float) -> None:
        means, covariances, order = self._means, self._covariances, self._youngest_first
        gap = means[gone, :] - means[kept, :]
        between = gap * gap if covariances.ndim == 2 else gap[:, None] * gap
        self._weights[kept] += self._weights[gone]
        mixed = covariances[kept, ...] * (1 - share) + (covariances[gone, ...] + between * (1 - share)) * share
        covariances[kept, ...] = mixed - self._ridge / float(self._weights[kept])  # each part brought one
        means[kept, :] = means[kept, :] + gap * share
        self._logarithms[kept] = self._log_determinant(kept)
        self._youngest_first = np.concatenate([[kept], order[(order != kept) & (order != gone)]])

    def _log_determinant(self, cluster: int) -> float:
        itself = self._place.put(np.array([cluster]))
        return float(self._engine.separations(self._means, self._covariances, cluster, itself)[1][0])
