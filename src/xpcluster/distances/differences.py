"""Gradients of a user's function by finite differences."""

from collections.abc import Callable, Iterator

import numpy as np

from xpcluster.backend.arrays import Array, copy_of, namespace, to_host

Function = Callable[[Array, Array], Array]


def central_differences(value: Function, x: Array, c: Array) -> Array:
    """For x and c of one shape (N, d)."""
    columns = [(above - below) / (up + down) for above, up, below, down in _neighbours(value, x, c)]
    return namespace(x).stack(columns, axis=1)


def require_agreement(value: Function, gradient: Function, x: Array, c: Array) -> None:
    """At a kink, anything between the two one-sided slopes will do."""
    given, here = to_host(gradient(x, c)), to_host(value(x, c))
    for column, parts in enumerate(_neighbours(value, x, c)):
        above, up, below, down = map(to_host, parts)
        slopes = np.sort([(above - here) / up, (here - below) / down], axis=0)
        allowed = 1e-3 * np.abs(slopes).max(axis=0) + 1e-13 * np.abs(here).max() / up
        excess = np.maximum(slopes[0] - given[:, column], given[:, column] - slopes[1]) - allowed
        if np.count_nonzero(excess > 0) > len(excess) // 8:
            worst = excess.argmax()
            raise ValueError(
                f"The distance's gradient disagrees with its value function in column {column}: it gives "
                f"{given[worst, column]:.6g} where the function's slope is {slopes[:, worst].mean():.6g}. "
                "It must be the derivative with respect to c, the second argument."
            )


def _neighbours(value: Function, x: Array, c: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For each column: the values a step above c, that step, and the same below.

    A step is a small share of its own gap, so it has the column's units and stays clear of a kink at x = c.
    """
    xp, gaps, moved = namespace(x), abs(x - c), copy_of(c)
    steps = gaps * 2.0**-17 + xp.max(gaps, axis=1, keepdims=True) * 2.0**-34 + abs(c) * 2.0**-48 + 1e-150
    for j in range(c.shape[1]):
        sides = []
        for sign in (1, -1):
            moved[:, j] = c[:, j] + sign * steps[:, j]
            sides += [value(x, moved), abs(moved[:, j] - c[:, j])]
        moved[:, j] = c[:, j]
        yield sides[0], sides[1], sides[2], sides[3]
