"""Refinement, the search for a better optimum: add centres where the cost is high, then merge the closest clusters.

One such addition and merging is a breath. Each round tries several breaths side by side, and keeps the best. The
idea is Fritzke's breathing k-means. Merging by Ward's rule takes the place of his utilities, and so needs nothing
but the centres and their weights.
"""

from collections.abc import Callable

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.engine.protocols.assignment import Clusters, Fits
from xpcluster.kmeans.merging import merge_closest
from xpcluster.kmeans.plus_plus import evenly_spread
from xpcluster.kmeans.ties import beats, first_best
from xpcluster.kmeans.trials import TrialFits
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

MOST_CLUSTERS = 4096  # Merging takes K² steps, on one core.
# A breath adds this many centres, and one more for each 20 clusters. A round that gains little moves to the next.
_DEPTHS = 10, 5, 2
_WORTHWHILE = 0.1  # A round gains little if it saves less than this share of an average cluster's cost.
_MOST_ROUNDS = 12
_ITERATIONS_AFTER_ADDING, _ITERATIONS_AFTER_MERGING, _TOL = 2, 30, 1e-3
_PATH_EFFORT = 0.3  # A step of a path over K tries this share of the usual number of breaths.
_SHARE_ON_A_ROW = 0.2  # This share of the added centres starts exactly on a row.
_LARGE_FROM = 1 << 25  # Multiply-adds in a pass.
_SAMPLE, _SAMPLE_PER_CLUSTER, _SAMPLE_VALUES = 8192, 128, 1 << 23

# Given the numbers of runs and of rows for each run: the drawn rows' numbers, and their clusters.
Draw = Callable[[int, int], tuple[HostArray, HostArray]]


