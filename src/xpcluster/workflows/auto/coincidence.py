"""Whether the rows that hold a value are a state of the machine, as the other columns tell it.

A dropout is unrelated to the other columns. A held or saturated reading comes with a state that they show too.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray

_LEAST_ROWS = 10
_MOST_COMPARED_COLUMNS = 64
_MOST_SET_POINTS = 4


def marks_a_state(value: float, has_value: HostArray, sample: HostArray) -> bool:
    """Whether some column sets the rows in `has_value` apart. In `sample`, all suspected codes are NaN."""
    if min(np.count_nonzero(has_value), np.count_nonzero(~has_value)) < _LEAST_ROWS:
        return False
    compared = sample[:, :: sample.shape[1] // (_MOST_COMPARED_COLUMNS + 1) + 1]
    inside, outside = np.sort(compared[has_value], axis=0), compared[~has_value]
    n_inside, n_outside = (np.count_nonzero(~np.isnan(part), axis=0) for part in (inside, outside))
    low, high = np.take_along_axis(inside, np.stack([n_inside // 10, n_inside - 1 - n_inside // 10]), axis=0)
    # The margin asks for a gap, which a column that only drifts during a long dropout does not have.
    with np.errstate(over="ignore"):
        margin = (high - low) / 2
        n_alike = np.count_nonzero((outside >= low - margin) & (outside <= high + margin), axis=0)
    n_fewer = np.minimum(n_inside, n_outside)
    is_apart = (n_fewer >= _LEAST_ROWS) & (2 * n_inside >= len(inside)) & (10 * n_alike <= n_fewer)
    # A column that is constant in these rows may only report the dropout, so it counts only as a set point.
    return any(
        low[j] < high[j] or (low[j] == value and len(np.unique(outside[:, j])) <= _MOST_SET_POINTS)
        for j in np.flatnonzero(is_apart)
    )
