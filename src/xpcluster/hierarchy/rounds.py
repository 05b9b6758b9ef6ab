"""Merging all mutually nearest clusters at once.

That gives the greedy tree for linkages where a union is never nearer to a third cluster than both its
parts were: Ward, complete, average and weighted.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.neighbors import InRounds
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress

# Were every cluster that lost its neighbour to search again, one that all point to would make the tree cubic.
_SEARCHES_PER_MERGE, _SEARCHES_PER_ROUND = 4, 8
_SMALLEST_SHARE = 1e-300  # zero times a matrix's infinity would be NaN


def merge_in_rounds(clusters: InRounds, n: int, weights: HostArray | None, progress: Progress) -> Merges:
    """Without weights, both sides have equal shares in a union."""
    neighbors, distances, heights = np.zeros(n, np.intp), np.zeros(n), np.zeros(n)
    is_known, is_alive = np.zeros(n, bool), np.ones(n, bool)
    sizes, rounds = np.ones(n) if weights is None else weights.copy(), []
    alive = wanted = np.arange(n)
    while len(alive) > 1:
        progress.show("merges", n - len(alive), n - 1)
        for batch in progress.batches("neighbours", wanted, n):
            neighbors[batch], distances[batch] = clusters.nearest(batch)
        require_finite(distances[wanted].max())
        is_known[wanted] = True
        known = alive[is_known[alive]]
        targets = neighbors[known]
        # As near as its neighbour's own nearest: mutual, in a way that ties and rounding cannot deadlock.
        ready = known[is_known[targets] & (distances[known] <= distances[targets])]
        first = _disjoint(ready, neighbors[ready], n)
        second = neighbors[first]
        kept = np.where(sizes[first] >= sizes[second], first, second)
        gone = first + second - kept
        if len(kept):
            heights[kept] = np.maximum(distances[first], np.maximum(heights[kept], heights[gone]))
            rounds.append(Merges(kept, gone, heights[kept]))
            sizes[kept] += sizes[gone]
            shares = np.full(len(kept), 0.5) if weights is None else sizes[gone] / sizes[kept]
            clusters.merge(kept, gone, np.maximum(shares, _SMALLEST_SHARE))
            was_known = is_known[targets]
            is_known[kept] = is_known[gone] = is_alive[gone] = False
            is_known[known[was_known & ~is_known[targets]]] = False
            alive = alive[is_alive[alive]]
        wanted = _next_searches(alive, kept, is_known, neighbors, distances)
    return Merges.join(rounds).by_height()


def _disjoint(first: HostArray, second: HostArray, n: int) -> HostArray:
    """The first sides of some pairs that share no cluster. Scrambled ranks keep a good part of a row of ties."""
    ranks, claims = first.astype(np.int64) * 2654435761 % 2**32, np.empty(n, np.int64)
    claims[second] = 2**32
    claims[first] = ranks
    np.minimum.at(claims, second, ranks)
    return first[(claims[first] == ranks) & (claims[second] == ranks)]


def _next_searches(
    alive: HostArray, new: HostArray, is_known: HostArray, neighbors: HostArray, distances: HostArray
) -> HostArray:
    """New clusters, and a bounded number of others: first those that hold up the closest pairs."""
    knows = is_known[alive]
    waiting, count = alive[~knows], _SEARCHES_PER_MERGE * len(new) + _SEARCHES_PER_ROUND
    if len(waiting) <= count:
        return waiting
    urgency, known = np.empty(len(is_known)), alive[knows]
    urgency[alive], urgency[new] = np.inf, -np.inf
    np.minimum.at(urgency, neighbors[known], distances[known])
    return waiting[np.argpartition(urgency[waiting], count)[:count]]
