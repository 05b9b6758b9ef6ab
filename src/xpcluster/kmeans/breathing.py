"""The search for a better optimum: add centres where the cost is high, then merge the closest clusters.

Each round tries several such breaths side by side, and keeps the best. The idea is Fritzke's; merging by
Ward's rule takes the place of his utilities, and so needs nothing but the centres and their weights.
"""

from collections.abc import Callable

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.engine.host.ward_merges import merge_closest
from xpcluster.engine.protocols.assignment import WEIGHT, Clusters, Fits
from xpcluster.kmeans.plus_plus import evenly_spread
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

MOST_CLUSTERS = 4096  # merging takes K² steps, on one core
_DEPTHS = 10, 5, 2  # centres added, and one more for each 20; a round that gains little moves on to the next
_WORTHWHILE, _MOST_ROUNDS = 0.1, 12  # of one cluster's share of the cost
_ITERATIONS_IN, _ITERATIONS_OUT, _TOL = 2, 30, 1e-3
_GROWING_EFFORT, _ON_A_ROW = 0.3, 0.2
_LARGE_FROM = 1 << 25
_SAMPLE, _SAMPLE_PER_CLUSTER, _SAMPLE_VALUES = 8192, 128, 1 << 23

Draw = Callable[[int, int], tuple[HostArray, HostArray]]  # for so many runs, so many rows and their clusters


