"""Distances between clusters that merge. A cluster is named by the number of one of its rows."""

from collections.abc import Iterator
from typing import Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.protocols.neighbors import Found, MergeBatch


class Clusters(Protocol):
    """Clusters of which many pairs can merge at once."""

    def nearest(self, clusters: HostArray) -> Found:
        """For each of `clusters`, the nearest other cluster."""

    def merge(self, survivors: HostArray, absorbed: HostArray, shares: HostArray) -> None:
        """Merge disjoint pairs. Each union takes its survivor's number.

        `shares` are the absorbed clusters' shares of the unions, and are at most a half.
        """

    def merge_rest(self, heights: HostArray) -> Iterator[MergeBatch] | None:
        """A fast path for the rest of `hierarchy.rounds.merge_in_rounds`, or None if there is none.

        It gives all remaining merges in batches, a union after its parts. `heights` holds the height at which each
        cluster was formed, and is kept up to date. No union is lower than its parts.
        """
        return None


class Linkage(Protocol):
    def cluster_matrix(self, distance: Distance, X: Array, joining: Joining) -> Clusters:
        """One cluster for each transformed row, held as the matrix of all distances. It takes 8 N² bytes."""

    def small_tree(self, distance: Distance, X: Array, linkage: str, by_size: bool) -> HostArray | None:
        """A fast path for `hierarchy.linkage.find_merges` on a few unweighted rows, or None if it does not apply.

        It gives the (N − 1, 3) merges in order: a row of each side, and the height. If `by_size`, the two sides
        count in their union by their sizes. Otherwise they count equally.
        """

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        """Δᵀ Σ⁻¹ Δ and ln det Σ between one normal distribution and each of `others`.

        Δ is the difference of their means and Σ the mean of their covariances. `covariances` has shape
        (N, d, d), or (N, d) if they are diagonal.
        """
