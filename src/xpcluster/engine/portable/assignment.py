"""Assigning rows to their nearest centres, and summing each cluster's rows."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, in_common_type, to_host
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.engine.portable.linalg import PortableLinalg
from xpcluster.engine.portable.sums import group_sums
from xpcluster.engine.portable.tracker import PortableTracker
from xpcluster.engine.protocols.assignment import SmallFits, Sums, Tracker


class PortableAssignment(PortableLinalg):
    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        return group_sums(X, weights, centers, labels)

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, Sums]:
        place, used = Place.of(X), np.arange(len(centers))
        own = place.put(centers)
        X, own = in_common_type(X, own)
        labels = self.tracker(X, None).nearest_labels(own)
        if X.shape[0] < len(centers):  # Few rows touch few centres.
            used, positions = np.unique(to_host(labels), return_inverse=True)
            own, labels = self.take(own, used), place.put(positions.astype(np.int32))
        return used, Sums(to_host(self.group_sums(X, weights, own, labels).packed))

    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return PortableTracker(X, weights)

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        return None

    def small_seeding(self, X: Array, weights: Array | None, draws: HostArray, tolerance: float) -> HostArray | None:
        return None

    def small_splits(
        self, X: Array, shares: HostArray, draws: HostArray, max_iter: int, tolerance: float
    ) -> HostArray | None:
        return None

    def small_merges(self, centers: HostArray, weights: HostArray, k: int) -> HostArray | None:
        return None

    def bounded_tracker(self, distance: Distance, X: Array, weights: Array | None) -> Tracker | None:
        return self.tracker(X, weights) if isinstance(distance.formula, Squares) else None

    def gradient_sums(self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array) -> Sums:
        with self.steady_algebra():
            return group_sums(X, weights, centers, labels, distance)
