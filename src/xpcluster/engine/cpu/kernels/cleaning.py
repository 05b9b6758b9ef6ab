"""Kernels for a table that has missing readings and outliers."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.protocols.cleaning import LabelSums, Limits, Readings, Scales


@helper
def _reading(readings: Readings, row: int, j: int) -> float:
    """NaN if the reading is missing."""
    value: float = np.float64(readings.values[row, np.uintp(readings.columns[j])])
    for i in range(len(readings.codes)):
        value = np.nan if value == readings.codes[i, j] else value
    return value + (value - value)  # Infinity becomes NaN.


@kernel
def update_extremes(readings: Readings, first_row: int, minima: HostArray, counts: HostArray) -> None:
    """`minima` has shape (2, sets, d): the least of the readings, and the least of their negatives."""
    for row in range(len(readings.values)):
        own_set = (first_row + row) % minima.shape[1]
        least, negated = minima[0, own_set], minima[1, own_set]
        for j in range(readings.columns.size):
            value = _reading(readings, row, j)
            least[j] = value if value < least[j] else least[j]
            negated[j] = -value if -value < negated[j] else negated[j]
            counts[j] += value == value


@kernel
def add_label_sums(readings: Readings, limits: Limits, groups: HostArray, labels: HostArray, sums: LabelSums) -> None:
    """The origin of each label and column is its first reading."""
    for row, label in enumerate(labels):
        if label < 0:
            continue
        counts, origins = sums.counts[label], sums.origins[label]
        offsets, squares = sums.offsets[label], sums.squares[label]
        low, high = limits.low[groups[row]], limits.high[groups[row]]
        for j in range(readings.columns.size):
            value = _reading(readings, row, j)
            if low[j] <= value <= high[j]:
                origins[j] = origins[j] if counts[j] else value
                counts[j] += 1
                offsets[j] += value - origins[j]
                squares[j] += (value - origins[j]) * (value - origins[j])


@kernel
def clean(
    readings: Readings,
    limits: Limits,
    scales: Scales,
    groups: HostArray,
    result: HostArray,
    by_row: HostArray,
    by_column: HostArray,
) -> None:
    """`by_row` (N, 2) and `by_column` (2, d) count the missing readings first, and the outliers second."""
    for row, group in enumerate(groups):
        low, high = limits.low[group], limits.high[group]
        shift, factor = scales.shift[group], scales.factor[group]
        for j in range(readings.columns.size):
            value = _reading(readings, row, j)
            if not low[j] <= value <= high[j]:
                kind = 1 if value == value else 0
                if kind:
                    value = limits.least[group, j] if value < low[j] else limits.greatest[group, j]
                else:
                    value = scales.fill[group, j]
                by_row[row, kind] += 1
                by_column[kind, j] += 1
            result[row, j] = (value - shift[j]) * factor[j]
