"""Lloyd's loop, for every device and every way of holding rows."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.assignment import WEIGHT, Clusters
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

# With no row moved, the centres are means already, unless a far start cost the first means some digits.
_AT_REST = 1e-12


class Stopping(NamedTuple):
    max_iter: int
    tol: float


def lloyd(
    rows: Rows, tracker: RowTracker, start: Array, stopping: Stopping, progress: Progress
) -> tuple[Clusters, list[float]]:
    """The final clusters, and the cost of the start and of each iteration."""
    tracker.forget()
    clusters = tracker.assign(start)
    costs = [clusters.cost]
    for iteration in range(stopping.max_iter):
        progress.show("iterations", iteration, stopping.max_iter)
        settled = not clusters.n_empty and _moves_less_than(stopping.tol, clusters)
        clusters = tracker.assign(repair_empty(clusters, rows, tracker))
        costs.append(clusters.cost)
        at_rest = clusters.n_moved == 0 and _moves_less_than(_AT_REST, clusters)
        if clusters.cost == 0 or ((settled or at_rest) and not clusters.n_empty):
            break
    return clusters, costs


def _moves_less_than(share: float, clusters: Clusters) -> bool:
    return clusters.shift <= share * clusters.cost / clusters.weight


def repair_empty(clusters: Clusters, rows: Rows, tracker: RowTracker) -> Array:
    """The means, with the centres of empty clusters put on the rows farthest from their own."""
    if not clusters.n_empty:
        return clusters.means
    farthest = farthest_rows(rows, tracker, clusters.means, clusters.n_empty)
    if not len(farthest):
        return clusters.means
    xp, k = rows.place.xp, clusters.means.shape[0]
    sources = np.arange(k)
    sources[np.flatnonzero(to_host(clusters.sums[:, WEIGHT]) == 0)[: len(farthest)]] = k + np.arange(len(farthest))
    return xp.take(xp.concat([clusters.means, rows.take(farthest)]), rows.place.put(sources), axis=0)


def farthest_rows(rows: Rows, tracker: RowTracker, centers: Array, count: int) -> HostArray:
    """One row for each of the greatest distances above zero: equal rows cannot fill two clusters."""

    def candidates(block: Block, distances: Array) -> tuple[HostArray, HostArray]:
        xp = block.place.xp
        if block.weights is not None:
            distances = xp.where(block.weights > 0, distances, xp.zeros_like(distances))
        distinct = xp.sort(xp.unique_values(distances))
        threshold = distinct[max(distinct.shape[0] - count, 0)]
        is_far = (distances >= threshold) & (distances > 0)
        numbers = xp.nonzero(is_far)[0]
        numbers, found = fetch(numbers, xp.take(distances, numbers))
        far, firsts = np.unique(found, return_index=True)
        return numbers[firsts] + block.start, far

    numbers, distances = map(np.concatenate, zip(*rows.map(candidates, tracker.distances(centers)), strict=True))
    return numbers[np.unique(-distances, return_index=True)[1][:count]]
