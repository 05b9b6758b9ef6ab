"""How far each column wanders within its clusters, over long stretches of the fitted samples."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Limits, Readings
from xpcluster.workflows.monitoring.evidence import Evidence
from xpcluster.workflows.monitoring.spread import Spread

STRETCHES = 16


class Stretches(NamedTuple):
    """The fitted samples in time order, in equal parts. The arrays have the shape (parts, clusters, columns)."""

    counts: HostArray
    means: HostArray
    lag: int

    @staticmethod
    def of(evidence: Evidence, k: int, in_order: HostArray) -> "Stretches":
        n, d = evidence.matrix.shape
        in_order = in_order[in_order < n]
        cells = np.full(n, -1)
        cells[in_order] = np.arange(len(in_order)) * STRETCHES // len(in_order) * k + evidence.labels[in_order]
        cells[evidence.labels[:n] < 0] = -1
        readings, one_group = Readings.of(evidence.matrix), np.zeros(n, np.intp)
        sums = evidence.engine.label_sums(readings, Limits.none(d), one_group, cells, STRETCHES * k)
        counts, origins, offsets = (part.reshape(STRETCHES, k, d) for part in fetch(*sums[:3]))
        return Stretches(counts, np.where(counts > 0, origins + offsets / counts, 0), evidence.lag)

    def wander(self, spread: Spread) -> HostArray:
        """For each column, the variance of its mean standard score from one stretch to another.

        It is near 0 for independent noise, and near 1 for a column so slow that the fit has seen little of its range.
        """
        totals = (self.counts * (self.means - spread.means) / spread.deviations).sum(axis=1)
        counts = self.counts.sum(axis=1)
        all_counts = np.maximum(counts.sum(axis=0), 1)
        between = (totals**2 / np.maximum(counts, 1)).sum(axis=0) - totals.sum(axis=0) ** 2 / all_counts
        # Independent samples would give one unit for each stretch but the first.
        return np.clip((between - (STRETCHES - 1) * self.lag) / all_counts, 0, 1)
