"""Columns whose readings lie at several clearly separate levels.

Scaling gives every column the same variance. The more levels share that variance, or the farther off one of them
lies, the closer the others are squeezed, until any noise column outweighs the steps between them.
"""

from itertools import compress

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.automatic.projection import STRUCTURED
from xpcluster.workflows.automatic.valleys import ColumnValleys, valleys_of

_WANTED_STEP = 4.0  # In the column's former standard deviations. K-means sees a column with two levels like this.
_CLEAR_STEP = 6.0  # In standard deviations within the levels. The halves of an even spread are 3.5 apart.
_SPARSE = 3.0  # The rows at a valley must be this many times farther apart than rows are on average.
_NEAR = 1 / 8  # Of the readings' range.


def level_factors(values: HostArray, valleys: ColumnValleys) -> HostArray:
    """The factor that restores the smallest step in each column with three or more levels, and 1 for the others.

    The noise within the levels is never stretched beyond the column's former spread.
    """
    factors = np.ones(values.shape[1])
    columns = np.flatnonzero(valleys.significance > STRUCTURED)
    ordered = np.sort(values.T[columns], axis=1)
    for column, readings, cuts in zip(columns, ordered, _cuts(ordered, valleys.position[columns]), strict=True):
        if len(cuts) < 2:
            continue
        modes = np.split(readings, sorted(cuts))
        sizes, means, variances = np.array([(len(mode), mode.mean(), mode.var()) for mode in modes]).T
        steps = np.diff(means)
        steps = steps[steps > _CLEAR_STEP * np.sqrt((variances[1:] + variances[:-1]) / 2)]
        if len(steps) > 1:
            noise = np.sqrt(np.average(variances, weights=sizes))
            factors[column] = max(readings.std() / max(steps.min() / _WANTED_STEP, noise), 1)
    return factors


def _cuts(columns: HostArray, valleys: HostArray) -> list[list[int]]:
    """Where each column's rising readings are cut: at its valley and then at those of the parts, if nearly empty."""
    cuts: list[list[int]] = [[] for _ in columns]
    parts = [(number, 0, columns.shape[1]) for number in range(len(columns))]
    while parts:
        halves = []
        for (number, start, stop), valley in zip(parts, valleys, strict=True):
            if (cut := _emptiest_place(columns[number, start:stop], valley)) is not None:
                cuts[number].append(start + cut)
                halves += [(number, start, start + cut), (number, start + cut, stop)]
        if not halves:
            break
        # The parts of all columns are searched together, which is several times faster.
        inner = valleys_of([columns[number, start:stop] for number, start, stop in halves])
        is_structured = inner.significance > STRUCTURED
        parts, valleys = list(compress(halves, is_structured)), inner.position[is_structured]
    return cuts


def _emptiest_place(readings: HostArray, valley: float) -> int | None:
    """The place is sought near the valley's middle, which may itself lie on a small level."""
    n, length = len(readings), readings[-1] - readings[0]
    reach = n // 200 + 2
    lows, highs = readings[: -2 * reach], readings[2 * reach :]
    spans = np.where((lows <= valley + _NEAR * length) & (highs >= valley - _NEAR * length), highs - lows, 0)
    first = int(spans.argmax())
    if spans[first] <= _SPARSE * length * 2 * reach / n:
        return None
    return first + 1 + int(np.diff(readings[first : first + 2 * reach + 1]).argmax())
