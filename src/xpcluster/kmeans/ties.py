"""Choosing the least of several costs. Engines round differently, and must still choose the same one."""

import numpy as np

from xpcluster.backend.arrays import HostArray

TOLERANCE = 1e-6  # Costs that agree to this share of their size count as equal.


def beats(cost: float, best: float) -> bool:
    """Whether `cost` is lower than `best` by more than rounding."""
    return _highest_equal(cost) < best


def first_best(costs: HostArray) -> int:
    """The position of the first cost that no other beats. NaN counts as infinite."""
    return int((costs <= _highest_equal(np.fmin.reduce(costs))).argmax())


def _highest_equal(cost: float) -> float:
    return cost + TOLERANCE * abs(cost)
