"""From a tree to labels."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_floats, as_weights, checked_n_clusters, real_number
from xpcluster.hierarchy.linkage_matrix import clusters_after, first_invalid_row
from xpcluster.numbering import falling_weight_numbers


def cut(Z: Any, n_clusters: int | None = None, height: float | None = None, *, sample_weight: Any = None) -> HostArray:
    """The clusters that a tree has once it stops merging.

    Merges are taken in order, so the cut is also correct for trees whose heights can fall.

    Parameters
    ----------
    Z : array of shape (N − 1, 4)
        A linkage matrix, from `linkage` or from SciPy.
    n_clusters : int, optional
        Stop with this many clusters left.
    height : float, optional
        Stop before the first merge above it. If both are given, the first that is reached applies. If neither
        is given, two clusters are left.
    sample_weight : array of shape (N,), optional
        Used only to number the clusters.

    Returns
    -------
    labels : int32 NumPy array of shape (N,)
        Numbered from 0 by falling total weight, then by first row.
    """
    tree = checked_tree(Z)
    n = count = len(tree) + 1
    if n_clusters is not None or height is None:
        count -= checked_n_clusters(min(2, n) if n_clusters is None else n_clusters, n)
    if height is not None:
        count = min(count, leading(tree[:, 2] <= (height if height == np.inf else real_number(height, "height"))))
    return labels_after(tree, min(count, n - 1), as_weights(sample_weight, n))


def leading(marks: HostArray) -> int:
    """The number of true values before the first false one."""
    return int(np.argmin(np.append(marks, False)))


def labels_after(tree: HostArray, n_merges: int, weights: HostArray | None) -> HostArray:
    """The leaves' labels after the first `n_merges` merges, numbered by falling weight."""
    labels = clusters_after(tree, n_merges)
    return falling_weight_numbers(labels, len(labels) - n_merges, weights).take(labels)


def checked_tree(Z: Any) -> HostArray:
    tree = to_host(as_floats(Z, "Z"))
    if tree.ndim != 2 or tree.shape[1] != 4:
        raise ValueError(f"Z must be a linkage matrix, of shape (N − 1, 4); got shape {tree.shape}.")
    tree = np.ascontiguousarray(tree, np.float64)
    if (row := first_invalid_row(tree)) >= 0:
        raise ValueError(f"Z is not a linkage matrix: row {row} must merge two existing clusters and have a height.")
    return tree
