"""Splitting one cluster in two."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, in_row_order, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.plus_plus import draw_by_weight
from xpcluster.kmeans.ties import TOLERANCE, first_best
from xpcluster.kmeans.two_means import TRIALS, trial_splits
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition
from xpcluster.runtime.progress import Progress

_SAMPLE = 1024
_TRIAL_ITERATIONS = 8
_STOPPING = Stopping(max_iter=100, tol=1e-6)


class Split(NamedTuple):
    """Host arrays, with an entry for each of the two sides unless stated."""

    centers: HostArray  # Among the transformed rows.
    sides: HostArray  # For each row, which centre it is nearer to.
    means: HostArray
    weights: HostArray
    errors: HostArray  # The weighted sum of distances to the mean.


def split(rows: Rows, distance: Distance, rng: np.random.Generator) -> Split | None:
    """Splits the rows by 2-means. Returns None if they are all equal.

    Besides Lloyd's passes, it waits twice for a GPU: for a sample and for the result.
    """
    transformed = measuring.transformed_rows(rows, distance)
    tracker, start = transformed.tracker(), rows.place.put(_best_start(rows, distance, rng), transformed.dtype)
    clusters, _ = lloyd(transformed, tracker, start, _STOPPING, Progress())
    if clusters.n_empty:
        return None
    labels = tracker.labels()
    means = clusters.precise_means if transformed is rows else Partition.of_column(rows, labels, 2).means
    targets = distance.transformed_means(means)
    own = transformed.column(
        lambda block, part: block.weighted(block.engine.own_distances(distance, block.values, targets, part)), labels
    )
    centers, sides, means, weights, costs = fetch(
        clusters.centers, rows.joined(labels), means, clusters.weights, rows.joined(own)
    )
    errors = np.bincount(sides, costs, 2)
    require_finite(errors.sum())
    return Split(centers.copy(), sides, means, weights.copy(), errors)


def _best_start(rows: Rows, distance: Distance, rng: np.random.Generator) -> Array:
    """Tries several splits of a sample, and returns the centres of the one that leaves the least error."""
    if rows.n_rows > _SAMPLE:
        picks, weights = np.sort(draw_by_weight(rows, rng.random(_SAMPLE))), np.ones(_SAMPLE)
    else:
        picks = np.flatnonzero(weights := rows.host_weights())
        weights = weights[picks]
    sampled, shares = Rows([rows.take(picks)], rows.engine), weights / weights.sum()
    if distance.formula is not None:  # A user's function may be written for the rows' own library.
        sampled = sampled.off_gpu()
    engine, sample = sampled.engine, measuring.transformed_rows(sampled, distance).whole()
    sides = _distinct_splits(sampled, np.ascontiguousarray(to_host(sample)), shares, rng)
    if not len(sides):
        return engine.take(sample, np.zeros(2, np.intp))  # Lloyd's loop moves the empty side to the farthest row.
    members, best = np.concatenate([sides, ~sides]) * shares, 0
    with engine.steady_algebra():
        averaging = sampled.place.put(members / members.sum(axis=1, keepdims=True))
        centers = averaging @ (sample := as_float64(sample))
        if len(sides) > 1:
            means = centers if distance.transform is None else averaging @ as_float64(sampled.whole())
            measured = to_host(engine.distances(distance, sample, distance.transformed_means(means)))
            best = first_best((measured.T * members).sum(axis=1).reshape(2, -1).sum(axis=0))
    return in_row_order(centers[best :: len(sides), :])


def _distinct_splits(rows: Rows, sample: HostArray, shares: HostArray, rng: np.random.Generator) -> HostArray:
    """The side of each sampled row, in each trial that gives a new split with rows on both sides."""
    draws = rng.random(TRIALS)
    sides = rows.host_engine().small_splits(sample, shares, draws, _TRIAL_ITERATIONS, TOLERANCE)
    if sides is None:
        sides = trial_splits(sample, shares, draws, _TRIAL_ITERATIONS)
    sides ^= sides[:, :1].copy()  # Trials often end with the same split, but with the sides swapped.
    return sides[list({side.tobytes(): trial for trial, side in enumerate(sides) if side.any()}.values())]
