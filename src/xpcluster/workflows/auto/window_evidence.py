"""What the monitor is told of a recording whose states were found over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.workflows.monitoring.evidence import Evidence


@dataclass
class WindowEvidence(Evidence):
    """The samples are the features of each segment's window. Without windows, they are the rows themselves.

    Outliers are pulled in for those, so that one glitch does not make a whole window novel. A row that holds an outlier
    has a sample of its own, which follows the others: the same window with the readings as they came.
    """

    features: Array  # `matrix`, and then those further samples.
    segments: HostArray  # The segment behind each sample.
    plain_features: Callable[[], Array]  # For each segment, as the readings came and in their own units.
    centers: HostArray  # Each state's mean of those.

    def values(self, positions: HostArray, as_they_came: bool = True) -> Array:
        return self.engine.take(self.features, positions)

    def in_units(self, positions: HostArray, columns: HostArray, means: HostArray) -> tuple[HostArray, HostArray]:
        values = self.place.xp.take(
            self.engine.take(self._plain, self.segments[positions]), self.place.put(columns), axis=1
        )
        return to_host(values), self.centers[self.labels[positions][:, None], columns]

    @cached_property
    def _plain(self) -> Array:
        return self.plain_features()
