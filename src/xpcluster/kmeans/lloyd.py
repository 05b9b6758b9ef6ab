"""Lloyd's loop, for every device and every way of holding rows."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

# If no row moved, the centres are means already, unless a far start cost the first means some digits.
# A shift below this share of the mean cost shows that it did not.
_AT_REST = 1e-12

# Whether to stop, given the clusters before and after an iteration, and the tolerance.
# The earlier clusters' arrays are no longer valid, so a rule may read only their numbers.
StopRule = Callable[[Clusters, Clusters, float], bool]


def centers_settled(before: Clusters, after: Clusters, tol: float) -> bool:
    """No cluster is empty, and the centres' summed squared moves are at most `tol` times the mean cost."""
    if after.cost == 0:
        return True
    settled = not before.n_empty and _moves_less_than(tol, before)
    at_rest = after.n_moved == 0 and _moves_less_than(_AT_REST, after)
    return (settled or at_rest) and not after.n_empty


def cost_settled(before: Clusters, after: Clusters, tol: float) -> bool:
    """The cost fell by at most `tol` of itself."""
    return before.cost - after.cost <= tol * after.cost


def labels_settled(before: Clusters, after: Clusters, tol: float) -> bool:
    """No row changed its cluster."""
    return after.n_moved == 0


def _moves_less_than(share: float, clusters: Clusters) -> bool:
    return clusters.shift <= share * clusters.cost / clusters.weight


class Stopping(NamedTuple):
    max_iter: int
    tol: float
    rule: StopRule = centers_settled

    @property
    def usual_iterations(self) -> int:
        """How many iterations a run is expected to take, for estimates of its time."""
        return min(self.max_iter, 50)


class Run(NamedTuple):
    clusters: Clusters
    costs: list[float]  # Of the start and of each iteration.


def iterate(
    assign: Callable[[Array], Clusters],
    start: Array,
    stopping: Stopping,
    progress: Progress,
    next_centers: Callable[[Clusters], Array] = attrgetter("means"),
) -> Run:
    """The loop itself: assign the rows to the centres, move the centres to the means, and repeat."""
    clusters = assign(start)
    costs = [clusters.cost]
    for iteration in range(stopping.max_iter):
        progress.show("iterations", iteration, stopping.max_iter)
        before, clusters = clusters, assign(next_centers(clusters))
        costs.append(clusters.cost)
        if stopping.rule(before, clusters, stopping.tol):
            break
    return Run(clusters, costs)


def lloyd(rows: Rows, tracker: RowTracker, start: Array, stopping: Stopping, progress: Progress) -> Run:
    """A run that does not depend on the tracker's earlier ones, and that repairs empty clusters."""
    tracker.forget()
    return iterate(tracker.assign, start, stopping, progress, lambda clusters: repair_empty(clusters, rows, tracker))


def repair_empty(clusters: Clusters, rows: Rows, tracker: RowTracker) -> Array:
    """The means, with the centres of empty clusters put on the rows that are farthest from their own centres."""
    if not clusters.n_empty:
        return clusters.means
    farthest = farthest_rows(rows, tracker, clusters.means, clusters.n_empty)
    if not len(farthest):
        return clusters.means
    xp, k = rows.place.xp, clusters.means.shape[0]
    empty = np.flatnonzero(to_host(clusters.weights) == 0)[: len(farthest)]
    sources = np.arange(k)
    sources[empty] = k + np.arange(len(farthest))
    return xp.take(xp.concat([clusters.means, rows.take(farthest)]), rows.place.put(sources), axis=0)


def farthest_rows(rows: Rows, tracker: RowTracker, centers: Array, count: int) -> HostArray:
    """The numbers of up to `count` rows that are farthest from their own centres.

    Only one row is taken for each distance, because equal rows cannot fill two clusters.
    """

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
