"""What an engine offers, as a few small protocols. X is always a C-ordered, non-empty float32 or float64 matrix.

An operation that meets NaN or infinity raises `NotFiniteError`, or returns it in its result.
"""

from typing import Protocol

from xpcluster.engine.protocols.assignment import Assignment
from xpcluster.engine.protocols.cleaning import Cleaning
from xpcluster.engine.protocols.graphs import Graphs
from xpcluster.engine.protocols.linalg import Linalg
from xpcluster.engine.protocols.linkage import Linkage
from xpcluster.engine.protocols.mixtures import Mixtures
from xpcluster.engine.protocols.neighbors import Neighbors
from xpcluster.engine.protocols.pairwise import Pairwise
from xpcluster.engine.protocols.sequences import Sequences
from xpcluster.engine.protocols.statistics import Statistics
from xpcluster.engine.protocols.windows import Windows


class Engine(
    Graphs,
    Cleaning,
    Statistics,
    Linalg,
    Pairwise,
    Assignment,
    Neighbors,
    Linkage,
    Mixtures,
    Sequences,
    Windows,
    Protocol,
):
    name: str

    def for_streams(self, bytes_per_row: float) -> "Engine":
        """An engine whose trackers can let go of their rows, and keep bounds of about this size at most."""

    def for_batches(self) -> "Engine":
        """An engine for one thread, which may keep buffers between calls of `nearest_sums` on the same shapes."""
