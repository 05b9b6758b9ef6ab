"""The symmetric neighbour graph, and its normalised form."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.density.points import Points
from xpcluster.engine.protocols.graphs import Graph
from xpcluster.hierarchy.spanning import lowest_linked
from xpcluster.neighbors.searching import Searcher
from xpcluster.runtime.progress import Progress


def nearest_others(points: Points, count: int, progress: Progress) -> HostArray:
    """For each point, the `count` nearest other points, or all the others if they are fewer."""
    if points.count == 1:
        return np.empty((1, 0), np.intp)
    searcher = Searcher(points.index, points.count, np.arange(points.count), skips_self=True, progress=progress)
    return searcher.k_nearest(min(count, points.count - 1))[0]


def connected_components(neighbors: HostArray) -> HostArray:
    """The component of each point. Components are numbered from 0, in the order of their first points."""
    points = np.arange(len(neighbors))
    lowest = lowest_linked(points, points.repeat(neighbors.shape[1]), neighbors.ravel())
    return (np.cumsum(lowest == points) - 1)[lowest]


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
