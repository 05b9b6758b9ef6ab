"""From a tree to labels."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.checks import as_floats, as_weights, checked_n_clusters, real_number
from xpcluster.hierarchy.linkage_matrix import clusters_after, first_invalid_row
from xpcluster.numbering import falling_weight_numbers


def cut(Z: Any, n_clusters: int | None = None, height: float | None = None, *, sample_weight: Any = None) -> HostArray:
    """Cut a tree into clusters, and return the cluster of each leaf.

    The merges are repeated in order until `n_clusters` or `height` is reached, whichever comes first. If neither is
    given, two clusters are left. Going by the order keeps the cut correct for centroid, median and Bhattacharyya
    linkage, where a merge can be lower than the one before it.

    Parameters
    ----------
    Z : array of shape (N − 1, 4)
        A linkage matrix, from `linkage` or from SciPy.
    n_clusters : int, optional
        Stop when this many clusters are left.
    height : float, optional
        Stop before the first merge above this height. A merge at exactly this height is made, as in SciPy.
    sample_weight : array of shape (N,), optional
        The weight of each leaf. It affects only how the clusters are numbered.

    Returns
    -------
    labels : int32 NumPy array of shape (N,)
        The cluster of each leaf. Clusters are numbered from 0 by falling total weight, and then by their first leaves.

    See Also
    --------
    linkage : Builds the tree.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[0.0], [1.0], [3.0], [10.0], [14.0]]
    >>> Z = xc.linkage(X, method="single")
    >>> xc.cut(Z, n_clusters=2).tolist()
    [0, 0, 0, 1, 1]
    >>> xc.cut(Z, height=2.5).tolist()
    [0, 0, 0, 1, 2]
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
