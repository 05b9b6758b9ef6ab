"""The portable tracker, and the steps that the other engines' trackers share with it.

One bound for each row skips most searches, and only moved rows change the sums.
"""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, copy_of, namespace, replace_where
from xpcluster.backend.checks import require_finite
from xpcluster.engine.portable.pairwise import gaps, own_distances, squared_lengths
from xpcluster.engine.portable.screen import Screen
from xpcluster.engine.portable.sums import group_sums
from xpcluster.engine.protocols.assignment import STALE_SHARE, Clusters, Sums

_SEARCH_ALL_FROM, _SUM_ALL_FROM = 0.8, 0.4  # From these shares of the rows, picking them out saves nothing.


def checked_labels(labels: Array, distances: Array) -> Array:
    """The labels, unless a row's distance shows that it holds NaN or infinity."""
    require_finite(float(namespace(distances).max(distances)))
    return labels


def renumbered(labels: Array, centers: Array, order: HostArray) -> tuple[Array, Array]:
    """Cluster `order[i]` becomes number i."""
    xp, old_numbers = namespace(labels), Place.of(labels).put(order)
    return xp.take(xp.astype(xp.argsort(old_numbers), xp.int32), labels), xp.take(centers, old_numbers, axis=0)


def order_by_group(centers: HostArray, size: int) -> HostArray:
    """An order of the centres in which each run of `size` lies close together.

    One lower bound can then stand for each such group. This affects only speed: any order gives the same labels.
    """
    order = np.arange(len(centers), dtype=np.int32)
    if 1 < size < len(centers):
        with np.errstate(all="ignore"):
            _bisect(centers, order, size)
    return order


def _bisect(centers: HostArray, order: HostArray, size: int) -> None:
    n_groups = cdiv(len(order), size)
    if n_groups == 1:
        return
    points = centers[order]
    points -= points.mean(axis=0)
    # Power iteration toward the widest direction. einsum leaves the BLAS threads asleep.
    positions = np.einsum("ij,j->i", points, points[0])
    for _ in range(2):
        direction = np.einsum("i,ij->j", np.sign(positions), points)
        positions = np.einsum("ij,j->i", points, direction)
    order[:] = order[np.argsort(positions, kind="stable")]
    middle = n_groups // 2 * size
    _bisect(centers, order[:middle], size)
    _bisect(centers, order[middle:], size)


class PortableTracker:
    _labels: Array
    _margins: Array  # As `Screen.search` gives them, less what the centres' moves may have used up.
    _sums: Sums
    _peaks: Array  # Each cluster's greatest cost and weight since it was last summed from its rows.

    def __init__(self, X: Array, weights: Array | None) -> None:
        self._X, self._weights, self._place, self._screen = X, weights, Place.of(X), Screen(X)
        self.forget()

    def forget(self) -> None:
        self._centers: Array = None

    def hold(self, X: Array | None) -> None:
        self._X = X

    def assign(self, centers: Array) -> Clusters:
        xp, n_rows = self._place.xp, self._X.shape[0]
        if self._centers is None or centers.shape != self._centers.shape:
            self._start(centers)
            self._sum_all()
            return Clusters.from_sums(self._centers, self._sums, n_rows)
        before, steps = self.labels(), self._follow(centers)
        moved = xp.nonzero(self._labels != before)[0]
        if moved.shape[0] >= _SUM_ALL_FROM * n_rows:
            self._sum_all()
        else:
            self._sum_moves(steps, moved, before)
        return Clusters.from_sums(self._centers, self._sums, moved.shape[0])

    def reassign(self, centers: Array) -> Array:
        if self._centers is None or centers.shape != self._centers.shape:
            self._start(centers)
        else:
            self._follow(centers)
        return self.labels()

    def labels(self) -> Array:
        return copy_of(self._labels)

    def distances(self, centers: Array) -> Array:
        return own_distances(self._X, centers, self._labels)

    def renumber(self, order: HostArray) -> Clusters:
        """Tied rows have no margin, so they are searched again under the new numbers."""
        self._labels, self._centers = renumbered(self._labels, self._centers, order)
        xp, old_numbers = self._place.xp, self._place.put(order)
        self._sums = Sums(xp.take(self._sums.packed, old_numbers, axis=0))
        self._peaks = xp.take(self._peaks, old_numbers, axis=0)
        return self.assign(self._centers)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        labels, _ = self._screen.search(self._X, centers)
        return labels, own_distances(self._X, centers, labels)

    def nearest_labels(self, centers: Array) -> Array:
        self.forget()
        xp, (labels, margins) = self._place.xp, self._screen.search(self._X, centers)
        unsure = xp.nonzero(margins == 0)[0]  # Any row with NaN or infinity is among these.
        if not unsure.shape[0]:
            return labels
        return checked_labels(labels, own_distances(self._X, centers, xp.take(labels, unsure), unsure))

    def _start(self, centers: Array) -> None:
        self._centers = copy_of(centers)
        self._labels, self._margins = self._screen.search(self._X, centers)

    def _follow(self, centers: Array) -> Array:
        """Searches the rows whose margin the centres' moves may have used up. Returns those moves."""
        xp, steps = self._place.xp, gaps(centers, self._centers)
        shifts = xp.sqrt(squared_lengths(steps)) * (1 + 1e-9)
        ordered = xp.sort(shifts)
        greatest_other = xp.where(shifts == ordered[-1], ordered[max(shifts.shape[0] - 2, 0)], ordered[-1])
        self._margins -= xp.take(shifts + greatest_other, self._labels)
        is_open = ~(self._margins > 0)
        rows, self._centers = xp.nonzero(is_open)[0], copy_of(centers)
        if rows.shape[0] >= _SEARCH_ALL_FROM * is_open.shape[0]:
            self._labels, self._margins = self._screen.search(self._X, centers)
        elif rows.shape[0]:
            labels, margins = self._screen.search(self._X, centers, rows)
            self._labels = replace_where(self._labels, is_open, labels)
            self._margins = replace_where(self._margins, is_open, margins)
        return steps

    def _sum_all(self) -> None:
        self._sums = group_sums(self._X, self._weights, self._centers, self._labels)
        self._peaks = self._sums.costs_and_weights

    def _sum_moves(self, steps: Array, moved: Array, before: Array) -> None:
        xp, carried = self._place.xp, self._sums.recentered(steps)
        sums = Sums(carried.packed - self._sums_of(moved, before).packed + self._sums_of(moved, self._labels).packed)
        peaks = xp.maximum(self._peaks, xp.maximum(carried.costs_and_weights, sums.costs_and_weights))
        is_stale = ~xp.all(sums.costs_and_weights >= STALE_SHARE * peaks, axis=1, keepdims=True)
        if xp.any(is_stale):
            fresh = self._sums_of(xp.nonzero(xp.take(is_stale[:, 0], self._labels))[0], self._labels)
            sums = Sums(xp.where(is_stale, fresh.packed, sums.packed))
            peaks = xp.where(is_stale, fresh.costs_and_weights, peaks)
        self._sums, self._peaks = sums, peaks

    def _sums_of(self, rows: Array, labels: Array) -> Sums:
        return group_sums(self._X, self._weights, self._centers, self._place.xp.take(labels, rows), rows=rows)
