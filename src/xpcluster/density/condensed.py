"""HDBSCAN's condensed tree, in which only a split into large parts makes new clusters.

The tree is read from the top down, as the height falls. The density at a height is its reciprocal.
"""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime.loops import compiled_loop

ROOT = 0


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and each cluster has a higher number than its parent."""

    parents: HostArray  # For each cluster. The root is its own parent.
    births: HostArray  # For each cluster, the height at which it splits from its parent. The root's is infinite.
    sizes: HostArray  # For each cluster, its rows at birth.
    last_clusters: HostArray  # For each row, the last cluster that holds it.
    exits: HostArray  # For each row, the height at which it leaves that cluster.

    def deaths(self) -> HostArray:
        """The height at which each cluster splits or loses its last rows."""
        deaths = np.full(len(self.parents), np.inf)
        np.minimum.at(deaths, self.last_clusters, self.exits)
        np.minimum.at(deaths, self.parents, self.births)
        return deaths

    def stabilities(self) -> HostArray:
        """Each cluster's excess of mass: the sum over its rows of the range of density in which it holds them."""
        count = len(self.parents)
        at_birth = 1 / self.births
        with np.errstate(divide="ignore", over="ignore"):  # Equal rows leave at height 0, where density is infinite.
            of_rows = 1 / self.exits - at_birth[self.last_clusters]
        of_children = (at_birth - at_birth[self.parents]) * self.sizes
        return np.bincount(self.last_clusters, of_rows, count) + np.bincount(self.parents, of_children, count)

    def outlier_scores(self) -> HostArray:
        """GLOSH: one minus a row's density as a share of the peak density in or below its last cluster.

        Infinite densities do not count as peaks, or a few equal rows would give all others a score of 1.
        """
        lowest = np.full(len(self.parents), np.inf)
        np.minimum.at(lowest, self.last_clusters, np.where(self.exits > 0, self.exits, np.inf))
        _pass_least_up(self.parents, lowest)
        return 1 - density_shares(self.exits, lowest[self.last_clusters])


def density_shares(heights: HostArray, peak_heights: HostArray) -> HostArray:
    """The density at each height as a share of the density at its peak, and at most 1."""
    return np.divide(peak_heights, heights, out=np.ones(len(heights)), where=heights > peak_heights)


def condense(tree: HostArray, min_cluster_size: int) -> CondensedTree:
    """Condense a linkage matrix. Merges of equal height count as one split into several parts."""
    n = len(tree) + 1
    most_clusters = 2 * (n // min_cluster_size) + 1
    parents = np.zeros(most_clusters, np.intp)
    births = np.full(most_clusters, np.inf)
    sizes = np.full(most_clusters, float(n))
    clusters = np.zeros(2 * n - 1, np.intp)
    exits = np.full(2 * n - 1, -1.0)
    large_parts = np.zeros(n - 1, np.intp)
    _count_large_parts(tree, min_cluster_size, large_parts)
    count = _descend(tree, min_cluster_size, large_parts, parents, births, sizes, clusters, exits)
    return CondensedTree(parents[:count], births[:count], sizes[:count], clusters[:n], exits[:n])


@compiled_loop
def _count_large_parts(tree: HostArray, min_cluster_size: int, large_parts: HostArray) -> None:
    """For each merge, the parts of at least `min_cluster_size` rows that it and the tied merges below it join."""
    n = len(tree) + 1
    for step in range(n - 1):
        for side in range(2):
            below = int(tree[step, side]) - n
            if below >= 0 and tree[below, 2] == tree[step, 2]:
                large_parts[step] += large_parts[below]
            elif below >= 0 and tree[below, 3] >= min_cluster_size:
                large_parts[step] += 1


@compiled_loop
def _descend(
    tree: HostArray,
    min_cluster_size: int,
    large_parts: HostArray,
    parents: HostArray,
    births: HostArray,
    sizes: HostArray,
    clusters: HostArray,
    exits: HostArray,
) -> int:
    """Give each node its cluster, and its exit once it has left that cluster. Returns the number of clusters."""
    n = len(tree) + 1
    count = 1
    for step in range(n - 2, -1, -1):
        height = tree[step, 2]
        for side in range(2):
            node = int(tree[step, side])
            below = node - n
            clusters[node] = clusters[n + step]
            if exits[n + step] >= 0:
                exits[node] = exits[n + step]
            elif below >= 0 and tree[below, 2] == height:
                large_parts[below] = large_parts[step]
            elif below < 0 or tree[below, 3] < min_cluster_size:
                exits[node] = height
            elif large_parts[step] > 1:
                parents[count] = clusters[node]
                births[count] = height
                sizes[count] = tree[below, 3]
                clusters[node] = count
                count += 1
    return count


@compiled_loop
def _pass_least_up(parents: HostArray, values: HostArray) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        values[parents[cluster]] = min(values[parents[cluster]], values[cluster])
