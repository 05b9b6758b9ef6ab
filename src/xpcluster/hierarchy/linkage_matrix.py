"""Writing and reading SciPy's linkage matrix."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime.loops import compiled_loop


def linkage_matrix(first: HostArray, second: HostArray, heights: HostArray) -> HostArray:
    """SciPy's matrix for merges that are given in order, each by one row of either side and its height."""
    matrix = np.empty((len(heights), 4))
    matrix[:, 0] = first
    matrix[:, 1] = second
    matrix[:, 2] = heights
    _number_clusters(matrix, np.arange(2 * len(heights) + 1))
    return matrix


def first_invalid_row(matrix: HostArray) -> int:
    """The first row that does not merge two existing clusters, or whose height is NaN; −1 if there is none."""
    return _first_invalid_row(matrix, np.zeros(2 * len(matrix) + 1, bool))


def clusters_after(matrix: HostArray, n_merges: int) -> HostArray:
    """A label from 0 for each leaf of a valid matrix, once its first `n_merges` merges are made."""
    labels = np.full(len(matrix) + 1 + n_merges, -1)
    _pass_labels_down(matrix, labels)
    return labels[: len(matrix) + 1]


@compiled_loop
def _first_invalid_row(matrix: HostArray, is_merged: HostArray) -> int:
    for step in range(len(matrix)):
        if np.isnan(matrix[step, 2]):
            return step
        for side in (matrix[step, 0], matrix[step, 1]):
            if not 0 <= side <= len(matrix) + step or side != int(side) or is_merged[int(side)]:
                return step
            is_merged[int(side)] = True
    return -1


@compiled_loop
def _pass_labels_down(matrix: HostArray, labels: HostArray) -> None:
    """Going from the top down, a cluster with no label takes a new one, and each gives its label to its parts."""
    n = len(matrix) + 1
    n_labels = 0
    for cluster in range(labels.size - 1, -1, -1):
        if labels[cluster] < 0:
            labels[cluster] = n_labels
            n_labels += 1
        if cluster >= n:
            labels[int(matrix[cluster - n, 0])] = labels[cluster]
            labels[int(matrix[cluster - n, 1])] = labels[cluster]


@compiled_loop
def _number_clusters(matrix: HostArray, parents: HostArray) -> None:
    """Replace each merge's two rows with the numbers of their clusters, by union-find, and fill in the sizes."""
    n = len(matrix) + 1
    for step in range(len(matrix)):
        size = 0.0
        for side in range(2):
            cluster = int(matrix[step, side])
            while parents[cluster] != cluster:
                parents[cluster] = parents[parents[cluster]]
                cluster = parents[cluster]
            parents[cluster] = n + step
            matrix[step, side] = cluster
            size += 1 if cluster < n else matrix[cluster - n, 3]
        if matrix[step, 0] > matrix[step, 1]:
            matrix[step, 0], matrix[step, 1] = matrix[step, 1], matrix[step, 0]
        matrix[step, 3] = size
