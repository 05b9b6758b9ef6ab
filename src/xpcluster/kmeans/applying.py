"""Measuring a block of rows against fitted centres."""

from xpcluster.backend.arrays import Array, block_rows, in_common_type, spans
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.rows import Block


def nearest_centers(centers: Array, block: Block) -> Array:
    X, centers = in_common_type(block.values, block.place.put(centers))
    return block.engine.tracker(X, None).nearest_labels(centers)


def inertia(centers: Array, block: Block) -> float:
    X, centers = in_common_type(block.values, block.place.put(centers))
    return total_cost(block, block.engine.tracker(X, None).nearest(centers)[1])


def total_cost(block: Block, costs: Array) -> float:
    return require_finite(float(block.place.xp.sum(block.weighted(costs))))


def center_distances(block: Block, transformed: Array, centers: Array, distance: Distance) -> Array:
    """The (N, K) distances from the transformed rows to the centres, in the block's type."""
    xp, k, centers = block.place.xp, centers.shape[0], block.place.put(centers)
    result = block.place.empty((block.n_rows, k), block.values.dtype)
    for span in spans(block.n_rows, block_rows(result, k)):
        found = block.engine.distances(distance, transformed[span, :], centers, precise=centers.dtype == xp.float64)
        result[span, :] = xp.astype(found, result.dtype, copy=False)
    require_finite(float(xp.max(result)))
    return result
