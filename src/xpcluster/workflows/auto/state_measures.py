"""How far each part of a recording lies from the states, judged on the features of its windows."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.workflows.auto.gaps import partial_squares


def state_distances(points: Array, state_means: HostArray) -> HostArray:
    """From each segment's point to each state's mean, in the coordinates that the point has."""
    place = Place.of(points)
    blocks = (points[span, :] for span in spans(points.shape[0], block_rows(points, max(state_means.shape))))
    squares = [to_host(partial_squares(block, place.xp.isnan(block), place.put(state_means))) for block in blocks]
    return np.sqrt(np.concatenate(squares), dtype=np.float64)
