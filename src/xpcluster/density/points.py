"""The distinct rows of a table, and their neighbour index."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, spans
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import NeighborQueries
from xpcluster.hierarchy.leaves import representatives
from xpcluster.hierarchy.linkage import require_symmetric
from xpcluster.rows import Rows, measuring
from xpcluster.runtime.progress import Progress

_NEIGHBORS_AT_ONCE = 1 << 21


class Points:
    """Equal rows become one point. They then always share a label, and many of them do not slow a search.

    Points are numbered in the order of their first rows. A row of weight 0 is a point like any other.
    """

    def __init__(self, rows: Rows, distance: Distance) -> None:
        unweighted = Rows([rows.whole()], rows.engine)
        self.transformed_rows = measuring.transformed_rows(unweighted, distance)
        require_symmetric(self.transformed_rows, distance)
        represented_by = representatives(unweighted, self.transformed_rows, distance)
        is_first = represented_by == np.arange(rows.n_rows)
        self.first_rows = np.flatnonzero(is_first)
        self.of_rows = (np.cumsum(is_first) - 1)[represented_by]
        self.count = len(self.first_rows)
        self.weights = np.bincount(self.of_rows, rows.host_weights())
        transformed = self.transformed_rows.subset(self.first_rows).whole()
        self.index = rows.engine.neighbor_index(distance.without_transform(), transformed)


def core_distances(
    index: NeighborQueries, queries: Array, counts: HostArray, min_samples: int, progress: Progress
) -> tuple[HostArray, HostArray, HostArray]:
    """The radius about each query that holds `min_samples` rows; its nearest point; and the distance to that.

    `counts` gives the number of rows at each point.
    """
    k = min(max(min_samples, 1), len(counts))
    has_repeats = counts.max() > 1
    n = queries.shape[0]
    cores, nearest, gaps = np.empty(n), np.empty(n, np.intp), np.empty(n)
    for batch in progress.batches("core distances", range(n), len(counts)):
        for span in spans(len(batch), _NEIGHBORS_AT_ONCE // k):
            part = slice(batch[span].start, batch[span].stop)
            neighbors, distances = index.k_nearest(queries[part, ...], k)
            last = (np.cumsum(counts[neighbors], axis=1) >= min_samples).argmax(axis=1) if has_repeats else k - 1
            cores[part] = distances[np.arange(len(distances)), last]
            nearest[part] = neighbors[:, 0]
            gaps[part] = distances[:, 0]
    return cores, nearest, gaps
