"""Whole k-means jobs on rows: the best of several runs, and applying the centres."""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, block_rows, copy_of, spans, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine.protocol import WEIGHT, Clusters
from xpcluster.kmeans.breathing import MOST_CLUSTERS, Breathing, sample_for_search
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.starts import RANDOM_STARTS, given_start
from xpcluster.progress import Progress
from xpcluster.rows import Block, Rows


class Fit(NamedTuple):
    centers: Array
    labels: Array
    costs: list[float]  # of the start and of each iteration
    sizes: HostArray  # each cluster's weight


def fit_kmeans(
    rows: Rows,
    k: int,
    init: Any,
    n_runs: int,
    refine: bool,
    stopping: Stopping,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    tracker, is_random, best = rows.tracker(), isinstance(init, str), None

    def finished(clusters: Clusters, costs: list[float]) -> Fit:
        if is_random:
            clusters, _ = number_by_weight(clusters, rows, tracker)
        sizes = to_host(clusters.sums[:, WEIGHT]).copy()
        return Fit(copy_of(clusters.centers), rows.gather(tracker.labels()), costs, sizes)

    for run in range(n_runs):
        progress.prefix = f"k-means run {run + 1}/{n_runs}, " if n_runs > 1 else "k-means "
        start = (
            RANDOM_STARTS[init](rows, tracker, k, rng, progress)
            if is_random
            else given_start(rows, init, k, rows.dtype)
        )
        clusters, costs = lloyd(rows, tracker, start, stopping, progress)
        if best is None or beats(costs[-1], best.costs[-1]):
            best = finished(clusters, costs)
    assert best is not None
    left = stopping.max_iter - len(best.costs)
    if not refine or left < 0 or not 1 < k <= MOST_CLUSTERS or not best.costs[-1]:
        return best
    progress.prefix = "k-means "
    if n_runs > 1:
        tracker.assign(best.centers)
    sample = sample_for_search(rows, tracker, best.centers, best.sizes, rng)
    found = Breathing(sample, k + 5 + k // 20, rng).improve(to_host(best.centers), progress)
    if found is not None:
        clusters, costs = lloyd(
            rows, tracker, rows.place.put(found, rows.dtype), stopping._replace(max_iter=left), progress
        )
        if beats(costs[-1], best.costs[-1]) and not clusters.n_empty:
            return finished(clusters, best.costs + [cost for cost in costs if cost < best.costs[-1]])
    return best


def beats(cost: float, best: float) -> bool:
    """By more than rounding, or engines would keep different runs of equal cost."""
    return cost < best - 1e-9 * abs(best)


def nearest_centers(rows: Rows, centers: Array) -> Array:
    rows, centers = _in_common_type(rows, centers)
    return rows.gather(rows.tracker().nearest_labels(centers))


def inertia(rows: Rows, centers: Array) -> float:
    rows, centers = _in_common_type(rows, centers)
    _, distances = rows.tracker().nearest(centers)
    return require_finite(
        sum(rows.map(lambda block, squared: float(rows.place.xp.sum(block.weighted(squared))), distances))
    )


def center_distances(rows: Rows, centers: Array, distance: Distance, dtype: Any) -> Array:
    """The (N, K) distances between images."""
    xp, k, centers = rows.place.xp, centers.shape[0], rows.place.put(centers)

    def measure(block: Block) -> Array:
        result = rows.place.empty((block.values.shape[0], k), dtype)
        for span in spans(result.shape[0], block_rows(result, k)):
            result[span, :] = xp.astype(
                rows.engine.distances(distance, block.values[span, :], centers, precise=centers.dtype == xp.float64),
                dtype,
            )
        require_finite(float(xp.max(result)))
        return result

    return rows.gather(rows.map(measure))


def _in_common_type(rows: Rows, centers: Array) -> tuple[Rows, Array]:
    """Neither side is rounded, or labels would not be those of the stored values."""
    xp, centers = rows.place.xp, rows.place.put(centers)
    dtype = xp.result_type(rows.dtype, centers.dtype)
    if dtype != rows.dtype:
        rows = rows.with_values(lambda values: xp.astype(values, dtype))
    return rows, xp.astype(centers, dtype)
