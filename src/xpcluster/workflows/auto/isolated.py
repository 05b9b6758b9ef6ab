"""Single values that stand apart from the other readings of their column."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, namespace, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.workflows.auto.by_column import sample_of
from xpcluster.workflows.auto.extremes import Extremes, most_outliers

_ISOLATING_STEPS = 10  # A step is the usual distance between neighbouring values of the column.
_ISOLATING_STEPS_OF_A_CODE = 3  # For a value that is known to be a code.
_LEAST_LEVELS, _LEAST_READINGS = 5, 10  # With fewer, a column counts as discrete.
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


def may_have_isolated_values(readings: Readings, extremes: Extremes) -> HostArray:
    """Marks the columns that are worth reading in full. It looks only at the extremes and at a sample of rows."""
    depth = int(most_outliers(extremes.counts).max()) + 2
    seen = np.concatenate([sample_of(readings), extremes.least[:depth], extremes.greatest[:depth]])
    seen = np.sort(np.where(np.isfinite(seen), seen, np.nan), axis=0)
    middle = np.take_along_axis(seen, np.isfinite(seen).sum(axis=0, keepdims=True) // 2, axis=0)
    with np.errstate(all="ignore"):
        below, above, length = seen[:-1], seen[1:], np.nan_to_num(np.ptp(extremes.bounds(), axis=0), posinf=0)
        gaps = above - below
        is_wide = (4 * gaps > length) & (gaps > np.maximum(below - middle, middle - above))
        leaves_the_positive = (below <= -1) & (above >= below / 50)
    is_marked, is_repeat = is_wide | leaves_the_positive, gaps == 0
    return ((is_marked[1:] & is_repeat[:-1]) | (is_marked[:-1] & is_repeat[1:])).any(axis=0)


def isolated_values(readings: Array, known: Collection[float] = ()) -> list[Isolated]:
    """The isolated values outside the range of the others that repeat, or are the column's least or greatest.

    `readings` are those of one column, with none missing. They stay on their device.
    A smaller gap is enough to isolate a value among the `known` codes.
    """
    place = Place.of(readings)
    xp = place.xp
    values, counts = xp.unique_counts(readings)
    if values.shape[0] < 2:
        return []
    order = xp.argsort(values)  # The array API does not promise that unique values are sorted.
    values, counts = xp.take(values, order), xp.take(counts, order)
    positions = _isolated_positions(values, counts, known)
    found, repeats = fetch(*(xp.take(each, place.put(positions)) for each in (values, counts)))

    is_isolated = place.zeros(values.shape[0], xp.bool)
    for position in positions.tolist():
        is_isolated[position] = True
    ranks = xp.cumulative_sum(fill_where(counts, is_isolated, 0))
    n_others = int(ranks[-1])
    n_outliers = int(most_outliers(n_others)) if n_others >= 2 * _LEAST_READINGS else 0
    ends = xp.searchsorted(ranks, place.put(np.array([n_outliers + 1, n_others - n_outliers])))
    low, high = to_host(xp.take(values, ends)).tolist()
    is_discrete = values.shape[0] - len(positions) < _LEAST_LEVELS or n_others < _LEAST_READINGS
    return [
        Isolated(value, count > 1, low, high, is_discrete)
        for value, count in zip(found.tolist(), repeats.tolist(), strict=True)
        if not low <= value <= high
    ]


def _isolated_positions(values: Array, counts: Array, known: Collection[float]) -> HostArray:
    """The positions, among a column's rising distinct values, of those with a wide gap on both sides."""
    xp, last = namespace(values), values.shape[0] - 1
    if last == 1:  # There is no usual step to measure by, so only the value that is farther from zero is judged.
        return np.array([int(xp.argmax(xp.abs(values)))])
    steps = values[1:] - values[:-1]
    usual_step = xp.sort(steps, stable=False)[(last - 1) // 2]
    is_wide = steps > _ISOLATING_STEPS * usual_step
    for code in known:
        is_wide |= ((values[:-1] == code) | (values[1:] == code)) & (steps > _ISOLATING_STEPS_OF_A_CODE * usual_step)
    is_inner = is_wide[:-1] & is_wide[1:] & (counts[1:-1] > 1)
    positions = to_host(xp.nonzero(xp.concat([is_wide[:1], is_inner, is_wide[-1:]]))[0])
    # More than a few at one end are the tail of a distribution.
    return np.union1d(positions[:_MOST_AT_ONE_END], positions[-_MOST_AT_ONE_END:])
