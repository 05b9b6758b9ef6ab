"""Columns whose readings lie at several clearly separate levels.

Scaling gives every column the same variance. The more levels share that variance, or the farther off one of them
lies, the closer the others are squeezed, until any noise column outweighs the steps between them.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.automatic.projection import STRUCTURED
from xpcluster.workflows.automatic.valleys import ColumnValleys, column_valleys

_WANTED_STEP = 4.0  # In the column's former standard deviations. K-means sees a column with two levels like this.
_CLEAR_STEP = 6.0  # In standard deviations within the levels. The halves of an even spread are 3.5 apart.
_SPARSE = 3.0  # The rows at a valley must be this many times farther apart than rows are on average.
_NEAR = 1 / 8  # Of the readings' range.


def level_factors(values: HostArray, valleys: ColumnValleys) -> HostArray:
    """The factor that restores the smallest step in each column with three or more levels, and 1 for the others.

    The noise within the levels is never stretched beyond the column's former spread.
    """
    factors = np.ones(values.shape[1])
    for column in np.flatnonzero(valleys.significance > STRUCTURED):
        readings = np.sort(values[:, column])
        modes = _modes(readings, valleys.position[column])
        sizes, means, variances = np.array([(len(mode), mode.mean(), mode.var()) for mode in modes]).T
        steps = np.diff(means)
        steps = steps[steps > _CLEAR_STEP * np.sqrt((variances[1:] + variances[:-1]) / 2)]
        if len(steps) > 1:
            noise = np.sqrt(np.average(variances, weights=sizes))
            factors[column] = max(readings.std() / max(steps.min() / _WANTED_STEP, noise), 1)
    return factors


def _modes(readings: HostArray, valley: float) -> list[HostArray]:
    """The rising readings, cut at this valley and then at those of the parts, wherever a valley is nearly empty."""
    if (cut := _emptiest_place(readings, valley)) is None:
        return [readings]
    modes: list[HostArray] = []
    for part in np.split(readings, [cut]):
        inner = column_valleys(part[:, None])
        modes += _modes(part, inner.position[0]) if inner.significance[0] > STRUCTURED else [part]
    return modes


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