def sample_for_search(rows: Rows, tracker: RowTracker, clusters: Clusters, rng: np.random.Generator) -> Rows:
    """All rows if they are few. Otherwise a weighted sample that misses neither small clusters nor far rows."""
    k = clusters.centers.shape[0]
    count = min(
        max(_SAMPLE, 8 * _SAMPLE // rows.n_columns, _SAMPLE_PER_CLUSTER * k),
        max(_SAMPLE_VALUES // rows.n_columns, rows.n_rows // 8),
    )
    if rows.n_rows < 2 * count:
        return rows.in_memory()
    distances, sizes, cost = tracker.distances(clusters.centers), to_host(clusters.weights), clusters.cost
    by_cluster = 1 / (k * np.maximum(sizes, 1e-300)) + 1 / sizes.sum()

    def importance(block: Block, squared: Array, labels: Array) -> Array:
        return squared / cost + block.place.xp.take(block.place.put(by_cluster), labels)

    importances = rows.column(importance, distances, tracker.labels())
    drawn = rows.sample(rows.weighted(importances), evenly_spread(rng, count))
    picks, repeats = np.unique(drawn, return_counts=True)
    return Rows([rows.take(picks)], rows.engine, rows.place.put(repeats * 1.0) / rows.take(picks, importances))


class Breathing:
    """Centres are host arrays here. Costs serve only to compare runs: the caller measures the result exactly."""

    def __init__(self, rows: Rows, k: int, rng: np.random.Generator) -> None:
        self._rows, self._rng, self._weights = rows, rng, rows.host_weights()
        X, most_centers = rows.whole(), k + _DEPTHS[0] + k // 20
        self._trials = rows.engine.small_fits(X, rows.place.put(self._weights), most_centers) or TrialFits(rows)
        self._tracker = rows.engine.tracker(X, None)
        self._host_engine = rows.host_engine()

    def improve(self, centers: HostArray, progress: Progress) -> HostArray | None:
        """Centres of lower cost, if any are found."""
        k, best, failures = len(centers), None, 0
        depths = [min(k, depth + k // 20) for depth in (_DEPTHS if k >= _DEPTHS[0] else (k, _DEPTHS[-1]))]
        cost, draw = self._measure(centers)
        # On large samples the tracker's bounds make each run cheap, so more runs are affordable.
        effort = 1 if self._rows.n_rows * self._rows.n_columns * k < _LARGE_FROM else 2
        for done in range(_MOST_ROUNDS):
            if failures == len(depths) or not cost:
                break
            progress.show("search", done, _MOST_ROUNDS)
            (new,), _, (new_cost,) = self._breathe(centers, draw, depths[failures], k, effort)
            is_worthwhile = new_cost < cost * (1 - _WORTHWHILE / k)
            if beats(new_cost, cost):
                best = centers = new
                cost, draw = self._measure(centers) if is_worthwhile else (new_cost, draw)
            failures += not is_worthwhile
        return best

    def path(self, ks: list[int]) -> list[HostArray]:
        """Centres for each K in `ks`, which rise from 1.

        Each set grows from the one before. On the way back, each is replaced if merging the next one does better.
        """
        mean = to_host(self._rows.moments().mean)
        fits = [Fits(mean[None, None, :], np.ones((1, 1)), np.zeros(1))]
        for k in ks[1:]:
            (centers,) = fits[-1].centers
            _, draw = self._measure(centers)
            added = k - len(centers) + min(k // 2 + 1, _DEPTHS[0] + k // 20)
            fits.append(self._breathe(centers, draw, added, k, _PATH_EFFORT))
        for position in range(len(ks) - 2, 0, -1):
            merged = self._merge_and_fit(fits[position + 1], ks[position])
            if beats(merged.costs[0], fits[position].costs[0]):
                fits[position] = merged
        return [fit.centers[0] for fit in fits]

    def _breathe(self, centers: HostArray, draw: Draw, added: int, k: int, effort: float) -> Fits:
        """The best of several breaths, as the one run in the result."""
        # Few clusters have few optima, far apart, and need many tries. Many clusters are easy to improve on.
        count = max(round(effort * 32 / max(k, 5) ** 0.7), 1)
        rows, clusters = draw(count, added)
        gaps = to_host(self._rows.take(rows.ravel())).reshape(count, added, -1) - centers[clusters]
        # With many columns, a centre on a row attracts no other row. So most go only part of the way to theirs.
        is_on_row = self._rng.random((count, added, 1)) < _SHARE_ON_A_ROW
        new = centers[clusters] + gaps * np.where(is_on_row, 1, min(1, 1.5 / gaps.shape[2] ** 0.5))
        starts = np.concatenate([np.broadcast_to(centers, (count, *centers.shape)), new], axis=1)
        grown = self._trials.run(starts, _ITERATIONS_AFTER_ADDING + (starts.shape[2] > 16), _TOL)
        fits = self._merge_and_fit(grown, k)
        best = [first_best(fits.costs)]
        return Fits(fits.centers[best], fits.weights[best], fits.costs[best])

    def _merge_and_fit(self, fits: Fits, k: int) -> Fits:
        merged = self._host_engine.small_merges(fits.centers, fits.weights, k)
        if merged is None:
            merged = merge_closest(fits.centers, fits.weights, k)
        return self._trials.run(merged, _ITERATIONS_AFTER_MERGING, _TOL)

    def _measure(self, centers: HostArray) -> tuple[float, Draw]:
        """The cost, and a function that draws rows in proportion to theirs, from different clusters if it can."""
        labels, squared = map(to_host, self._tracker.nearest(self._rows.place.put(centers, self._rows.dtype)))
        order = np.argsort(labels.astype(np.min_scalar_type(len(centers))), kind="stable")
        costs = squared * self._weights
        running_costs = np.cumsum(costs[order])
        cluster_costs = np.bincount(labels, costs, len(centers))
        earlier_costs = np.cumsum(cluster_costs) - cluster_costs
        n_costly = max(int(np.count_nonzero(cluster_costs)), 1)

        def draw(count: int, size: int) -> tuple[HostArray, HostArray]:
            ranking = np.argsort(-cluster_costs * self._rng.exponential(size=(count, len(centers))), axis=1)
            clusters = ranking[:, np.arange(size) % n_costly]
            targets = earlier_costs[clusters] + cluster_costs[clusters] * self._rng.random((count, size))
            return order[np.searchsorted(running_costs[:-1], targets)], clusters

        return float(running_costs[-1]), draw
