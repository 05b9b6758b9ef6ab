"""Minimum spanning trees and connected components of the points in an index, by Borůvka's rounds."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.neighbors import NeighborIndex, NeighborQueries
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.loops import compiled_loop
from xpcluster.runtime.progress import Progress

_SAMPLE_STRIDE = 32


def spanning_tree(index: NeighborIndex, n: int, progress: Progress, cores: HostArray | None = None) -> Merges:
    """The n − 1 edges, sorted by length. In each round, every group of rows takes its shortest edge to another.

    With `cores`, an edge's length is the mutual reachability distance max(distance, core a, core b). That has many
    ties, so edges of one length are ordered by their plain distance and then by their rows' numbers. The tree and
    the order of its edges are then the same on every engine. Each edge starts at its lower row.
    """
    groups = np.arange(n)
    count = n
    edges = _Edges(index, n) if cores is None else _ReachabilityEdges(index, cores)
    rounds = []
    while count > 1:
        progress.show("merges", n - count, n - 1)
        exits = edges.shortest_exits(groups, count, progress)
        roots = _roots(groups[edges.neighbors[exits]])
        is_root = roots == np.arange(count)
        starts = exits[~is_root]
        rounds.append(edges.take(starts))
        groups = (np.cumsum(is_root) - 1)[roots][groups]
        count -= len(starts)
    return edges.in_order(Merges.join(rounds))


def components_within(index: NeighborQueries, is_marked: HostArray, radius: float, progress: Progress) -> HostArray:
    """The connected components of the marked points, where those within the radius of each other are connected.

    Components are numbered from 0 in the order of their first rows, and the other points get −1. In each round, every
    point joins the nearest other group within the radius. A point that finds none never searches again.
    """
    n = len(is_marked)
    groups = np.arange(n)
    cores = np.where(is_marked, 0.0, np.inf)
    neighbors = np.full(n, -1)
    is_open = is_marked.copy()
    while is_open.any():
        # One group need not search, because the others find every edge that leads to it.
        largest = np.bincount(groups[is_open]).argmax()
        searching = np.flatnonzero(is_open & (groups != largest))
        for rows in progress.batches("components", searching, n):
            neighbors[rows] = index.nearest_reachable(rows, groups, cores, np.full(len(rows), radius)).neighbors
        is_open[searching] = neighbors[searching] >= 0
        starts = searching[is_open[searching]]
        if not len(starts):
            break
        groups = lowest_linked(groups, starts, neighbors[starts])
    is_first = is_marked & (groups == np.arange(n))
    return np.where(is_marked, (np.cumsum(is_first) - 1)[groups], -1)


@compiled_loop
def lowest_linked(groups: HostArray, starts: HostArray, ends: HostArray) -> HostArray:
    """The groups after these links, by union-find. A group is named by its lowest row."""
    parents = groups.copy()
    for link in range(len(starts)):
        a, b = starts[link], ends[link]
        while parents[a] != parents[b]:
            if parents[a] < parents[b]:
                a, b = b, a
            above = parents[a]
            parents[a] = parents[b]
            a = above
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]
    return parents


class _Edges:
    """Each row's shortest edge to another group, as far as it is needed.

    That edge can only grow. So a row whose neighbour has joined its group keeps its length as a lower bound, and
    searches again only if this is below the shortest edge that its group knows.
    """

    def __init__(self, index: NeighborIndex, n: int) -> None:
        self._index = index
        self.neighbors = np.full(n, -1)
        self._lengths = np.zeros(n)

    def shortest_exits(self, groups: HostArray, count: int, progress: Progress) -> HostArray:
        """For each of the `count` groups, the row at which its shortest edge starts."""
        n, neighbors, lengths = len(groups), self.neighbors, self._lengths
        neighbors[groups[neighbors] == groups] = -1
        # In large groups a sample of rows searches first. The edges that it finds limit the search of the others.
        for stride in (_SAMPLE_STRIDE, 1) if count * _SAMPLE_STRIDE < n else (1,):
            limits = _shortest(groups, count, neighbors, lengths)[groups]
            searching = np.flatnonzero((neighbors < 0) & self._may_win(limits))[::stride]
            for rows in progress.batches("neighbours", searching, n):
                self._search(rows, groups, limits[rows])
        shortest = _shortest(groups, count, neighbors, lengths)
        require_finite(shortest.max())
        return self._settle_ties(np.flatnonzero((neighbors >= 0) & (lengths == shortest[groups])), groups, count)

    def take(self, starts: HostArray) -> Merges:
        """The edges that start at these rows, which become part of the tree."""
        return Merges(starts, self.neighbors[starts], self._lengths[starts])

    def in_order(self, tree: Merges) -> Merges:
        """All the edges that were taken, sorted."""
        return tree.by_height()

    def _may_win(self, limits: HostArray) -> HostArray:
        return self._lengths < limits

    def _search(self, rows: HostArray, groups: HostArray, limits: HostArray) -> None:
        self.neighbors[rows], self._lengths[rows] = self._index.nearest_in_other_group(rows, groups, limits)

    def _settle_ties(self, rows: HostArray, groups: HostArray, count: int) -> HostArray:
        """One of `rows` for each group."""
        exits = np.empty(count, np.intp)
        exits[groups[rows]] = rows
        return exits


class _ReachabilityEdges(_Edges):
    """Edges under the mutual reachability distance, of which no two rank equally."""

    def __init__(self, index: NeighborIndex, cores: HostArray) -> None:
        super().__init__(index, len(cores))
        self._cores = cores
        self._lengths[:] = cores
        self._distances = np.zeros(len(cores))
        self._taken_distances = [np.empty(0)]

    def take(self, starts: HostArray) -> Merges:
        self._taken_distances.append(self._distances[starts])
        return Merges(*self._ends(starts), self._lengths[starts])

    def in_order(self, tree: Merges) -> Merges:
        order = np.lexsort((tree.second, tree.first, np.concatenate(self._taken_distances), tree.heights))
        return Merges(*(part[order] for part in tree))

    def _may_win(self, limits: HostArray) -> HostArray:
        return self._lengths <= limits

    def _search(self, rows: HostArray, groups: HostArray, limits: HostArray) -> None:
        found = self._index.nearest_reachable(rows, groups, self._cores, limits)
        self.neighbors[rows] = found.neighbors
        self._lengths[rows] = np.where(found.neighbors < 0, np.nextafter(limits, np.inf), found.reachabilities)
        self._distances[rows] = found.distances

    def _settle_ties(self, rows: HostArray, groups: HostArray, count: int) -> HostArray:
        lower, higher = self._ends(rows)
        is_best = np.ones(len(rows), bool)
        for key in (self._distances[rows], lower.astype(np.float64), higher.astype(np.float64)):
            least = np.full(count, np.inf)
            np.minimum.at(least, groups[rows[is_best]], key[is_best])
            is_best &= key == least[groups[rows]]
        return super()._settle_ties(rows[is_best], groups, count)

    def _ends(self, rows: HostArray) -> tuple[HostArray, HostArray]:
        return np.minimum(rows, self.neighbors[rows]), np.maximum(rows, self.neighbors[rows])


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
