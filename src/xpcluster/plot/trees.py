"""The top of a tree."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from xpcluster.backend.checks import positive_count
from xpcluster.hierarchy.cutting import checked_tree
from xpcluster.plot.style import Names, axes_or_new, cluster_texts, colors_of


def dendrogram(Z: Any, labels: Any = None, *, leaves: int = 30, names: Names = None, ax: Axes | None = None) -> Axes:
    """Draw the top of a tree of clusters.

    The figure shows the order in which clusters merge, and the distance at which they do. A long vertical branch is a
    cluster that stays apart from the others. A leaf that stands for several rows is marked with their number.

    Parameters
    ----------
    Z : array of shape (n_rows - 1, 4)
        A linkage matrix, from `xpcluster.linkage` or SciPy.
    labels : array of shape (n_rows,), optional
        The cluster of each row, as `xpcluster.cut` gives it. A branch within one cluster takes that cluster's colour.
    leaves : int, default=30
        How many branches to draw at the bottom, up to 500.
    names : dict, optional
        What to call each label, such as `AutoCluster.names_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import xpcluster as xc
    >>> Z = xc.linkage([[0.0], [1.0], [2.0], [10.0], [11.0]])
    >>> sorted(text.get_text() for text in xc.plot.dendrogram(Z, leaves=2).get_xticklabels())
    ['(2)', '(3)']
    """
    tree = checked_tree(Z)
    ax = axes_or_new(ax)
    n = len(tree) + 1
    ticks: list[str] = []
    lowest = 2 * n - min(positive_count(leaves, "leaves"), n, 500)  # Clusters below this number are drawn as leaves.
    distinct, ranks = np.unique(np.zeros(n) if labels is None else np.asarray(labels), return_inverse=True)
    palette = colors_of(distinct)
    owners = ranks.tolist()  # The label of each branch, or −1 if it has several.
    for left, right in tree[:, :2].astype(np.intp).tolist():
        owners.append(owners[left] if owners[left] == owners[right] else -1)

    def leaf_text(node: int) -> str:
        if node >= n:
            return f"({int(tree[node - n, 3]):,})"
        return str(node) if labels is None else cluster_texts([distinct[ranks[node]]], names)[0]

    def draw(node: int) -> tuple[float, float]:
        if node < lowest:
            ticks.append(leaf_text(node))
            return len(ticks) - 1, 0.0
        sides = tree[node - n, :2].astype(np.intp)
        height = tree[node - n, 2]
        feet = [draw(side) for side in sides]
        middle = (feet[0][0] + feet[1][0]) / 2
        for side, (x, y) in zip(sides, feet, strict=True):
            ax.plot([x, x, middle], [y, height, height], color=palette[owners[side]] if owners[side] >= 0 else "0.4")
        return middle, height

    draw(2 * n - 2)
    ax.set_xticks(range(len(ticks)), ticks, rotation=90, size="small")
    ax.set(ylabel="Height", xlabel="Clusters, or (the size of a branch)", ylim=(0, None))
    return ax
