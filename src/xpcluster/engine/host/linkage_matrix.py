"""Writing and reading SciPy's linkage matrix."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel, read_only


def linkage_matrix(first: HostArray, second: HostArray, heights: HostArray) -> HostArray:
    """SciPy's matrix, from one row of each side of each merge, in order."""
    matrix = np.empty((len(heights), 4))
    matrix[:, 0], matrix[:, 1], matrix[:, 2] = first, second, heights
    _name_clusters(matrix, np.arange(2 * len(heights) + 1))
    return matrix


def first_fault(matrix: HostArray) -> int:
    """The first row that does not merge two clusters that exist, at a height; or −1."""
    return _first_fault(read_only(matrix), np.zeros(2 * len(matrix) + 1, bool))


def clusters_after(matrix: HostArray, n_merges: int) -> HostArray:
    """A label from 0 for each leaf of a sound matrix."""
    labels = np.full(len(matrix) + 1 + n_merges, -1)
    _hand_down(read_only(matrix), labels)
    return labels[: len(matrix) + 1]


@kernel
def _first_fault(matrix: HostArray, is_merged: HostArray) -> int:
    for step in range(len(matrix)):
        for side in (matrix[step, 0], matrix[step, 1]):
            if not 0 <= side <= len(matrix) + step or side % 1 or is_merged[int(side)] or np.isnan(matrix[step, 2]):
                return step
            is_merged[int(side)] = True
    return -1


@kernel
def _hand_down(matrix: HostArray, labels: HostArray) -> None:
    n, count = len(matrix) + 1, 0
    for cluster in range(labels.size - 1, -1, -1):
        if labels[cluster] < 0:
            labels[cluster], count = count, count + 1
        if cluster >= n:
            labels[int(matrix[cluster - n, 0])] = labels[int(matrix[cluster - n, 1])] = labels[cluster]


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