def sample_for_search(rows: Rows, tracker: RowTracker, clusters: Clusters, rng: np.random.Generator) -> Rows:
    """All rows if they are few. Otherwise a weighted sample that misses neither small clusters nor far rows."""
    k = clusters.centers.shape[0]
    count = min(
        max(_SAMPLE, 8 * _SAMPLE // rows.n_columns, _SAMPLE_PER_CLUSTER * k),
        max(_SAMPLE_VALUES // rows.n_columns, rows.n_rows // 8),
    )
    if rows.n_rows < 2 * count:
        return rows.in_memory()
    distances, sizes, cost = tracker.distances(clusters.centers), to_host(clusters.sums[:, WEIGHT]), clusters.cost
    by_cluster = 1 / (k * np.maximum(sizes, 1e-300)) + 1 / sizes.sum()

    def chance(block: Block, squared: Array, labels: Array) -> Array:
        return squared / cost + block.place.xp.take(block.place.put(by_cluster), labels)

    chances = rows.column(chance, distances, tracker.labels())
    drawn = rows.sample(rows.weighted(chances), evenly_spread(rng, count))
    picks, repeats = np.unique(drawn, return_counts=True)
    return Rows([rows.take(picks)], rows.engine, rows.place.put(repeats * 1.0) / rows.take(picks, chances))


class Breathing:
    """Centres are host arrays here. Costs are for choosing only: the caller measures the result exactly."""

    def __init__(self, rows: Rows, k: int, rng: np.random.Generator) -> None:
        self._rows, self._rng, self._weights = rows, rng, rows.host_weights()
        self._together = rows.engine.small_fits(rows.whole(), rows.place.put(self._weights), k + _DEPTHS[0] + k // 20)
        self._trackers: dict[int, RowTracker] = {}
        self._plain = rows.engine.tracker(rows.whole(), None)

    def improve(self, centers: HostArray, progress: Progress) -> HostArray | None:
        """Centres of lower cost, if any are found."""
        k, best, failures = len(centers), None, 0
        depths = [min(k, depth + k // 20) for depth in (_DEPTHS if k >= _DEPTHS[0] else (k, _DEPTHS[-1]))]
        cost, draw = self._measure(centers)
        # Where bounds make each run cheap beside a pass by brute force, more runs are affordable.
        effort = 1 if self._rows.n_rows * self._rows.n_columns * k < _LARGE_FROM else 2
        for done in range(_MOST_ROUNDS):
            if failures == len(depths) or not cost:
                break
            progress.show("search", done, _MOST_ROUNDS)
            tried = self._breathe(centers, draw, depths[failures], k, effort)
            (new,), _, (new_cost,) = _first_best(tried)
            is_worthwhile = new_cost < cost * (1 - _WORTHWHILE / k)
            if new_cost < cost * (1 - 1e-6):
                best = centers = new
                cost, draw = self._measure(centers) if is_worthwhile else (new_cost, draw)
            failures += not is_worthwhile
        return best

    def path(self, ks: list[int]) -> list[HostArray]:
        """Centres for each K, rising from 1. Each grows from the last; then each tries the next one's, merged."""
        centers = to_host(self._rows.moments().mean)[None, :]
        fits = [Fits(centers[None], np.ones((1, 1)), np.zeros(1))]
        for k in ks[1:]:
            _, draw = self._measure(fits[-1].centers[0])
            added = k - fits[-1].centers.shape[1] + min(k // 2 + 1, _DEPTHS[0] + k // 20)
            fits.append(_first_best(self._breathe(fits[-1].centers[0], draw, added, k, _GROWING_EFFORT)))
        for place in range(len(ks) - 2, 0, -1):
            merged = self._run(merge_closest(*fits[place + 1][:2], ks[place]), _ITERATIONS_OUT)
            fits[place] = min(fits[place], merged, key=lambda fit: fit.costs[0])
        return [fit.centers[0] for fit in fits]

    def _breathe(self, centers: HostArray, draw: Draw, added: int, k: int, effort: float) -> Fits:
        # Few clusters have few optima, far apart; many have many, each easy to improve on.
        count = max(round(effort * 32 / max(k, 5) ** 0.7), 1)
        rows, clusters = draw(count, added)
        gaps = to_host(self._rows.take(rows.ravel())).reshape(count, added, -1) - centers[clusters]
        # Among many columns a row is nearest to itself alone, so most new centres go only part of the way.
        shares = np.where(self._rng.random((count, added, 1)) < _ON_A_ROW, 1, min(1, 1.5 / gaps.shape[2] ** 0.5))
        new = centers[clusters] + gaps * shares
        starts = np.concatenate([np.broadcast_to(centers, (count, *centers.shape)), new], axis=1)
        grown = self._run(starts, _ITERATIONS_IN + (starts.shape[2] > 16))
        return self._run(merge_closest(grown.centers, grown.weights, k), _ITERATIONS_OUT)

    def _measure(self, centers: HostArray) -> tuple[float, Draw]:
        """The cost, and a function that draws rows: by their cost, from clusters that mostly differ."""
        labels, squared = map(to_host, self._plain.nearest(self._rows.place.put(centers, self._rows.dtype)))
        order = np.argsort(labels.astype(np.min_scalar_type(len(centers))), kind="stable")
        costs = squared * self._weights
        ends, errors = np.cumsum(costs[order]), np.bincount(labels, costs, len(centers))
        befores, used = np.cumsum(errors) - errors, max(int(np.count_nonzero(errors)), 1)

        def draw(count: int, size: int) -> tuple[HostArray, HostArray]:
            ranking = np.argsort(-errors * self._rng.exponential(size=(count, len(errors))), axis=1)
            clusters = ranking[:, np.arange(size) % used]
            masses = befores[clusters] + errors[clusters] * self._rng.random((count, size))
            return order[np.searchsorted(ends[:-1], masses)], clusters

        return float(ends[-1]), draw

    def _run(self, starts: HostArray, max_iter: int) -> Fits:
        if self._together is not None:
            return self._together.run(starts, max_iter, _TOL)
        # One tracker for each size. Most centres keep their number and place, so its bounds carry over.
        tracker = self._trackers.pop(starts.shape[1], None) or self._rows.tracker()
        self._trackers = dict([*list(self._trackers.items())[-1:], (starts.shape[1], tracker)])
        fits = []
        for start in starts:
            centers, before = self._rows.place.put(start, self._rows.dtype), np.inf
            for _ in range(max_iter):
                clusters = tracker.assign(centers)
                centers, fall, before = clusters.means, before - clusters.cost, clusters.cost
                if fall <= _TOL * clusters.cost:
                    break
            fits.append((to_host(centers).copy(), to_host(clusters.sums[:, WEIGHT]).copy(), clusters.cost))
        return Fits(*map(np.array, zip(*fits, strict=True)))


def _first_best(fits: Fits) -> Fits:
    """Costs that agree but for rounding count as equal, so that every engine picks the same run."""
    costs = np.where(np.isfinite(fits.costs), fits.costs, np.inf)
    best = np.argmax(costs <= costs.min() * (1 + 1e-6))
    return Fits(fits.centers[[best]], fits.weights[[best]], costs[[best]])
