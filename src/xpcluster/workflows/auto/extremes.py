"""The least and greatest few readings of each column, from one pass over the table."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, namespace
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.workflows.auto.placement import engine_of

_LEAST_READINGS_FOR_OUTLIERS = 20


def most_outliers(n_readings: int | HostArray) -> HostArray:
    """How many readings at one end of a column can be outliers. If more lie far out, they count as a real state."""
    return np.clip(n_readings // 50, 1, 3) + n_readings // 1000


class Extremes(NamedTuple):
    """Rows are dealt into many sets in turn, so the few greatest readings are nearly always the maxima of their sets.

    That finds them without sorting the table. All fields are host arrays.
    """

    least: HostArray  # Shape (a few, d), in rising order. It is padded with infinity where readings run out.
    greatest: HostArray  # The same, in falling order.
    counts: HostArray  # Each column's number of readings.
    n_sets: HostArray  # How many of the sets hold a reading of each column.

    @staticmethod
    def of(readings: Readings, backend: str) -> "Extremes":
        n = readings.shape[0]
        n_outliers = int(most_outliers(n))
        # One more than a multiple of 2 · 3 · 5 · 7, so that the usual periods of a logger do not divide it.
        n_sets = min(n, 210 * (n_outliers // 12 + 1) + 1)
        least, greatest, counts = engine_of(readings.values, backend).interleaved_extremes(readings, n_sets)
        xp, depth = namespace(least), min(n_outliers + 2, n_sets)
        n_filled = xp.sum(xp.astype(xp.isfinite(least), xp.int64), axis=0)
        least = xp.sort(least, axis=0, stable=False)[:depth, :]
        greatest = -xp.sort(-greatest, axis=0, stable=False)[:depth, :]
        return Extremes(*fetch(least, greatest, counts, n_filled))

    def select(self, columns: HostArray) -> "Extremes":
        return Extremes(*(values[..., columns] for values in self))

    def bounds(self) -> HostArray:
        """Each column's range without its possible outliers, as (2, d). It is infinite where readings are too few."""
        n_outliers = most_outliers(self.counts)
        bounds = np.tile([[-np.inf], [np.inf]], len(self.counts))
        judged = np.flatnonzero(self.n_sets >= np.maximum(_LEAST_READINGS_FOR_OUTLIERS, 4 * n_outliers))
        bounds[:, judged] = self.least[n_outliers[judged], judged], self.greatest[n_outliers[judged], judged]
        return bounds
