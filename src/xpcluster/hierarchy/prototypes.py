"""A few weighted points that stand for many rows."""

from operator import add

import numpy as np

from xpcluster.backend.arrays import HostArray, copy_of, to_host
from xpcluster.distances import Distance
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.plus_plus import plus_plus
from xpcluster.rows import Block, Rows, measuring
from xpcluster.runtime.progress import Progress

_STOPPING = Stopping(max_iter=10, tol=1e-2)  # The centres need only cover the rows, so a rough fit will do.


def prototypes(rows: Rows, distance: Distance, count: int, rng: np.random.Generator, progress: Progress) -> Rows:
    """K-means centres of the transformed rows, each weighted by the rows that are nearest to it by `distance`."""
    transformed = measuring.transformed_rows(rows, distance).persist()
    progress.prefix = "prototypes, "
    tracker = transformed.tracker()
    clusters, _ = lloyd(
        transformed, tracker, plus_plus(transformed, tracker, count, rng, progress), _STOPPING, progress
    )
    progress.prefix = ""
    points = rows.place.xp.astype(distance.restored(copy_of(clusters.centers)), rows.dtype)
    centers = distance.transformed_means(points)

    def weigh(block: Block) -> HostArray:
        nearest, _ = block.engine.closest(distance, block.values, block.place.put(centers))
        return np.bincount(to_host(nearest), None if block.weights is None else to_host(block.weights), count) * 1.0

    weights = transformed.reduce(weigh, add)
    return Rows([points], rows.engine, rows.place.put(weights)).subset(np.flatnonzero(weights))
