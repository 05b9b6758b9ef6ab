"""Distances between clusters that merge."""

from typing import Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.protocols.neighbors import InRounds


class Linkage(Protocol):
    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        """One cluster for each row. Takes 8 N² bytes."""

    def small_tree(self, distance: Distance, X: Array, linkage: str, weights: HostArray | None) -> HostArray | None:
        """If the rows are so few that the engine does it faster in one go: the (N − 1, 3) merges, in order.

        Each has a row of either side, and the height. Without weights, both sides have equal shares in a union.
        """

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        """Δᵀ Σ⁻¹ Δ and ln det Σ, where Δ is the gap between two means and Σ the mean of their covariances.

        `covariances` is (N, d) for diagonal ones, or (N, d, d).
        """
