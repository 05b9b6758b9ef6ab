"""The GPU tracker. An iteration is seven or eight launches and one wait."""

import math
from functools import cached_property
from typing import Any

from xpcluster.backend.arrays import Array, HostArray, Place, copy_of
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels.exact import own_distances
from xpcluster.engine.gpu.kernels.search import Search
from xpcluster.engine.gpu.screen import HalfRows
from xpcluster.engine.gpu.sums import ClusterSums
from xpcluster.engine.portable.tracker import checked_labels
from xpcluster.engine.protocols.assignment import Clusters


class GpuTracker:
    def __init__(self, X: Array, weights: Array | None) -> None:
        self._X, self._weights, self._place = X, weights, Place.of(X)
        self.forget()

    @cached_property
    def _halves(self) -> HalfRows:
        return HalfRows(self._X)

    def forget(self) -> None:
        self._search: Any = None
        self._tally: Any = None

    def hold(self, X: Array | None) -> None:
        """The launches are bound to the rows, so these are kept."""

    def assign(self, centers: Array) -> Clusters:
        search = self._searched(centers)
        if self._tally is None:
            self._tally = ClusterSums(
                self._X, self._weights, search.keys, search.label_mask, search.centers, search.incoming
            )
        return self._tally.update()

    def reassign(self, centers: Array) -> Array:
        return self._searched(centers).labels()

    def _searched(self, centers: Array) -> Search:
        if self._search is None or centers.shape != self._search.centers.shape:
            self.forget()
            self._search = Search(self._halves, centers, self._halves.most_groups)
        elif centers is not self._search.incoming:  # The last means are there already.
            self._search.incoming[...] = centers
        self._search.run()
        return self._search

    def labels(self) -> Array:
        return copy_of(self._tally.labels)

    def distances(self, centers: Array) -> Array:
        return own_distances(Squares(), self._X, centers, self._tally.labels)

    def renumber(self, order: HostArray) -> Clusters:
        self._tally.renumber(order)
        self._search.renumber(order, self._tally.labels)
        return self.assign(self._search.incoming)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        labels = (
            self._place.zeros(self._X.shape[0], self._place.xp.int32)
            if centers.shape[0] == 1
            else self._labels_for(centers)
        )
        return labels, own_distances(Squares(), self._X, centers, labels)

    def nearest_labels(self, centers: Array) -> Array:
        self.forget()
        labels = self._labels_for(centers)
        if math.isfinite(float(self._place.xp.sum(self._halves.errors))):  # NaN and infinity in a row spoil its error
            return labels
        return checked_labels(labels, own_distances(Squares(), self._X, centers, labels))

    def _labels_for(self, centers: Array) -> Array:
        search = Search(self._halves, centers, most_groups=1)
        search.run()
        return search.labels()
