"""The connected components of a graph that is given by its edges."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime.loops import compiled_loop


def connected_components(n: int, first: HostArray, second: HostArray) -> HostArray:
    """The component of each of n nodes. Components are numbered from 0, in the order of their first nodes."""
    roots = np.arange(n)
    _unite(roots, first.astype(np.intp, copy=False), second.astype(np.intp, copy=False))
    return (np.cumsum(roots == np.arange(n)) - 1)[roots]


@compiled_loop
def _unite(parents: HostArray, first: HostArray, second: HostArray) -> None:
    """Union-find. In the end each node's parent is the first node of its component."""
    for edge in range(len(first)):
        one, other = first[edge], second[edge]
        while parents[one] != parents[other]:
            if parents[one] < parents[other]:
                one, other = other, one
            above = parents[one]
            parents[one] = parents[other]
            one = above
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
