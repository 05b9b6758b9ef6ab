"""The centres that a run of k-means starts from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, copy_of, spans, to_host
from xpcluster.backend.checks import as_floats
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.plus_plus import come_closer, draw_by_weight, plus_plus
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

_PARALLEL_ROUNDS = 5
_GAUSSIAN_ROWS = 8192


def parallel_plus_plus(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """k-means||: draw 2K candidates in each of five passes, then cluster them, weighted by their rows."""
    candidates = latest = draw_by_weight(rows, rng.random(1))
    closest, done = None, 0
    while done < _PARALLEL_ROUNDS or len(candidates) < k:
        progress.show("passes", min(done, _PARALLEL_ROUNDS), _PARALLEL_ROUNDS)
        closest = come_closer(rows, tracker, closest, rows.take(latest))
        latest = np.unique(rows.sample(rows.weighted(closest), rng.random(2 * k)))
        if not len(latest):
            break
        candidates, done = np.concatenate([candidates, latest]), done + 1
    points = rows.take(candidates)
    weights = copy_of(tracker.assign(points).weights)
    summary = Rows([points], rows.engine, weights)
    small = summary.tracker()
    start = plus_plus(summary, small, k, rng, progress)
    return lloyd(summary, small, start, Stopping(max_iter=20, tol=1e-4), progress).clusters.centers


def random_rows(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """K different rows, with a probability in proportion to their weights."""
    if not rows.is_weighted:
        return rows.take(rng.choice(rows.n_rows, k, replace=False))
    weights = rows.host_weights()
    probabilities = weights / weights.sum()
    count = min(k, int(np.count_nonzero(probabilities)))
    return rows.take(np.resize(rng.choice(rows.n_rows, count, replace=False, p=probabilities), k))


def gaussian(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """Draws from the normal distribution with the rows' mean and covariance (a sample's, for many rows).

    A sum of centred rows times independent normal numbers has that distribution, so no d × d matrix is factored.
    """
    xp = rows.place.xp
    mean = rows.moments().mean
    if rows.n_rows > _GAUSSIAN_ROWS:
        picks, weights = draw_by_weight(rows, rng.random(_GAUSSIAN_ROWS)), np.ones(_GAUSSIAN_ROWS)
    else:
        picks, weights = np.arange(rows.n_rows), rows.host_weights()
    factors = np.sqrt(weights / weights.sum())
    centers = xp.broadcast_to(mean, (k, rows.n_columns))
    for span in spans(len(picks), (1 << 22) // max(k, rows.n_columns)):
        noise = rng.standard_normal((k, span.stop - span.start)) * factors[span]
        centers = centers + rows.engine.multiply(rows.place.put(noise), rows.take(picks[span]) - mean)
    return xp.astype(centers, rows.dtype)


RANDOM_STARTS: dict[str, Callable[[Rows, RowTracker, int, np.random.Generator, Progress], Array]] = {
    "k-means++": plus_plus,
    "k-means||": parallel_plus_plus,
    "random": random_rows,
    "gaussian": gaussian,
}


def given_start(rows: Rows, init: Any, k: int, dtype: Any) -> Array:
    """The user's centres, or the means of the user's partition."""
    centers = as_floats(init, "init")
    given = to_host(centers)
    if given.shape == (rows.n_rows,):
        return rows.place.xp.astype(_partition_means(rows, given, k), dtype)
    if given.shape != (k, rows.n_columns):
        raise ValueError(
            f"init has shape {given.shape}. Centres must have shape ({k}, {rows.n_columns}), to match "
            f"n_clusters and the columns of X; a partition must have shape ({rows.n_rows},)."
        )
    limit = min(float(rows.place.xp.finfo(dtype).max), 1e150)
    if not float(np.abs(given).max()) <= limit:
        row, column = np.argwhere(~(np.abs(given) <= np.float64(limit)))[0]
        raise ValueError(f"init has {given[row, column]} at row {row}, column {column}, which is out of range.")
    return rows.place.put(centers, dtype)


def _partition_means(rows: Rows, partition: HostArray, k: int) -> Array:
    for row in np.flatnonzero(~((partition >= 0) & (partition < k) & (partition == np.floor(partition))))[:1]:
        raise ValueError(
            f"A partition numbers its clusters from 0 to {k - 1}, but init has {partition[row]:g} at row {row}."
        )
    return Partition.of(rows, partition.astype(np.int32), k).means
