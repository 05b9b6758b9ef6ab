"""What the monitor is told of a table whose rows are clustered one by one."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, to_host
from xpcluster.distances import Distance
from xpcluster.workflows.auto.gaps import Gaps
from xpcluster.workflows.auto.profiles import turn
from xpcluster.workflows.auto.scaling import Scaled
from xpcluster.workflows.monitoring.evidence import Evidence


@dataclass
class RowEvidence(Evidence):
    """The samples are the scaled rows that have a reading."""

    scaled: Scaled
    gaps: Gaps
    backend: str

    def values(self, positions: HostArray, as_they_came: bool = True) -> Array:
        rows, gaps = self.gaps.rows[positions], self.gaps
        if as_they_came and self.scaled.repairs.outliers_by_row[rows].any():
            values, gaps, positions = self.scaled.with_outliers(rows, self.backend), self.scaled.gaps, rows
        else:
            values = self.engine.take(self.matrix, positions)
        return fill_where(values, gaps.mask(positions), np.nan) if gaps.counts[positions].any() else values

    def in_units(
        self, positions: HostArray, columns: HostArray, labels: HostArray, means: HostArray
    ) -> tuple[HostArray, HostArray]:
        values = to_host(self.place.xp.take(self.values(positions), self.place.put(columns), axis=1))
        entries = self.scaled.cleaned.groups[self.gaps.rows[positions]][:, None], columns
        factor, shift = self.scaled.scales.factor[entries], self.scaled.scales.shift[entries]
        return values / factor + shift, means[labels[:, None], columns] / factor + shift


def unwrapped(angles: Array, centers: HostArray, labels: HostArray, distance: Distance) -> Array:
    """Each angle on the turn that is nearest to its cluster's centre, so that 359° lies next to 1°."""
    own = Place.of(angles).put(centers[labels], angles.dtype)
    return own + turn(angles - own, distance)
