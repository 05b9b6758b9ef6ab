"""A fast path for the rest of `hierarchy.rounds.merge_in_rounds` with Ward's linkage: the nearest-neighbour chain.

It is for rows that give few merges in a round, so that Python would take most of the time. A chain goes from a cluster
to its nearest neighbour, and on from there, until two clusters are nearest to each other. Those merge, and the search
goes on from the rest of the chain.
"""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.formulas import finish
from xpcluster.engine.cpu.kernels.index import BEST, KdTree, move, remove, search
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import maximum

OneQuery = tuple[HostArray, ...]  # The arrays that `search` takes, for one query.


class Chain(NamedTuple):
    clusters: HostArray
    totals: HostArray  # The formula's total from each link to the one before it. These fall along the chain.
    is_linked: HostArray  # By cluster.

    @staticmethod
    def empty(n: int) -> "Chain":
        return Chain(np.empty(n, np.intp), np.empty(n), np.zeros(n, bool))


@helper
def _link(chain: Chain, length: int, cluster: int, total: float) -> int:
    chain.clusters[length] = cluster
    chain.totals[length] = total
    chain.is_linked[cluster] = True
    return length + 1


@kernel
def merge_along(
    formula: Formula,
    tree: KdTree,
    one_query: OneQuery,
    is_present: HostArray,
    births: HostArray,
    next_birth: int,
    heights: HostArray,
    chain: Chain,
    length: int,
    pairs: HostArray,
    merged_at: HostArray,
    most_searches: int,
) -> tuple[int, int]:
    """Merges until `merged_at` is full or the searches are spent. Returns the merges made, and the chain's length.

    The two lines of `pairs` take the survivors and the absorbed clusters. The length is −1 if a cluster has no
    neighbour at a finite distance.
    """
    query, neighbor, limit, probes, states, nodes = one_query
    count = start = 0
    for _ in range(most_searches):
        if count == merged_at.size:
            break
        if length == 0:
            while not is_present[start]:
                start += 1
            length = _link(chain, length, start, np.inf)
        last, total = chain.clusters[length - 1], chain.totals[length - 1]
        query[0], limit[0] = last, total
        search(formula, tree, np.bool_(False), query, neighbor, limit, probes, states, nodes)
        # Only rounding can make an earlier link seem nearer than the last, and that counts as a tie.
        if neighbor[0] >= 0 and not chain.is_linked[neighbor[0]]:
            length = _link(chain, length, neighbor[0], states[0, BEST])
            continue
        if length == 1:
            return count, -1
        length -= 2
        survivor, absorbed = chain.clusters[length], last
        if tree.aligned[survivor, -1] < tree.aligned[absorbed, -1]:
            survivor, absorbed = absorbed, survivor
        tree.aligned[survivor, -1] += tree.aligned[absorbed, -1]
        births[survivor] = next_birth + count
        move(tree, survivor, absorbed, tree.aligned[absorbed, -1] / tree.aligned[survivor, -1], births[survivor])
        query[0] = absorbed
        remove(tree, query, is_present)
        chain.is_linked[survivor] = chain.is_linked[absorbed] = False
        heights[survivor] = maximum(finish(formula, total), maximum(heights[survivor], heights[absorbed]))
        pairs[0, count], pairs[1, count], merged_at[count] = survivor, absorbed, heights[survivor]
        count += 1
    return count, length
