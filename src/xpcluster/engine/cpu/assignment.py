"""Assigning rows to their nearest centres, and summing each cluster's rows."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.engine.cpu.fast_paths import small_fits, small_merges, small_seeding, small_splits
from xpcluster.engine.cpu.kernels import gradients
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.cpu.sums import ClusterSums
from xpcluster.engine.cpu.tracker import CpuTracker
from xpcluster.engine.portable.assignment import PortableAssignment
from xpcluster.engine.protocols.assignment import SmallFits, Sums, Tracker


class CpuAssignment(PortableAssignment):
    _bound_bytes: float

    def group_sums(self, X: HostArray, weights: HostArray | None, centers: HostArray, labels: HostArray) -> Sums:
        sums = ClusterSums(read_only(X), read_only(weights), np.array(centers, order="C"), np.array(labels))
        return sums.update(np.arange(len(X), dtype=np.int32)).sums

    def tracker(self, X: HostArray, weights: HostArray | None) -> Tracker:
        return CpuTracker(X, weights, bound_bytes=self._bound_bytes)

    def small_fits(self, X: HostArray, weights: HostArray | None, most_clusters: int) -> SmallFits | None:
        if X.size * most_clusters > small_fits.MOST_PRODUCTS:
            return None
        squares_fit = X.dtype == np.float64 or 1e-15 < np.ptp(X) < 1e15  # The kernel squares in the rows' type.
        return small_fits.CpuSmallFits(X, weights) if squares_fit else None

    def small_seeding(
        self, X: HostArray, weights: HostArray | None, draws: HostArray, tolerance: float
    ) -> HostArray | None:
        return small_seeding.choose_rows(X, weights, draws, tolerance)

    def small_splits(
        self, X: HostArray, shares: HostArray, draws: HostArray, max_iter: int, tolerance: float
    ) -> HostArray | None:
        return small_splits.trial_splits(X, shares, draws, max_iter, tolerance)

    def small_merges(self, centers: HostArray, weights: HostArray, k: int) -> HostArray | None:
        return small_merges.merge_closest(centers, weights, k)

    def bounded_tracker(self, distance: Distance, X: HostArray, weights: HostArray | None) -> Tracker | None:
        if distance.formula is not None and distance.formula.degree == 1:
            return CpuTracker(X, weights, distance.formula, self._bound_bytes)
        return super().bounded_tracker(distance, X, weights)

    def gradient_sums(
        self, distance: Distance, X: HostArray, weights: HostArray | None, centers: HostArray, labels: HostArray
    ) -> Sums:
        if distance.formula is None:
            return super().gradient_sums(distance, X, weights, centers, labels)
        return Sums(gradients.gradient_sums(distance.formula, X, weights, centers, labels))
