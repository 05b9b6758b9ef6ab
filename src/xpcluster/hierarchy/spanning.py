"""Single linkage: the minimum spanning tree, by Borůvka's rounds."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.neighbors import Centroids
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress

_SCOUT_STRIDE = 32


def spanning_tree(points: Centroids, n: int, progress: Progress) -> Merges:
    """In each round every group takes its shortest way out.

    A row's distance to other groups only grows, so it searches again only if its last could be the shortest.
    """
    groups, count, rounds = np.arange(n), n, []
    neighbors, distances = np.full(n, -1), np.zeros(n)
    while count > 1:
        progress.show("merges", n - count, n - 1)
        neighbors[groups[neighbors] == groups] = -1
        # In large groups a few rows go first, and what they find spares the rest most of their search.
        for stride in (_SCOUT_STRIDE, 1) if count * _SCOUT_STRIDE < n else (1,):
            limits = _shortest(groups, count, neighbors, distances)[groups]
            for rows in progress.batches(
                "neighbours", np.flatnonzero((neighbors < 0) & (distances < limits))[::stride], n
            ):
                neighbors[rows], distances[rows] = points.nearest_outside(rows, groups, limits[rows])
        shortest, exits = _shortest(groups, count, neighbors, distances), np.empty(count, np.intp)
        require_finite(shortest.max())
        best = np.flatnonzero((neighbors >= 0) & (distances == shortest[groups]))
        exits[groups[best]] = best
        roots = _roots(groups[neighbors[exits]])
        is_root = roots == np.arange(count)
        edges = exits[~is_root]
        rounds.append(Merges(edges, neighbors[edges], distances[edges]))
        groups, count = (np.cumsum(is_root) - 1)[roots][groups], count - len(edges)
    return Merges.join(rounds).by_height()


def _shortest(groups: HostArray, count: int, neighbors: HostArray, distances: HostArray) -> HostArray:
    shortest = np.full(count, np.inf)
    np.minimum.at(shortest, groups, np.where(neighbors < 0, np.inf, distances))
    return shortest


def _roots(targets: HostArray) -> HostArray:
    """Following `targets` ends in a cycle of equal edges. Its lowest member gives up its edge, and is the root."""
    lowest = np.arange(len(targets))
    for _ in range(len(targets).bit_length()):
        lowest, targets = np.minimum(lowest, lowest[targets]), targets[targets]
    return lowest[targets]
