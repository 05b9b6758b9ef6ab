"""How each cluster's samples spread about their mean, and Mahalanobis distances under that spread."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, namespace, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable

WIDEST_IN_FULL = 256  # With more columns, only the strongest directions are measured one by one.
_STRONG_DIRECTIONS = 64
_MOST_VALUES = 1 << 18  # In all clusters' matrices together. Past that, the clusters share one.
_LEAST_RIDGE = 1e-6  # So no direction counts as narrower than a thousandth of a column's spread.
_MOST_COMPLETION_STEPS = 50


class Deviations(NamedTuple):
    """How far some samples lie from one cluster."""

    total: HostArray  # The Mahalanobis distance.
    worst: HostArray  # The most that one column is off, given all the others, in standard deviations.
    column: HostArray  # That column.


class Precision:
    """The inverse of one correlation matrix, in a place. It is stored as `Correlations` says."""

    def __init__(self, matrix: HostArray, rest: float, like: Array) -> None:
        place, self._is_full = Place.of(like), matrix.shape[0] == matrix.shape[1]
        # A full matrix can be nearly singular, which float32 could not bear.
        self.dtype = place.xp.float64 if self._is_full else like.dtype
        diagonal = np.diagonal(matrix) if self._is_full else rest - np.einsum("ij,ij->i", matrix, matrix)
        self._matrix, self._rest = place.put(matrix, self.dtype), rest
        self._inverse_diagonal = place.put(1 / np.maximum(diagonal, 1e-12), self.dtype)

    def deviations(self, scores: Array) -> Deviations:
        """`scores` are standard scores. A sample with NaN is judged on the columns that it has."""
        xp = namespace(scores)
        scores = xp.astype(scores, self.dtype, copy=False)
        pulls = self._times(scores)
        squares = xp.vecdot(scores, pulls)
        if bool(xp.any(xp.isnan(squares))):
            is_missing = xp.isnan(scores)
            scores, pulls = self._completed(scores, is_missing)
            # A missing reading adds what a usual one would, so that the sample does not look more typical for it.
            squares = xp.vecdot(scores, pulls) + xp.sum(xp.astype(is_missing, self.dtype), axis=1)
            pulls = fill_where(pulls, is_missing, 0.0)
        pulls *= pulls
        pulls *= self._inverse_diagonal
        column = xp.argmax(pulls, axis=1)
        squares, worst, column = fetch(squares, xp.take_along_axis(pulls, column[:, None], axis=1)[:, 0], column)
        return Deviations(np.sqrt(np.abs(squares), dtype=np.float64), np.sqrt(worst, dtype=np.float64), column)

    def _times(self, scores: Array) -> Array:
        if self._is_full:
            return scores @ self._matrix
        result = scores * self._rest
        result -= (scores @ self._matrix) @ self._matrix.T
        return result

    def _completed(self, scores: Array, is_missing: Array) -> tuple[Array, Array]:
        """The scores with the likeliest value in each gap, and their product with the matrix.

        The completed sample's distance is the marginal one. Conjugate gradients find the values for all samples at
        once, whichever columns each lacks.
        """
        xp = namespace(scores)
        weights = xp.astype(is_missing, self.dtype) * self._inverse_diagonal
        scores = fill_where(scores, is_missing, 0.0)
        pulls = self._times(scores)
        direction, previous = xp.zeros_like(scores), 1.0
        for _ in range(_MOST_COMPLETION_STEPS):
            descent = -pulls * weights
            slope = -xp.vecdot(descent, pulls)[:, None]
            is_open = slope > (1e-10 if self._is_full else 1e-6) * (1 + xp.abs(xp.vecdot(scores, pulls))[:, None])
            if not bool(xp.any(is_open)):
                break
            direction = fill_where(descent + direction * (slope / previous), ~is_open, 0.0)
            change = self._times(direction)
            length = slope / fill_where(xp.vecdot(direction, change)[:, None], ~is_open, np.inf)
            scores, pulls = scores + length * direction, pulls + length * change
            previous = fill_where(slope, ~is_open, np.inf)
        return scores, pulls


@saveable
@dataclass
class Correlations(Saveable):
    """The inverse correlation matrix of each cluster, or one for all.

    A square matrix is the inverse itself. A narrower one, A, stands for `rest` · I − A Aᵀ.
    """

    matrices: HostArray  # Shape (k or 1, d, any number up to d).
    rest: float

    @staticmethod
    def learn(scores: list[Array], sizes: HostArray) -> "Correlations":
        """From each cluster's standard scores, with NaN for a missing value.

        The regularisation is that for clusters of `sizes`, so that a fit on a part of them can stand for the whole.
        """
        xp, d = namespace(scores[0]), scores[0].shape[1]
        if d > WIDEST_IN_FULL:
            return _strong_directions(filled(xp.concat(scores)), sizes.sum())
        counts = np.array([part.shape[0] for part in scores])
        freedom = max(np.maximum(counts - 1, 0).sum(), 1)
        if len(scores) * d * d > _MOST_VALUES:
            scores = [xp.concat(scores)]
        scatters = np.stack(list(map(_scatter, scores)))
        pooled = _shrunk(scatters.sum(axis=0) / freedom, d / max(sizes.sum() - len(sizes), 1))
        if len(scores) == 1:
            return Correlations(np.linalg.inv(pooled)[None], 0.0)
        # A cluster with few samples for each column borrows from the others.
        borrowed = np.clip(((d + 5) / np.maximum(sizes, 1)) ** 2, 1e-3, 1)[:, None, None]
        own = scatters / np.maximum(counts - 1, 1)[:, None, None]
        return Correlations(np.linalg.inv((1 - borrowed) * own + borrowed * pooled + _LEAST_RIDGE * np.eye(d)), 0.0)

    def precision(self, label: int, like: Array) -> Precision:
        return Precision(self.matrices[label if len(self.matrices) > 1 else 0], self.rest, like)

    def validate_state(self, check: StateCheck) -> None:
        _, d, width = check.array("matrices", FLOAT64, None, None, None).shape
        check.require("rest", width <= d and 0 <= check.of_type("rest", float) < np.inf)


def filled(values: Array) -> Array:
    """The values with 0 in place of NaN."""
    is_missing = namespace(values).isnan(values)
    return fill_where(values, is_missing, 0.0) if bool(namespace(values).any(is_missing)) else values


def _scatter(scores: Array) -> HostArray:
    """Missing values count as independent noise, and so does a column that never moved."""
    xp, known = namespace(scores), as_float64(filled(scores))
    scatter, n_missing = fetch(known.T @ known, xp.sum(xp.astype(xp.isnan(scores), xp.int64), axis=0))
    return scatter + np.diag(np.where(np.diagonal(scatter) < 1e-6, scores.shape[0], n_missing))


def _shrunk(matrix: HostArray, columns_per_sample: float) -> HostArray:
    """With few samples, the eigenvalues spread too widely. A power draws them together, and keeps weak ones weak."""
    values, vectors = np.linalg.eigh(matrix)
    ridge = np.clip(columns_per_sample**4, _LEAST_RIDGE, 0.5)
    values = ((1 - ridge) * np.maximum(values, 0) + ridge) ** (1 / (1 + 2 * columns_per_sample))
    return vectors * values @ vectors.T


def _strong_directions(scores: Array, size: int) -> Correlations:
    """Probabilistic PCA: all other directions share one variance. Two steps of subspace iteration are enough."""
    place, (n, d) = Place.of(scores), scores.shape
    basis = np.random.default_rng(0).normal(size=(d, max(min(_STRONG_DIRECTIONS, size // 4), 1)))
    for _ in range(2):
        basis = np.linalg.qr(to_host(scores.T @ (scores @ place.put(basis, scores.dtype))).astype(np.float64))[0]
    projected = as_float64(scores @ place.put(basis, scores.dtype))
    variances, rotation = np.linalg.eigh(to_host(projected.T @ projected) / max(n, 1))
    total = float(place.xp.sum(as_float64(place.xp.vecdot(scores, scores)))) / max(n, 1)
    weak = max((total - variances.sum()) / (d - len(variances)), 1e-3)
    shrinkage = 1 / weak - 1 / np.maximum(variances, weak)
    return Correlations((basis @ rotation * np.sqrt(shrinkage))[None], float(1 / weak))


@saveable
@dataclass
class Spread(Saveable):
    """Each cluster's mean and standard deviation in each column."""

    means: HostArray  # Shape (k, d).
    deviations: HostArray
    counts: HostArray  # How many values each entry was learned from.

    @staticmethod
    def learn(counts: HostArray, means: HostArray, variances: HostArray) -> "Spread":
        """From the moments of each cluster's values. They are NaN where the count is 0."""
        weights = counts / np.maximum(counts.sum(axis=0), 1)
        overall = np.nansum(weights * means, axis=0)
        means, variances = np.where(counts > 0, means, overall), np.nan_to_num(variances)
        variances[variances <= (1e-12 * means) ** 2] = 0
        pooled = (weights * variances).sum(axis=0)
        total = pooled + (weights * (means - overall) ** 2).sum(axis=0)
        total[total <= (1e-12 * overall) ** 2] = 1
        pooled = np.where(pooled > 0, pooled, 1e-4 * total)  # A set point is exact in every cluster.
        # A small cluster borrows from the others. So does one in which the column never moved, such as a stopped pump.
        borrowed = np.where(variances > 0, 25 / (25 + counts**2), 1)
        variances = (1 - borrowed) * variances * counts / np.maximum(counts - 1, 1) + borrowed * pooled
        return Spread(means, np.sqrt(np.where(counts > 0, variances, total)), counts.astype(np.float64))

    def average(self, values: HostArray) -> HostArray:
        """Each column's mean over the clusters, of which the larger count for more."""
        return (self.counts * values).sum(axis=0) / np.maximum(self.counts.sum(axis=0), 1)

    def scores(self, values: Array, labels: HostArray | int) -> Array:
        """Standard scores in one cluster, or in each sample's own."""
        place = Place.of(values)
        result = values - place.put(self.means[labels], values.dtype)
        result /= place.put(self.deviations[labels], values.dtype)
        return result

    def validate_state(self, check: StateCheck) -> None:
        shape = check.array("means", FLOAT64, None, None).shape
        check.require("deviations", check.array("deviations", FLOAT64, *shape).min() > 0)
        check.require("counts", check.array("counts", FLOAT64, *shape).min() >= 0)
