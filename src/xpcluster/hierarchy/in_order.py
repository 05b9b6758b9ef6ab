"""Merging the closest pair, one at a time: for linkages whose heights can fall.

Each pair is watched by its younger cluster. Older ones only ever vanish, so a distance once found stays a
lower bound, and is checked only when it is the least.
"""

import heapq

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.protocols.neighbors import InOrder
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress


def merge_in_order(clusters: InOrder, n: int, weights: HostArray | None, progress: Progress) -> Merges:
    """Without weights, both sides have equal shares in a union."""
    sizes, versions = [1.0] * n if weights is None else weights.tolist(), [0] * n
    queue = [
        (distance, row, 0, neighbor, 0)
        for rows in progress.batches("neighbours", np.arange(1, n), n)
        for row, neighbor, distance in zip(
            *(part.tolist() for part in (rows, *clusters.all_nearest_older(rows))), strict=True
        )
    ]
    heapq.heapify(queue)
    merges: list[tuple[int, int, float]] = []
    while len(merges) < n - 1:
        if not queue or queue[0][0] == np.inf:
            raise NotFiniteError
        height, cluster, version, neighbor, neighbor_version = heapq.heappop(queue)
        if versions[cluster] != version:
            continue
        if versions[neighbor] == neighbor_version:
            progress.show("merges", len(merges), n - 1)
            cluster, gone = (cluster, neighbor) if sizes[cluster] >= sizes[neighbor] else (neighbor, cluster)
            sizes[cluster] += sizes[gone]
            clusters.merge_two(cluster, gone, 0.5 if weights is None else sizes[gone] / sizes[cluster])
            merges.append((cluster, gone, height))
            versions[cluster], versions[gone] = len(merges), -1
        neighbor, distance = clusters.nearest_older(cluster)
        if neighbor >= 0:
            heapq.heappush(queue, (distance, cluster, versions[cluster], neighbor, versions[neighbor]))
    return Merges(*map(np.array, zip(*merges, strict=True)))
