"""Naming a tree's clusters as SciPy does."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.jit import helper, kernel


def linkage_matrix(first: HostArray, second: HostArray, heights: HostArray) -> HostArray:
    """SciPy's matrix, from one row of each side of each merge, in order."""
    matrix = np.empty((len(heights), 4))
    matrix[:, 0], matrix[:, 1], matrix[:, 2] = first, second, heights
    _name_clusters(matrix, np.arange(2 * len(heights) + 1))
    return matrix


@helper
def _root(parents: HostArray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _name_clusters(matrix: HostArray, parents: HostArray) -> None:
    n = len(matrix) + 1
    for step, merge in enumerate(matrix):
        left, right = _root(parents, np.intp(merge[0])), _root(parents, np.intp(merge[1]))
        merge[0], merge[1], merge[3] = min(left, right), max(left, right), 0
        for side in (left, right):
            parents[side] = n + step
            merge[3] += 1 if side < n else matrix[side - n, 3]
