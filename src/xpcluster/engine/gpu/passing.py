"""A tracker for rows that are on the GPU only while a pass reaches them. Its kernels' launches cannot be kept."""

from xpcluster.backend.arrays import Array
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.portable.tracker import PortableTracker
from xpcluster.engine.protocol import Engine


class PassingGpuTracker(PortableTracker):
    def __init__(self, engine: Engine, X: Array, weights: Array | None) -> None:
        super().__init__(X, weights)
        self._engine = engine

    def distances(self, centers: Array) -> Array:
        return self._engine.own_distances(SQUARED, self._X, centers, self._labels)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        return self._engine.tracker(self._X, None).nearest(centers)

    def _search(self, centers: Array) -> Array:
        return self._engine.tracker(self._X, None).nearest_labels(centers)

    def _sums(self, centers: Array) -> Array:
        return self._engine.group_sums(self._X, self._weights, centers, self._labels)
