"""Splitting one cluster in two."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, copy_of, to_host
from xpcluster.distances import Distance
from xpcluster.engine.host.two_means import TRIALS, two_means
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.plus_plus import draw_by_weight
from xpcluster.progress import Progress
from xpcluster.rows import Rows, measuring
from xpcluster.rows.partition import Partition

_SAMPLE = 1024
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
    sides = two_means(np.ascontiguousarray(to_host(sample)), shares, rng.random(TRIALS))
    sides ^= sides[:, :1].copy()  # trials often end alike, but for which side is which
    sides = sides[list({side.tobytes(): trial for trial, side in enumerate(sides) if side.any()}.values())]
    if not len(sides):
        return images.take(picks[[0, 0]])  # the empty half restarts on the farthest row
    members, best = np.concatenate([sides, ~sides]) * shares, 0
    with engine.steady_algebra():
        averaging = put(members / members.sum(axis=1, keepdims=True))
        centers = averaging @ (sample := as_float64(sample))
        if len(sides) > 1:
            means = centers if images is rows else averaging @ as_float64(rows.take(picks))
            measured = to_host(engine.distances(distance, sample, distance.images_of_means(means)))
            errors = (measured.T * members).sum(axis=1).reshape(2, -1).sum(axis=0)
            best = int(np.argmax(errors <= errors.min() + 1e-9 * abs(errors.min())))  # so that engines agree
    return xp.astype(centers[best :: len(sides), :], images.dtype)
