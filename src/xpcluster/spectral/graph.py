"""The symmetric neighbour graph, and its normalised form."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.graphs import Graph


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
