"""Each cluster's sums, kept up to date from the rows that move."""

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.engine.cpu.distances import round_up
from xpcluster.engine.cpu.jit import kernel
from xpcluster.engine.cpu.threads import run_all, thread_count
from xpcluster.engine.cpu.vectors import VECTOR_BYTES, add_lanes, lanes, load, prefetch, store, value_at, wide_zeros
from xpcluster.engine.protocol import COST, STALE_SHARE, WEIGHT

_VALUES_PER_PART = 1 << 18


class ClusterSums:
    """`sums` is `Clusters.sums` for `labels`, which the caller changes in place and reports to `move`."""

    def __init__(self, X: HostArray, weights: HostArray, centers: HostArray, labels: HostArray) -> None:
        self._X, self._weights, self._labels, self.centers = X, weights, labels, centers
        self.sums, self._peaks = np.zeros((len(centers), X.shape[1] + 2)), np.zeros((len(centers), 2))
        self._add(np.arange(len(X), dtype=np.int32))

    def follow(self, centers: HostArray) -> HostArray:
        """Take the sums about new centres. Returns how far each centre went."""
        shifts = np.empty(len(centers))
        _follow_centers(self.centers, centers, self.sums, shifts)
        self.centers = centers
        self._note_peaks()
        return shifts

    def move(self, rows: HostArray, were: HostArray) -> None:
        self._add(rows, were)
        stale = (self.sums[:, COST:] < STALE_SHARE * self._peaks).any(axis=1)
        if stale.any():
            self.sums[stale] = self._peaks[stale] = 0
            self._add(np.flatnonzero(stale[self._labels]).astype(np.int32))

    def reorder(self, order: HostArray) -> None:
        self.centers, self.sums, self._peaks = self.centers[order], self.sums[order], self._peaks[order]

    def _add(self, rows: HostArray, were: HostArray | None = None) -> None:
        # The list's length alone fixes its parts, and threads share a part by cluster, so any number
        # of threads adds in the same order.
        if not len(rows):
            return
        (k, d), width = self.centers.shape, VECTOR_BYTES // self._X.itemsize
        old = np.full_like(rows, -1) if were is None else were
        parts = list(spans(len(rows), max(_VALUES_PER_PART // max(d, width), 32 * k, -(-len(rows) // 32))))
        n_stripes = -(-thread_count() // len(parts)) if len(rows) * d > _VALUES_PER_PART else 1
        changes = np.zeros((len(parts), k, round_up(d, width) + 2))
        inputs = self._X, self._weights, self.centers, self._labels

        def add_part(task: tuple[int, slice]) -> None:
            part, clusters = task
            _add_moves(*inputs, rows[parts[part]], old[parts[part]], clusters.start, clusters.stop, changes[part])

        run_all(add_part, [(part, stripe) for part in range(len(parts)) for stripe in spans(k, -(-k // n_stripes))])
        for change in changes:
            self.sums[:, :COST] += change[:, :d]
            self.sums[:, COST:] += change[:, COST:]
        self._note_peaks()

    def _note_peaks(self) -> None:
        np.maximum(self._peaks, self.sums[:, COST:], out=self._peaks)


@kernel
def _add_moves(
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
    d, step, wide, width = X.shape[1], lanes(X), wide_zeros(X), changes.shape[1]
    for item in range(rows.size):
        row, ahead = np.intp(rows[item]), rows[min(item + 4, rows.size - 1)]
        prefetch(X, ahead * d)
        for side in range(2):
            cluster = np.intp(value_at(were, item) if side else value_at(labels, row))
            if first <= cluster < stop:
                weight, cost = (weights[row] if weights.size else 1.0) * (1 - 2 * side), wide
                for j in range(0, d, step):
                    gap = load(wide, X, row * d + j, d - j) - load(wide, centers, cluster * d + j, d - j)
                    weighted, offset = gap * weight, cluster * width + j
                    store(load(wide, changes, offset, step) + weighted, changes, offset)
                    cost = cost + weighted * gap
                changes[cluster, COST] += add_lanes(cost)
                changes[cluster, WEIGHT] += weight


@kernel
def _follow_centers(old: HostArray, new: HostArray, sums: HostArray, shifts: HostArray) -> None:
    for cluster in range(old.shape[0]):
        weight, squared, along = sums[cluster, WEIGHT], 0.0, 0.0
        for j in range(old.shape[1]):
            step = np.float64(new[cluster, j]) - np.float64(old[cluster, j])
            squared, along = squared + step * step, along + step * sums[cluster, j]
            sums[cluster, j] -= weight * step
        sums[cluster, COST] += weight * squared - 2 * along
        shifts[cluster] = np.sqrt(squared)
