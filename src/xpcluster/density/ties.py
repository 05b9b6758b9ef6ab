"""One tree for all the spanning trees that equal edges allow.

Mutual reachability has many ties, and rounding may make engines choose different edges among them. The groups of
rows that are connected at each height are the same for any choice, so the tree is written from those groups alone.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.hierarchy.linkage_matrix import linkage_matrix
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.loops import compiled_loop

_TIE_TOLERANCE = 1e-10  # Relative. Two measurements of one distance may differ by this much through rounding.


def canonical_tree(edges: Merges) -> HostArray:
    """The linkage matrix of a spanning tree's edges.

    Groups that join at one height are added to the one with the earliest row, in the order of their own first rows.
    Tied edges all get the greatest of their heights.
    """
    n = len(edges.heights) + 1
    first, second, heights = edges.by_height()
    starts_level = np.diff(heights, prepend=-np.inf) > _TIE_TOLERANCE * heights
    levels = np.cumsum(starts_level) - 1
    joining = np.empty(n - 1, np.intp)
    joined = np.empty(n - 1, np.intp)
    _find_first_rows(first, second, levels, np.arange(n), joining, joined)
    order = np.argsort(levels * n + joining, kind="stable")
    return linkage_matrix(joined[order], joining[order], heights[np.roll(starts_level, -1)][levels])


@compiled_loop
def _find_first_rows(
    first: HostArray, second: HostArray, levels: HostArray, parents: HostArray, joining: HostArray, joined: HostArray
) -> None:
    """For each edge, the first row of the group that it absorbs, and of the group that results at its level."""
    level_start = 0
    for edge in range(len(levels)):
        one, other = first[edge], second[edge]
        while parents[one] != one:
            parents[one] = parents[parents[one]]
            one = parents[one]
        while parents[other] != other:
            parents[other] = parents[parents[other]]
            other = parents[other]
        joining[edge] = max(one, other)
        parents[max(one, other)] = min(one, other)
        if edge + 1 == len(levels) or levels[edge + 1] != levels[edge]:
            # A row's parent was absorbed later than the row, or not at all. Going backwards finds it resolved.
            for done in range(edge, level_start - 1, -1):
                joined[done] = parents[joining[done]] = parents[parents[joining[done]]]
            level_start = edge + 1
