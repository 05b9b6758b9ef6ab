"""Distances between rows, by any formula.

Results are float64. Except in `transformed`, X, Y and the centres have been through the distance's transform.
"""

from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance


class Runs(NamedTuple):
    """Consecutive rows that belong together, as host arrays."""

    numbers: HostArray  # each row's run, rising from 0 in steps of one
    weights: HostArray


class Pairwise(Protocol):
    def transformed(self, distance: Distance, X: Array) -> Array:
        """`distance.transformed(X)` for many rows, in bounded blocks."""

    def distances(self, distance: Distance, X: Array, Y: Array, precise: bool = True) -> Array:
        """From each row of X to each of Y, in a new array. Unless `precise`, the rows' own accuracy will do."""

    def own_distances(self, distance: Distance, X: Array, centers: Array, labels: Array) -> Array:
        """From each row to the centre that its int32 label names."""

    def closest(self, distance: Distance, X: Array, centers: Array) -> tuple[Array, Array]:
        """Each row's nearest centre as int32, the lowest in a tie, and the distance to it."""

    def run_sums(self, matrix: Array, rows: Runs, columns: Runs) -> tuple[Array, Array]:
        """Weighted sums of each row over each run of columns, and of each column over each run of rows."""
