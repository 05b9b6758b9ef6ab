"""Each operation in the array API alone. This engine defines the answers, and runs on any library."""

from xpcluster.engine.portable.assignment import PortableAssignment
from xpcluster.engine.portable.cleaning import PortableCleaning
from xpcluster.engine.portable.graphs import PortableGraphs
from xpcluster.engine.portable.linalg import PortableLinalg
from xpcluster.engine.portable.linkage import PortableLinkage
from xpcluster.engine.portable.mixtures import PortableMixtures
from xpcluster.engine.portable.neighbors import PortableNeighbors
from xpcluster.engine.portable.pairwise import PortablePairwise
from xpcluster.engine.portable.sequences import PortableSequences
from xpcluster.engine.portable.statistics import PortableStatistics
from xpcluster.engine.portable.windows import PortableWindows
from xpcluster.engine.protocols import Engine


class PortableEngine(
    PortableCleaning,
    PortableMixtures,
    PortableSequences,
    PortableWindows,
    PortableGraphs,
    PortableNeighbors,
    PortableLinkage,
    PortablePairwise,
    PortableAssignment,
    PortableStatistics,
    PortableLinalg,
):
    name = "portable"

    def for_streams(self, bytes_per_row: float) -> Engine:
        return self

    def for_batches(self) -> Engine:
        return self
