"""Single linkage: the minimum spanning tree, by Borůvka's rounds."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.neighbors import NeighborIndex
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress

_SAMPLE_STRIDE = 32


def spanning_tree(index: NeighborIndex, n: int, progress: Progress) -> Merges:
    """The n − 1 edges, sorted by length. In each round, every group of rows takes its shortest edge to another.

    A row's distance to the other groups can only grow. So a row whose neighbour has joined its group searches
    again only if its last distance is below the shortest edge that its group knows.
    """
    groups = np.arange(n)
    count = n
    neighbors = np.full(n, -1)
    distances = np.zeros(n)
    rounds = []
    while count > 1:
        progress.show("merges", n - count, n - 1)
        neighbors[groups[neighbors] == groups] = -1
        # In large groups a sample of rows searches first. The edges that it finds limit the search of the others.
        for stride in (_SAMPLE_STRIDE, 1) if count * _SAMPLE_STRIDE < n else (1,):
            limits = _shortest(groups, count, neighbors, distances)[groups]
            searching = np.flatnonzero((neighbors < 0) & (distances < limits))[::stride]
            for rows in progress.batches("neighbours", searching, n):
                neighbors[rows], distances[rows] = index.nearest_in_other_group(rows, groups, limits[rows])
        shortest = _shortest(groups, count, neighbors, distances)
        require_finite(shortest.max())
        best = np.flatnonzero((neighbors >= 0) & (distances == shortest[groups]))
        exits = np.empty(count, np.intp)  # For each group, the row at which its shortest edge starts.
        exits[groups[best]] = best
        roots = _roots(groups[neighbors[exits]])
        is_root = roots == np.arange(count)
        edges = exits[~is_root]
        rounds.append(Merges(edges, neighbors[edges], distances[edges]))
        groups = (np.cumsum(is_root) - 1)[roots][groups]
        count -= len(edges)
    return Merges.join(rounds).by_height()


def _shortest(groups: HostArray, count: int, neighbors: HostArray, distances: HostArray) -> HostArray:
    """The length of the shortest known edge out of each group."""
    shortest = np.full(count, np.inf)
    np.minimum.at(shortest, groups, np.where(neighbors < 0, np.inf, distances))
    return shortest


def _roots(targets: HostArray) -> HostArray:
    """For each group, the root of the tree that it joins, where `targets` gives the group that each points to.

    Following the targets always ends in a cycle of equally long edges. The lowest group in that cycle is the root,
    and its edge is left out.
    """
    lowest = np.arange(len(targets))
    for _ in range(len(targets).bit_length()):
        lowest, targets = np.minimum(lowest, lowest[targets]), targets[targets]
    return lowest[targets]
