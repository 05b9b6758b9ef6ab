"""The engine for NumPy arrays: Numba kernels and BLAS, under a pool of threads."""

from xpcluster.engine.cpu.assignment import CpuAssignment
from xpcluster.engine.cpu.cleaning import CpuCleaning
from xpcluster.engine.cpu.graphs import CpuGraphs
from xpcluster.engine.cpu.linalg import CpuLinalg
from xpcluster.engine.cpu.linkage import CpuLinkage
from xpcluster.engine.cpu.mixtures import CpuMixtures
from xpcluster.engine.cpu.neighbors import CpuNeighbors
from xpcluster.engine.cpu.pairwise import CpuPairwise
from xpcluster.engine.cpu.sequences import CpuSequences
from xpcluster.engine.cpu.statistics import CpuStatistics
from xpcluster.engine.cpu.windows import CpuWindows
from xpcluster.engine.protocols import Engine


class CpuEngine(
    CpuGraphs,
    CpuCleaning,
    CpuMixtures,
    CpuSequences,
    CpuWindows,
    CpuNeighbors,
    CpuLinkage,
    CpuPairwise,
    CpuAssignment,
    CpuStatistics,
    CpuLinalg,
):
    name = "cpu"

    def __init__(self, bound_bytes: float = float("inf")) -> None:
        self._bound_bytes = bound_bytes

    def for_streams(self, bytes_per_row: float) -> Engine:
        return CpuEngine(bytes_per_row)

    def for_batches(self) -> Engine:
        return self
