"""Each cluster's sums, kept up to date from the rows that move."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.backend.checks import require_finite
from xpcluster.engine.cpu.kernels.jit import kernel
from xpcluster.engine.cpu.kernels.vectors import (
    VECTOR_BYTES,
    add_lanes,
    lanes,
    load,
    maximum,
    prefetch,
    store,
    value_at,
    zeros,
)
from xpcluster.engine.protocols.assignment import COST, STALE_SHARE, WEIGHT, Clusters, Sums
from xpcluster.runtime.threads import run_all, stripes

_VALUES_PER_PART = 1 << 18


class ClusterSums:
    """The sums for `labels`, which the caller changes in place and reports to `update`."""

    def __init__(self, X: HostArray, weights: HostArray, centers: HostArray, labels: HostArray) -> None:
        self.X, self._weights, self._labels, self.centers = X, weights, labels, centers
        self._sums, self._peaks = np.zeros((len(centers), X.shape[1] + 2)), np.zeros((len(centers), 2))

    def follow(self, centers: HostArray) -> HostArray:
        """Take the sums about new centres. Returns how far each centre went."""
        shifts = np.empty(len(centers))
        _follow_centers(self.centers, centers, self._sums, self._peaks, shifts)
        self.centers = centers
        return shifts

    def update(self, rows: HostArray, were: HostArray | None = None) -> Clusters:
        """`rows` have left the clusters in `were`; without it they are new."""
        means, stale = np.empty_like(self.centers), np.empty(len(self.centers), bool)
        state = self.centers, self._sums, self._peaks, means, stale
        cost, weight, shift, n_empty, n_stale = _update(self._changes(rows, were), *state)
        if n_stale:
            self._sums[stale] = self._peaks[stale] = 0
            members = np.flatnonzero(stale[self._labels]).astype(np.int32)
            cost, weight, shift, n_empty, _ = _update(self._changes(members, None), *state)
        return Clusters(self.centers, Sums(self._sums), means, require_finite(cost), weight, shift, len(rows), n_empty)

    def reorder(self, order: HostArray) -> None:
        self.centers, self._sums, self._peaks = self.centers[order], self._sums[order], self._peaks[order]

    def _changes(self, rows: HostArray, were: HostArray | None) -> HostArray:
        # The list's length alone fixes its parts, and threads share a part by cluster, so any number
        # of threads adds in the same order.
        (k, d), width = self.centers.shape, VECTOR_BYTES // 8
        old = np.full_like(rows, -1) if were is None else were
        inputs = self.X, self._weights, self.centers, self._labels
        if len(rows) * max(d, width) <= _VALUES_PER_PART:
            changes = np.zeros((1, k, round_up(d, width) + 2))
            add_moves(*inputs, rows, old, 0, k, changes[0])
            return changes
        parts = list(spans(len(rows), max(_VALUES_PER_PART // max(d, width), 32 * k, cdiv(len(rows), 32))))
        by_cluster = stripes(k, len(parts)) if len(rows) * d > _VALUES_PER_PART else [slice(0, k)]
        changes = np.zeros((len(parts), k, round_up(d, width) + 2))

        def add_part(task: tuple[int, slice]) -> None:
            part, clusters = task
            add_moves(*inputs, rows[parts[part]], old[parts[part]], clusters.start, clusters.stop, changes[part])

        run_all(add_part, [(part, stripe) for part in range(len(parts)) for stripe in by_cluster])
        return changes


@kernel
def add_moves(
    X: HostArray,
    weights: HostArray,
    centers: HostArray,
    labels: HostArray,
    rows: HostArray,
    were: HostArray,
    first: int,
    stop: int,
    changes: HostArray,
) -> None:
    """What the moved rows add to clusters first to stop; in `changes`, offsets are padded to whole vectors."""
    d, step, wide, width = X.shape[1], lanes(changes), zeros(changes), changes.shape[1]
    for item in range(rows.size):
        row, ahead = np.intp(value_at(rows, item)), value_at(rows, min(item + 2 + 128 // d, rows.size - 1))
        for side in range(2):
            cluster = np.intp(value_at(were, item) if side else value_at(labels, row))
            if first <= cluster < stop:
                weight, cost = (weights[row] if weights.size else 1.0) * (1 - 2 * side), wide
                for j in range(0, d, step):
                    prefetch(X, ahead * d + j)
                    gap = load(wide, X, row * d + j, d - j) - load(wide, centers, cluster * d + j, d - j)
                    weighted, offset = gap * weight, cluster * width + j
                    store(load(wide, changes, offset, step) + weighted, changes, offset)
                    cost = cost + weighted * gap
                changes[np.uintp(cluster), COST] += add_lanes(cost)
                changes[np.uintp(cluster), WEIGHT] += weight


@kernel
def _follow_centers(old: HostArray, new: HostArray, sums: HostArray, peaks: HostArray, shifts: HostArray) -> None:
    for cluster in range(old.shape[0]):
        weight, squared, along = sums[cluster, WEIGHT], 0.0, 0.0
        for j in range(old.shape[1]):
            step = np.float64(new[cluster, j]) - np.float64(old[cluster, j])
            squared, along = squared + step * step, along + step * sums[cluster, j]
            sums[cluster, j] -= weight * step
        sums[cluster, COST] += weight * squared - 2 * along
        peaks[cluster, COST] = maximum(sums[cluster, COST], peaks[cluster, COST])
        shifts[cluster] = np.sqrt(squared)


@kernel
def _update(
    changes: HostArray, centers: HostArray, sums: HostArray, peaks: HostArray, means: HostArray, stale: HostArray
) -> tuple[float, float, float, int, int]:
    """Add the changes and take the means. Returns the cost, weight and shift, and the empty and stale counts."""
    total_cost, total_weight, shift, n_empty, n_stale = 0.0, 0.0, 0.0, 0, 0
    for cluster in range(centers.shape[0]):
        for part in range(changes.shape[0]):
            for j in range(centers.shape[1]):
                sums[cluster, j] += changes[part, cluster, j]
            sums[cluster, COST] += changes[part, cluster, COST]
            sums[cluster, WEIGHT] += changes[part, cluster, WEIGHT]
        cost, weight = sums[cluster, COST], sums[cluster, WEIGHT]
        for j in range(centers.shape[1]):
            center = np.float64(centers[cluster, j])
            means[cluster, j] = center + sums[cluster, j] / (weight if weight else 1.0)
            shift += (means[cluster, j] - center) * (means[cluster, j] - center)
        peaks[cluster, COST], peaks[cluster, WEIGHT] = (
            maximum(cost, peaks[cluster, COST]),
            maximum(weight, peaks[cluster, WEIGHT]),
        )
        stale[cluster] = cost < STALE_SHARE * peaks[cluster, COST] or weight < STALE_SHARE * peaks[cluster, WEIGHT]
        total_cost, total_weight = total_cost + cost, total_weight + weight
        n_empty, n_stale = n_empty + (weight == 0), n_stale + stale[cluster]
    return total_cost, total_weight, shift, n_empty, n_stale
