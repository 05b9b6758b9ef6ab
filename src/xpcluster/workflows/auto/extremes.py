"""The ends of each column, from one pass over the table."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.host.cells import Cells, class_extremes

_LEAST_READINGS_FOR_WILD = 20


def most_outliers(n_readings: int | HostArray) -> HostArray:
    """How many readings at one end of a column can be outliers. If more lie far out, they count as a real state."""
    return np.clip(n_readings // 50, 1, 3) + n_readings // 1000


class Extremes(NamedTuple):
    """Rows are dealt into many classes, so the few greatest readings are nearly always the maxima of their classes."""

    least: HostArray  # (classes, d): the minima in rising order, and then infinity for classes with no reading
    greatest: HostArray  # the maxima in falling order
    counts: HostArray  # (d,): the number of readings

    @staticmethod
    def of(cells: Cells) -> "Extremes":
        n = len(cells.values)
        least, greatest, counts = class_extremes(cells, min(n, 210 * (int(most_outliers(n)) // 12 + 1) + 1))
        return Extremes(np.sort(least, axis=0), -np.sort(-greatest, axis=0), counts)

    def select(self, columns: HostArray) -> "Extremes":
        return Extremes(*(values[..., columns] for values in self))

    def bounds(self) -> HostArray:
        """Each column's range without its possible outliers, as (2, d). It is infinite where readings are too few."""
        few, bounds = most_outliers(self.counts), np.tile([[-np.inf], [np.inf]], len(self.counts))
        judged = np.flatnonzero(np.isfinite(self.least).sum(axis=0) >= np.maximum(_LEAST_READINGS_FOR_WILD, 4 * few))
        bounds[:, judged] = self.least[few[judged], judged], self.greatest[few[judged], judged]
        return bounds
