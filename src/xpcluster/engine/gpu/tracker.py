"""The GPU's trackers. With the rows on the GPU, an iteration is seven or eight launches and one wait."""

import math
from functools import cached_property

from xpcluster.backend.arrays import Array, HostArray, Place, copy_of, count_true
from xpcluster.distances.built_in import SQUARED
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels.exact import own_distances
from xpcluster.engine.gpu.kernels.search import Search
from xpcluster.engine.gpu.screen import HalfRows
from xpcluster.engine.gpu.sums import ClusterSums
from xpcluster.engine.portable.tracker import checked_labels, renumbered
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.assignment import Clusters


class GpuTracker:
    def __init__(self, X: Array, weights: Array | None) -> None:
        self._X, self._weights, self._place = X, weights, Place.of(X)
        self.forget()

    @cached_property
    def _float16_rows(self) -> HalfRows:
        return HalfRows(self._X)

    def forget(self) -> None:
        self._search: Search | None = None
        self._sums: ClusterSums | None = None

    def hold(self, X: Array | None) -> None:
        """The launches are bound to the rows, so this tracker cannot release them."""

    def assign(self, centers: Array) -> Clusters:
        search = self._searched(centers)
        if self._sums is None:
            self._sums = ClusterSums(
                self._X, self._weights, search.keys, search.label_mask, search.centers, search.incoming
            )
        return self._sums.update()

    def reassign(self, centers: Array) -> Array:
        return self._searched(centers).labels()

    def _searched(self, centers: Array) -> Search:
        if self._search is None or centers.shape != self._search.centers.shape:
            self.forget()
            self._search = Search(self._float16_rows, centers, self._float16_rows.most_groups)
        elif centers is not self._search.incoming:  # The last means are there already.
            self._search.incoming[...] = centers
        self._search.run()
        return self._search

    def labels(self) -> Array:
        assert self._sums is not None
        return copy_of(self._sums.labels)

    def distances(self, centers: Array) -> Array:
        assert self._sums is not None
        return own_distances(Squares(), self._X, centers, self._sums.labels)

    def renumber(self, order: HostArray) -> Clusters:
        assert self._sums is not None
        assert self._search is not None
        self._sums.renumber(order)
        self._search.renumber(order, self._sums.labels)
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
        # A row with NaN or infinity has no finite rounding error.
        if math.isfinite(float(self._place.xp.sum(self._float16_rows.errors))):
            return labels
        return checked_labels(labels, own_distances(Squares(), self._X, centers, labels))

    def _labels_for(self, centers: Array) -> Array:
        search = Search(self._float16_rows, centers, most_groups=1)
        search.run()
        return search.labels()


class StreamingGpuTracker:
    """For rows that are on the GPU only while a pass reaches them. Each pass binds its launches anew."""

    def __init__(self, engine: Engine, X: Array, weights: Array | None) -> None:
        self._engine, self._X, self._weights = engine, X, weights
        self.forget()

    def forget(self) -> None:
        self._labels: Array = None

    def hold(self, X: Array | None) -> None:
        self._X = X

    def assign(self, centers: Array) -> Clusters:
        labels = self.reassign(centers)
        n_moved = labels.shape[0] if self._labels is None else count_true(labels != self._labels)
        self._labels, self._centers = labels, centers
        return Clusters.from_sums(centers, self._engine.group_sums(self._X, self._weights, centers, labels), n_moved)

    def reassign(self, centers: Array) -> Array:
        return self._engine.tracker(self._X, None).reassign(centers)

    def labels(self) -> Array:
        return copy_of(self._labels)

    def distances(self, centers: Array) -> Array:
        return self._engine.own_distances(SQUARED, self._X, centers, self._labels)

    def renumber(self, order: HostArray) -> Clusters:
        self._labels, centers = renumbered(self._labels, self._centers, order)
        return self.assign(centers)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        return self._engine.tracker(self._X, None).nearest(centers)

    def nearest_labels(self, centers: Array) -> Array:
        self.forget()
        return self._engine.tracker(self._X, None).nearest_labels(centers)
