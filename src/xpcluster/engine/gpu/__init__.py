"""The engine for CuPy arrays: Triton kernels and cuBLAS."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place
from xpcluster.engine.gpu.assignment import GpuAssignment
from xpcluster.engine.gpu.cleaning import GpuCleaning
from xpcluster.engine.gpu.kernels import columns
from xpcluster.engine.gpu.kernels.batches import BatchSums
from xpcluster.engine.gpu.linalg import GpuLinalg
from xpcluster.engine.gpu.linkage import GpuLinkage
from xpcluster.engine.gpu.neighbors import GpuNeighbors
from xpcluster.engine.gpu.pairwise import GpuPairwise
from xpcluster.engine.gpu.screen import WIDEST_SCREEN
from xpcluster.engine.gpu.statistics import GpuStatistics
from xpcluster.engine.gpu.tracker import StreamingGpuTracker
from xpcluster.engine.portable.graphs import PortableGraphs
from xpcluster.engine.portable.mixtures import PortableMixtures
from xpcluster.engine.portable.sequences import PortableSequences
from xpcluster.engine.portable.windows import PortableWindows
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.assignment import Sums, Tracker


class GpuEngine(
    PortableGraphs,
    GpuCleaning,
    PortableMixtures,
    PortableSequences,
    GpuNeighbors,
    GpuLinkage,
    GpuPairwise,
    GpuAssignment,
    GpuStatistics,
    GpuLinalg,
    PortableWindows,
):
    name = "gpu"

    @staticmethod
    def try_out(place: Place) -> None:
        """Raises if Triton cannot compile and launch here."""
        mean = float(columns.moments(place.put(np.array([[1], [3]], np.float32)), None).mean[0])
        if mean != 2:
            raise RuntimeError(f"a kernel gives {mean} for the mean of 1 and 3")

    def for_streams(self, bytes_per_row: float) -> Engine:
        return _StreamingGpuEngine()

    def for_batches(self) -> Engine:
        return _BatchGpuEngine()


class _StreamingGpuEngine(GpuEngine):
    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return StreamingGpuTracker(GpuEngine(), X, weights)


class _BatchGpuEngine(GpuEngine):
    _batch_sums: BatchSums | None = None

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, Sums]:
        if weights is not None or X.shape[1] > WIDEST_SCREEN:
            return super().nearest_sums(X, weights, centers)
        if self._batch_sums is None:
            self._batch_sums = BatchSums(X, Place.of(X).put(centers))
        return np.arange(len(centers)), Sums(self._batch_sums(X, centers))
