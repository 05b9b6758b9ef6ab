"""The space in which rows are clustered, and how unusual a row is there."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from xpcluster.backend.arrays import Array, HostArray, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.estimator import (
    FLOAT64,
    Saveable,
    StateCheck,
    saveable,
)
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import Rows, measuring

_LEAST_RESIDUAL = 1e-5  # of the total variance; less is rounding
_FOLDS, _ROWS_PER_COLUMN = 5, 10


class Measures(NamedTuple):
    distance: HostArray  # to the row's own centre
    margin: HostArray  # how much farther the nearest other centre is


def measure(rows: Rows, distance: Distance, centers: Array, labels: HostArray) -> Measures:
    """`centers` are in the rows' own columns."""
    centers = distance.transformed_means(rows.place.put(centers, rows.place.xp.float64))
    own, other = np.empty((2, len(labels)))
    for block in measuring.transformed_rows(rows, distance).map(lambda block: block):
        for span in spans(block.n_rows, block_rows(centers, max(centers.shape))):
            found = to_host(block.engine.distances(distance, block.values[span, :], centers))
            at = slice(block.start + span.start, block.start + span.stop)
            cells = np.arange(len(found)), labels[at]
            own[at], found[cells] = found[cells], np.inf
            other[at] = found.min(axis=1)
    return Measures(own, np.where(other < np.inf, other - own, np.nan))


def residuals(matrix: HostArray, scores: HostArray, pca: PCA | None) -> HostArray:
    """The squared length of what PCA discards of each row."""
    if pca is None or pca.n_components_ == matrix.shape[1]:
        return np.zeros(len(matrix))
    result, mean = np.empty(len(matrix)), to_host(pca.mean_)
    for span in spans(len(matrix), block_rows(matrix, 8 * matrix.shape[1])):
        gaps = matrix[span] - mean
        result[span] = np.einsum("ij,ij->i", gaps, gaps) - np.einsum(
            "ij,ij->i", scores[span], scores[span], dtype=np.float64
        )
    return result


def unseen_residuals(matrix: HostArray, left: HostArray, pca: Any) -> HostArray:
    """Components fit their own rows better than new ones. Where rows are few, each is measured without its fold."""
    (n, d), result = matrix.shape, left.copy()
    if left.any() and 2 * _FOLDS <= n < _ROWS_PER_COLUMN * d:
        for is_held in np.arange(n) % _FOLDS == np.arange(_FOLDS)[:, None]:
            count = min(pca.n_components_, n - int(is_held.sum()))
            other = clone(pca).set_params(n_components=count, progress=False).fit(matrix[~is_held])
            result[is_held] = residuals(matrix[is_held], other.transform(matrix[is_held]), other)
    return result


@saveable
@dataclass
class Novelty(Saveable):
    """A row is novel if, for its cluster, it is far from the centre or far from the principal components."""

    distances: HostArray  # the limits in each cluster
    residuals: HostArray

    @staticmethod
    def fit(rate: float, labels: HostArray, k: int, distance: HostArray, left: HostArray, pca: Any) -> "Novelty":
        """`left` is from `unseen_residuals`. A fitted row has drawn its centre toward itself; a new one has not."""
        sizes, residuals = np.bincount(labels, minlength=k), np.full(k, np.inf)
        if left.any():
            rate, floor = rate / 2, _LEAST_RESIDUAL * float(to_host(pca.explained_variance_).sum())
            residuals = np.maximum(_limits(np.maximum(left, 0), labels, sizes, rate), floor)
        return Novelty(_limits(distance * (sizes / np.maximum(sizes - 1, 1))[labels], labels, sizes, rate), residuals)

    def validate_state(self, check: StateCheck) -> None:
        k = len(check.array("distances", FLOAT64, None, finite=False))
        check.array("residuals", FLOAT64, k, finite=False)

    def flags(self, labels: HostArray, distance: HostArray, left: HostArray) -> HostArray:
        return (distance > self.distances[labels] * (1 + 1e-9)) | (left > self.residuals[labels])


def _limits(values: HostArray, labels: HostArray, sizes: HostArray, rate: float) -> HostArray:
    """One multiple of each cluster's mean, which that share of all rows exceeds. A small cluster leans on the rest."""
    typical = (np.bincount(labels, values, len(sizes)) + 5 * values.mean()) / (sizes + 5)
    return typical * np.quantile(values / np.maximum(typical[labels], 1e-300), 1 - rate, method="higher")
