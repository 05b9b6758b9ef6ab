"""A table's rows and samples in time order, and smoothing along that order."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from xpcluster.backend.arrays import HostArray
from xpcluster.signals.timeline import Timeline
from xpcluster.workflows.monitoring.evidence import Evidence
from xpcluster.workflows.over_time.order import Order


class Course(NamedTuple):
    """Only rows that have a reading count. Nothing is smoothed across two recordings or a gap in time."""

    order: Order
    rows: HostArray  # The table's row numbers.
    steps: HostArray  # For each of those, the position of its sample in `samples`.
    samples: HostArray
    stretches: HostArray  # For each of those, the number of its unbroken stretch of time.
    labels: HostArray  # For each of those, the cluster that the model gave it.

    @staticmethod
    def of(evidence: Evidence, order: Order) -> "Course":
        lengths = Timeline(len(order.rows), order.lengths, order.times).lengths
        has_reading = evidence.samples[order.rows] >= 0
        rows, stretches = order.rows[has_reading], np.repeat(np.arange(len(lengths)), lengths)[has_reading]
        samples = evidence.samples[rows]
        is_first = np.diff(samples, prepend=-1) != 0
        samples = samples[is_first]
        return Course(order, rows, np.cumsum(is_first) - 1, samples, stretches[is_first], evidence.labels[samples])

    def neighbors(self, positions: HostArray, distance: int) -> HostArray:
        """The position so many samples later, or earlier if negative, but no farther than its stretch goes."""
        own = self.stretches[positions]
        if distance < 0:
            return np.maximum(positions + distance, np.searchsorted(self.stretches, own, "left"))
        return np.minimum(positions + distance, np.searchsorted(self.stretches, own, "right") - 1)

    def near_switches(self, reach: int) -> HostArray:
        """Marks the samples whose cluster `reach` samples earlier is not the one as many samples later."""
        positions = np.arange(len(self.samples))
        return self.labels[self.neighbors(positions, -reach)] != self.labels[self.neighbors(positions, reach)]


def moving_median(values: HostArray, stretches: HostArray, width: int) -> HostArray:
    """Centred, and with zeros beyond the ends of each stretch, so that a lone value there does not last."""
    positions = np.arange(len(values)) + width * stretches
    padded = np.zeros(positions[-1] + width)
    padded[positions] = values
    return median_filter(padded, width, mode="constant")[positions]


def without_pauses(is_on: HostArray, stretches: HostArray, longest: int) -> HostArray:
    """Joins the runs of a stretch that are at most so far apart."""
    on = np.flatnonzero(is_on)
    is_pause = (np.diff(on) > 1) & (np.diff(on) <= longest) & (np.diff(stretches[on]) == 0)
    changes = np.zeros(len(is_on) + 1, np.int8)
    changes[on[:-1][is_pause] + 1] = 1
    changes[on[1:][is_pause]] = -1
    return is_on | (np.cumsum(changes[:-1]) > 0)
