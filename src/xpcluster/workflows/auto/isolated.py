"""Single values that stand apart from the other readings of their column."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.host.cells import Cells
from xpcluster.workflows.auto.extremes import Extremes, most_outliers

_ISOLATING_STEPS = 10  # a step is the usual distance between neighbouring values of the column
_LEAST_LEVELS, _LEAST_READINGS = 5, 10  # with fewer, a column counts as discrete
_MOST_AT_ONE_END = 4


class Isolated(NamedTuple):
    """`low` and `high` are the range of the other readings, without their outliers."""

    value: float
    repeats: bool
    low: float
    high: float
    is_discrete: bool

    @property
    def gap(self) -> float:
        return max(self.low - self.value, self.value - self.high)

    @property
    def length(self) -> float:
        return self.high - self.low

    @property
    def is_far(self) -> bool:
        return self.gap > self.length


def may_have_isolated_values(cells: Cells, extremes: Extremes) -> HostArray:
    """Marks the columns that are worth reading in full. It looks only at the extremes and at a sample of rows."""
    depth = int(most_outliers(extremes.counts).max()) + 2
    seen = np.concatenate([cells.sample(), extremes.least[:depth], extremes.greatest[:depth]])
    seen = np.sort(np.where(np.isfinite(seen), seen, np.nan), axis=0)
    middle = np.take_along_axis(seen, np.isfinite(seen).sum(axis=0, keepdims=True) // 2, axis=0)
    with np.errstate(all="ignore"):
        below, above, length = seen[:-1], seen[1:], np.nan_to_num(np.ptp(extremes.bounds(), axis=0), posinf=0)
        gaps = above - below
        is_wide = (4 * gaps > length) & (gaps > np.maximum(below - middle, middle - above))
        leaves_the_positive = (below <= -1) & (above >= below / 50)
    is_marked, is_repeat = is_wide | leaves_the_positive, gaps == 0
    return ((is_marked[1:] & is_repeat[:-1]) | (is_marked[:-1] & is_repeat[1:])).any(axis=0)


def isolated_values(column: HostArray) -> list[Isolated]:
    """The isolated values outside the range of the others that repeat, or are the column's least or greatest."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < 2:
        return []
    with np.errstate(over="ignore"):
        steps = np.diff(values)
        is_wide = np.concatenate([[True], steps > _ISOLATING_STEPS * np.quantile(steps, 0.5, method="lower"), [True]])
    is_isolated = is_wide[:-1] & is_wide[1:]
    is_isolated[1:-1] &= counts[1:-1] > 1
    is_isolated[np.flatnonzero(is_isolated)[_MOST_AT_ONE_END:-_MOST_AT_ONE_END]] = False  # so many are a tail
    if len(values) == 2:  # there is no step to measure by, so only the value that is farther from zero is judged
        is_isolated[np.abs(values).argmax()] = True
    others, ranks = values[~is_isolated], np.cumsum(counts[~is_isolated])
    few = most_outliers(ranks[-1]) if ranks[-1] >= 2 * _LEAST_READINGS else 0
    low, high = others[np.searchsorted(ranks, np.array([few + 1, ranks[-1] - few]))].tolist()
    is_discrete = bool(len(others) < _LEAST_LEVELS or ranks[-1] < _LEAST_READINGS)
    places = np.flatnonzero(is_isolated & ((values < low) | (values > high)))
    return [Isolated(float(values[at]), bool(counts[at] > 1), low, high, is_discrete) for at in places]
