"""Merging all mutually nearest clusters at once.

That gives the greedy tree for linkages where a union is never nearer to a third cluster than both its
parts were: Ward, complete, average and weighted.
"""

from collections.abc import Iterator

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.linkage import Clusters
from xpcluster.engine.protocols.neighbors import MergeBatch
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress

# The searches of a round are limited. If one cluster were the nearest to all others, and they all searched again
# each time it merged, the tree would take cubic time.
_SEARCHES_PER_MERGE, _SEARCHES_PER_ROUND = 4, 8
# After so many rounds of few merges, while many clusters remain, the engine's fast path takes over if it has one.
_SLOW_ROUNDS, _FEW_MERGES, _MANY_CLUSTERS = 8, 4, 64
_SMALLEST_SHARE = 1e-300  # A share of zero times an infinite entry of a matrix would be NaN.


def merge_in_rounds(clusters: Clusters, n: int, weights: HostArray | None, progress: Progress) -> Merges:
    """All n − 1 merges, sorted by height. Without `weights`, both sides have equal shares in a union."""
    neighbors = np.zeros(n, np.intp)
    distances = np.zeros(n)
    is_known = np.zeros(n, bool)  # Whether a cluster's entries in those two are up to date.
    is_active = np.ones(n, bool)
    heights = np.zeros(n)  # The height at which each cluster was formed.
    sizes = np.ones(n) if weights is None else weights.copy()
    rounds = []
    n_slow_rounds = 0
    active = wanted = np.arange(n)
    while len(active) > 1:
        progress.show("merges", n - len(active), n - 1)
        for batch in progress.batches("neighbours", wanted, n):
            neighbors[batch], distances[batch] = clusters.nearest(batch)
        require_finite(distances[wanted].max())
        is_known[wanted] = True
        known = active[is_known[active]]
        targets = neighbors[known]
        # A cluster is ready if its neighbour has nothing nearer. Asking instead that the two name each other could
        # leave no pair ready, because of ties or rounding.
        ready = known[is_known[targets] & (distances[known] <= distances[targets])]
        first = _disjoint(ready, neighbors[ready], n)
        second = neighbors[first]
        survivors = np.where(sizes[first] >= sizes[second], first, second)
        absorbed = first + second - survivors
        if len(survivors):
            heights[survivors] = np.maximum(distances[first], np.maximum(heights[survivors], heights[absorbed]))
            rounds.append(Merges(survivors, absorbed, heights[survivors]))
            sizes[survivors] += sizes[absorbed]
            shares = np.full(len(survivors), 0.5) if weights is None else sizes[absorbed] / sizes[survivors]
            clusters.merge(survivors, absorbed, np.maximum(shares, _SMALLEST_SHARE))
            was_known = is_known[targets]
            is_known[survivors] = is_known[absorbed] = is_active[absorbed] = False
            # The clusters whose neighbour has just merged must search again.
            is_known[known[was_known & ~is_known[targets]]] = False
            active = active[is_active[active]]
        n_slow_rounds = n_slow_rounds + 1 if len(survivors) <= _FEW_MERGES and len(active) > _MANY_CLUSTERS else 0
        if n_slow_rounds == _SLOW_ROUNDS and (rest := clusters.merge_rest(heights)) is not None:
            rounds += _collect(rest, n - len(active), n - 1, progress)
            break
        wanted = _next_searches(active, survivors, is_known, neighbors, distances)
    return Merges.join(rounds).by_height()


def _collect(batches: Iterator[MergeBatch], done: int, total: int, progress: Progress) -> Iterator[Merges]:
    for batch in batches:
        yield (merges := Merges(*batch))
        done += len(merges.heights)
        progress.show("merges", done, total)


def _disjoint(first: HostArray, second: HostArray, n: int) -> HostArray:
    """Choose pairs that share no cluster, and return their first sides.

    A cluster goes to the pair of lowest rank that claims it. The ranks are scrambled, because in plain order only
    one pair in a chain of equal distances would win.
    """
    ranks = first.astype(np.int64) * 2654435761 % 2**32
    claims = np.empty(n, np.int64)
    claims[second] = 2**32
    claims[first] = ranks
    np.minimum.at(claims, second, ranks)
    return first[(claims[first] == ranks) & (claims[second] == ranks)]


def _next_searches(
    active: HostArray, unions: HostArray, is_known: HostArray, neighbors: HostArray, distances: HostArray
) -> HostArray:
    """The clusters to search for next: the new unions, then those that hold up the closest pairs, up to a limit."""
    has_neighbor = is_known[active]
    waiting = active[~has_neighbor]
    count = _SEARCHES_PER_MERGE * len(unions) + _SEARCHES_PER_ROUND
    if len(waiting) <= count:
        return waiting
    known = active[has_neighbor]
    urgency = np.empty(len(is_known))  # The lowest goes first.
    urgency[active] = np.inf
    urgency[unions] = -np.inf
    np.minimum.at(urgency, neighbors[known], distances[known])
    return waiting[np.argpartition(urgency[waiting], count)[:count]]
