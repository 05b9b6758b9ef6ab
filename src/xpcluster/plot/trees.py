"""The top of a tree."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from xpcluster.backend.checks import positive_count
from xpcluster.hierarchy.cutting import checked_tree
from xpcluster.plot.style import axes_or_new, colors_of, plain


def dendrogram(Z: Any, labels: Any = None, *, leaves: int = 30, ax: Axes | None = None) -> Axes:
    """The last merges of a linkage matrix, down to so many `leaves`, each marked with its size.

    With one of `labels` for each of the tree's own leaves, a branch within one cluster takes that cluster's colour.
    """
    tree, ax = checked_tree(Z), axes_or_new(ax)
    n, ticks = len(tree) + 1, list[str]()
    lowest = 2 * n - min(positive_count(leaves, "leaves"), n, 500)  # Clusters below this number are drawn as leaves.
    names, ranks = np.unique(np.zeros(n) if labels is None else np.asarray(labels), return_inverse=True)
    palette = colors_of(names)
    owners = ranks.tolist()  # The label of each branch, or −1 if it has several.
    for left, right in tree[:, :2].astype(np.intp).tolist():
        owners.append(owners[left] if owners[left] == owners[right] else -1)

    def draw(node: int) -> tuple[float, float]:
        if node < lowest:
            ticks.append(
                f"({int(tree[node - n, 3]):,})" if node >= n else plain(node if labels is None else names[ranks[node]])
            )
            return len(ticks) - 1, 0.0
        sides, height = tree[node - n, :2].astype(np.intp), tree[node - n, 2]
        feet = [draw(side) for side in sides]
        middle = (feet[0][0] + feet[1][0]) / 2
        for side, (x, y) in zip(sides, feet, strict=True):
            ax.plot([x, x, middle], [y, height, height], color=palette[owners[side]] if owners[side] >= 0 else "0.4")
        return middle, height

    draw(2 * n - 2)
    ax.set_xticks(range(len(ticks)), ticks, rotation=90, size="small")
    ax.set(ylabel="Height", xlabel="Clusters, or (the size of a branch)", ylim=(0, None))
    return ax
