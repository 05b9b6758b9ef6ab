"""The symmetric neighbour graph, and its normalised form."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.density.points import Points
from xpcluster.engine.protocols.graphs import Graph
from xpcluster.runtime.progress import Progress


def nearest_others(points: Points, count: int, progress: Progress) -> HostArray:
    """For each point, the `count` nearest other points."""
    neighbors = np.empty((points.count, count), np.intp)
    for some in progress.batches("neighbours", np.arange(points.count), points.count):
        found, distances = points.index.k_nearest(some, count + 1)
        require_finite(distances.max())
        # Distinct rows can be at distance 0, as under the cosine distance, so a point is not always its own first.
        is_other = found != some[:, None]
        is_other[is_other.all(axis=1), -1] = False
        neighbors[some] = found[is_other].reshape(len(some), count)
    return neighbors


def normalized_graph(neighbors: HostArray) -> tuple[Graph, HostArray]:
    """The matrix A scaled to D^(−1/2) A D^(−1/2), and the square roots of the degrees in D.

    `neighbors` lists some other rows for each row. An entry of A is 1 if two rows list each other, and ½ if one does.
    """
    n = len(neighbors)
    own = np.arange(n)[:, None]
    cells, counts = np.unique([own * n + neighbors, neighbors.astype(np.int64) * n + own], return_counts=True)
    rows, columns = np.divmod(cells, n)
    roots = np.sqrt(np.bincount(rows, counts / 2))
    starts = np.searchsorted(rows, np.arange(n + 1))
    return Graph(starts, columns, counts / 2 / (roots[rows] * roots[columns])), roots
