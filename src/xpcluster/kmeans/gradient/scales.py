"""The typical sizes in a descent. They are medians over a sample of rows, so that outliers do not set them."""

from operator import add
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, namespace, to_host
from xpcluster.distances import Distance
from xpcluster.distances.differences import require_agreement
from xpcluster.rows import Rows

_SAMPLE, _SAMPLE_PER_CLUSTER, _MOST_VALUES, _LEAST_PAIRS = 256, 32, 1 << 20, 8
_CHECKED_PAIRS = 16


class Scales(NamedTuple):
    """They are measured between rows of the same cluster, so that a far start does not inflate them."""

    spread: Array  # (d,) the typical gap
    rates: Array  # (K, d) the typical gap ÷ slope: what would bring a centre onto one row in one step
    cost: float  # the typical distance

    @staticmethod
    def of(transformed: Rows, distance: Distance, centers: Array) -> "Scales":
        xp, put, k = transformed.place.xp, transformed.place.put, centers.shape[0]
        x = _sample(transformed, max(_SAMPLE, min(_SAMPLE_PER_CLUSTER * k, _MOST_VALUES // transformed.n_columns)))
        labels = to_host(transformed.engine.closest(distance, x, as_float64(centers))[0])
        order = np.argsort(labels, kind="stable")
        x, c = (xp.take(x, put(rows), axis=0) for rows in (order, np.roll(order, 1)))
        costs = distance.measure(x, c)
        gaps, slopes = to_host(abs(x - c)), to_host(abs(distance.slopes(x, c, costs)))
        usual = _typical(gaps / slopes)
        rates = [
            _typical(part[1:], usual) if len(part) > _LEAST_PAIRS else usual
            for part in np.split(gaps / slopes, np.cumsum(np.bincount(labels, minlength=k))[:-1])
        ]
        return Scales(put(_typical(gaps)), put(np.array(rates)), float(np.median(to_host(abs(costs)))))

    def are_at_rest(self, before: Array, after: Array, tol: float) -> Array:
        """The answer stays on the device, so that the caller can wait once for it and for others."""
        xp, moves = namespace(before), (as_float64(after) - as_float64(before)) / self.spread
        return xp.max(xp.mean(moves * moves, axis=1)) <= tol * tol


def check_gradient(rows: Rows, distance: Distance) -> None:
    """A user's gradient is tried at mixtures of rows, where the function is surely defined."""
    if distance.formula is None and distance.gradient is not None:
        sample = _sample(rows, _CHECKED_PAIRS)
        mixtures = np.random.default_rng(0).dirichlet(np.full(sample.shape[0], 0.5), sample.shape[0])
        centers = rows.place.put(mixtures) @ sample
        require_agreement(distance.measure, lambda x, c: distance.slopes(x, c, distance.measure(x, c)), sample, centers)


def _sample(rows: Rows, count: int) -> Array:
    rng = np.random.default_rng(0)
    if not rows.is_weighted:
        return as_float64(rows.take(np.sort(rng.choice(rows.n_rows, min(count, rows.n_rows), False))))
    counts = rows.column(lambda block: block.place.xp.astype(block.weights > 0, block.place.xp.float64))
    total = int(rows.reduce(lambda block, part: float(block.place.xp.sum(part)), add, counts))
    return as_float64(
        rows.take(rows.sample(counts, (np.sort(rng.choice(total, min(count, total), False)) + 0.5) / total))
    )


def _typical(values: HostArray, otherwise: HostArray | None = None) -> HostArray:
    """The median of each column's finite, positive values; a column with none gets `otherwise`, or the others'."""
    ordered = np.sort(np.where(values > 0, values, np.inf), axis=0)
    counts = np.isfinite(ordered).sum(axis=0)
    medians = ordered[np.maximum(counts - 1, 0) // 2, np.arange(len(counts))]
    if otherwise is None:
        otherwise = np.median(medians[counts > 0]) if counts.any() else np.ones(1)
    return np.where(counts > 0, medians, otherwise)
