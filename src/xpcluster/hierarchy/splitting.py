"""Splitting one cluster in two."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, copy_of, to_host
from xpcluster.distances import Distance
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.plus_plus import draw_by_weight
from xpcluster.progress import Progress
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition

_SAMPLE, _TRIALS, _TRIAL_ITERATIONS = 1024, 8, 8
_STOPPING = Stopping(max_iter=100, tol=1e-6)


class Split(NamedTuple):
    centers: Array  # among the images
    sides: HostArray  # which of them each row is nearer to
    halves: Partition
    errors: HostArray  # each half's sum


def split(rows: Rows, distance: Distance, rng: np.random.Generator) -> Split | None:
    """None if the rows are equal."""
    images = measuring.images(rows, distance)
    tracker = images.tracker()
    clusters, _ = lloyd(images, tracker, _best_start(rows, images, distance, rng), _STOPPING, Progress())
    if clusters.n_empty:
        return None
    labels = tracker.labels()
    if images is rows:
        halves = Partition(rows, labels, clusters.centers, clusters.sums)
    else:
        halves = Partition.of_column(rows, labels, 2)
    return Split(copy_of(clusters.centers), to_host(rows.joined(labels)), halves, halves.error_sums(distance, images))


def _best_start(rows: Rows, images: Rows, distance: Distance, rng: np.random.Generator) -> Array:
    """Several runs of 2-means on a sample, side by side; the centres of the one that leaves the least error."""
    xp, put, engine = rows.place.xp, rows.place.put, rows.engine
    if rows.n_rows > _SAMPLE:
        picks, weights = np.sort(draw_by_weight(rows, rng.random(_SAMPLE))), np.ones(_SAMPLE)
    else:
        picks = np.flatnonzero(rows.host_weights())
        weights = rows.host_weights()[picks]
    sample, shares = images.take(picks), weights / weights.sum()
    with engine.steady_algebra():
        sides = _two_means(rows, sample, shares, rng)
        members = np.concatenate([sides, ~sides], axis=1) * shares[:, None]
        is_split = sides.any(axis=0) & ~sides.all(axis=0)
        if not is_split.any():
            return images.take(picks[[0, 0]])  # the empty half restarts on the farthest row
        members = members[:, np.tile(is_split, 2)]
        averaging = put((members / members.sum(axis=0)).T)
        centers = averaging @ as_float64(sample)
        means = centers if images is rows else averaging @ as_float64(rows.take(picks))
        measured = to_host(engine.distances(distance, sample, distance.images_of_means(means)))
    errors = (measured * members).sum(axis=0).reshape(2, -1).sum(axis=0)
    best = int(np.argmax(errors <= errors.min() + 1e-9 * abs(errors.min())))  # so that engines agree
    return xp.astype(xp.take(centers, put(np.array([best, best + len(errors)])), axis=0), images.dtype)


def _two_means(rows: Rows, sample: Array, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which side each row is on, in each trial."""
    xp, put = rows.place.xp, rows.place.put
    points = sample - sample[0, :]
    points /= float(xp.max(xp.abs(points))) or 1.0
    points -= put(shares, points.dtype) @ points
    # Half the trials start from a far row, as in k-means++, and half from any.
    chances = shares * to_host(xp.sum(points * points, axis=1)).astype(np.float64) ** (np.arange(_TRIALS) % 2)[:, None]
    ends = np.cumsum(chances, axis=1)
    seeds = np.minimum((ends < rng.random((_TRIALS, 1)) * ends[:, -1:]).sum(axis=1), len(shares) - 1)
    directions, sides = xp.take(points, put(seeds), axis=0), np.zeros((len(shares), _TRIALS), bool)
    borders = to_host(xp.sum(directions * directions, axis=1)) * (np.arange(_TRIALS) % 4 == 1) / 2
    for _ in range(_TRIAL_ITERATIONS):
        previous, sides = sides, to_host(points @ directions.T) > borders
        if np.array_equal(sides, previous):
            break
        # About their joint mean, the two means are opposite multiples of one side's sum.
        members = sides * shares[:, None]
        share, directions = np.clip(members.sum(axis=0), 1e-30, 1 - 1e-15), put(members.T, points.dtype) @ points
        borders = to_host(xp.sum(directions * directions, axis=1)) * (1 / share - 1 / (1 - share)) / 2
    return sides
