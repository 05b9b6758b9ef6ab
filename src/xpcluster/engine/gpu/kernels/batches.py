"""The sums of many batches of one shape, with the buffers and launches built once."""

from xpcluster.backend.arrays import Array, HostArray, Place, copy_of, to_host
from xpcluster.engine.gpu.kernels.search import Search
from xpcluster.engine.gpu.screen import HalfRows
from xpcluster.engine.gpu.sums import ClusterSums


class BatchSums:
    """Later batches must have the shapes and types of the first."""

    def __init__(self, X: Array, centers: Array) -> None:
        self._rows = HalfRows(copy_of(X))
        search = self._search = Search(self._rows, centers, most_groups=1)
        self._sums = ClusterSums(self._rows.X, None, search.keys, search.label_mask, search.centers, copy_of(centers))

    def __call__(self, X: Array, centers: HostArray) -> HostArray:
        self._rows.X[...] = X
        self._rows.refresh()
        self._search.incoming[...] = Place.of(X).put(centers)
        self._search.restart()
        self._search.run()
        return to_host(self._sums.afresh())
