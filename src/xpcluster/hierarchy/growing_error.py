"""Following the clustering error up a tree."""

import numpy as np

from xpcluster.backend.arrays import HostArray, as_float64
from xpcluster.distances import Distance
from xpcluster.rows import Rows, measuring
from xpcluster.runtime.progress import Progress

# A running sum differs from a fresh one by rounding, and that must not change where merging stops.
ERROR_SLACK = 1 + 1e-12


def merges_within(rows: Rows, distance: Distance, tree: HostArray, max_error: float, progress: Progress) -> int:
    """How many merges of `tree` (all or its first rows) come before one that lifts the error above `max_error`.

    The error can also fall, so it is measured after every merge, on the rows of the new cluster only.
    """
    n, place = rows.n_rows, rows.place
    X = rows.whole()
    weights = rows.host_weights()
    starts, stops = _leaf_spans(tree, n)
    order = np.argsort(starts[:n])
    transformed = measuring.transformed_rows(rows, distance).take(order)
    ordered_weights = place.put(weights[order])
    labels = place.zeros(n, place.xp.int32)
    limit = max_error * weights.sum() * ERROR_SLACK
    clusters: dict[int, tuple[float, HostArray, float]] = {}  # The weight, mean and error sum of each union.
    total = 0.0
    for step, sides in enumerate(tree[:, :2].astype(np.intp).tolist()):
        progress.show("errors", step, len(tree))
        parts = (clusters.pop(side) if side >= n else (weights[side], as_float64(X[side, :]), 0.0) for side in sides)
        (light, light_mean, light_error), (heavy, mean, heavy_error) = sorted(parts, key=lambda part: part[0])
        mean = mean + (light_mean - mean) * float(light / (light + heavy))
        span = slice(starts[n + step], stops[n + step])
        own = rows.engine.own_distances(
            distance, transformed[span, :], distance.transformed_means(mean[None, :]), labels[span]
        )
        error = float(place.xp.sum(own * ordered_weights[span]))
        clusters[n + step] = light + heavy, mean, error
        total += error - light_error - heavy_error
        if total > limit:
            return step
    return len(tree)


def _leaf_spans(tree: HostArray, n: int) -> tuple[list[int], list[int]]:
    """Where each cluster's rows lie, in an order that keeps every cluster together."""
    sizes = [1] * n + tree[:, 3].astype(np.intp).tolist()
    starts = [-1] * (n + len(tree))
    free = 0
    sides = tree[:, :2].astype(np.intp).tolist()
    for cluster in reversed(range(len(starts))):
        if starts[cluster] < 0:
            starts[cluster], free = free, free + sizes[cluster]
        if cluster >= n:
            left, right = sides[cluster - n]
            starts[left], starts[right] = starts[cluster], starts[cluster] + sizes[left]
    return starts, [start + size for start, size in zip(starts, sizes, strict=True)]
