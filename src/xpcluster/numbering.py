"""The order in which clusters are numbered: by falling weight, then by first row."""

from collections.abc import Callable

import numpy as np

from xpcluster.backend.arrays import HostArray


def comparable(weights: HostArray) -> HostArray:
    """The weights rounded to 36 bits, so that the order in which they were added cannot break a tie."""
    fractions, exponents = np.frexp(weights)
    return np.ldexp(np.rint(fractions * 2.0**36), exponents - 36)


def falling_weight_order(weights: HostArray, find_first_rows: Callable[[HostArray], HostArray]) -> HostArray:
    """The clusters' present numbers, in their new order.

    `find_first_rows` is called only if weights tie. It gets a mask of the tied clusters, and returns a number for
    each cluster, which for a tied one is that of its first row.
    """
    keys = -comparable(weights)
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    equals_next = ordered[:-1] == ordered[1:]
    if not equals_next.any():
        return order
    is_tied = np.zeros(len(order), bool)
    is_tied[order[:-1][equals_next]] = is_tied[order[1:][equals_next]] = True
    return np.lexsort((find_first_rows(is_tied), keys))


def first_rows(labels: HostArray, k: int) -> HostArray:
    """The position of each cluster's first label, or the number of labels if it has none."""
    result = np.full(k, len(labels))
    np.minimum.at(result, labels, np.arange(len(labels)))
    return result


def falling_weight_numbers(labels: HostArray, k: int, weights: HostArray | None) -> HostArray:
    """The new number of each of K clusters."""
    order = falling_weight_order(np.bincount(labels, weights, k), lambda _: first_rows(labels, k))
    return order.argsort().astype(np.int32)
