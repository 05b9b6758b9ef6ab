"""Products with the sparse matrix of a graph."""

from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray, Place


class Graph(NamedTuple):
    """A square matrix in compressed sparse rows, on the host. Every row has at least one entry."""

    starts: HostArray  # (N + 1,): where each row's entries begin
    columns: HostArray
    values: HostArray  # float64


class GraphProduct(Protocol):
    def __call__(self, vectors: Array, scale: float = 1.0, shift: float = 0.0, minus: Array | None = None) -> Array:
        """scale · A @ vectors + shift · vectors − minus, in a new array. The arrays are (N, width) and float64.

        This is a whole step of a three-term recurrence, so that an engine can make it in one pass.
        """


class Graphs(Protocol):
    def graph_product(self, graph: Graph, place: Place) -> GraphProduct:
        """The product with the graph's matrix A, for vectors in that place."""
