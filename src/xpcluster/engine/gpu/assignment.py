"""Assigning rows to their nearest centres, and summing each cluster's rows."""

from xpcluster.backend.arrays import Array, HostArray, copy_of, in_row_order, namespace
from xpcluster.distances import Distance
from xpcluster.engine.gpu.fast_paths import small_fits, small_seeding
from xpcluster.engine.gpu.kernels import gradients
from xpcluster.engine.gpu.kernels.launch import power_of_two
from xpcluster.engine.gpu.screen import WIDEST_SCREEN
from xpcluster.engine.gpu.sums import ClusterSums
from xpcluster.engine.gpu.tracker import GpuTracker
from xpcluster.engine.portable.assignment import PortableAssignment
from xpcluster.engine.protocols.assignment import SmallFits, Sums, Tracker


class GpuAssignment(PortableAssignment):
    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        xp, mask = namespace(X), power_of_two(centers.shape[0]) - 1
        sums = ClusterSums(X, weights, xp.astype(labels, xp.int64), mask, in_row_order(centers), copy_of(centers))
        return sums.update().sums

    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return GpuTracker(X, weights) if X.shape[1] <= WIDEST_SCREEN else super().tracker(X, weights)

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        is_small = X.shape[0] * X.shape[1] * most_clusters <= small_fits.MOST_PRODUCTS
        return small_fits.GpuSmallFits(X, weights) if is_small else None

    def small_seeding(self, X: Array, weights: Array | None, draws: HostArray, tolerance: float) -> HostArray | None:
        return small_seeding.choose_rows(X, weights, draws, tolerance)

    def gradient_sums(self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        if distance.formula is None:
            return super().gradient_sums(distance, X, weights, centers, labels)
        return Sums(gradients.gradient_sums(distance.formula, X, weights, centers, labels))
