"""A tracker for rows that are on the GPU only while a pass reaches them. Its kernels' launches cannot be kept."""

from xpcluster.backend.arrays import Array, HostArray, copy_of, count_true
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.portable.tracker import renumbered
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.assignment import Clusters


class StreamingGpuTracker:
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
