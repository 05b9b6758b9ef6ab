"""The order in which clusters are numbered: by falling weight, then by first row."""

import numpy as np

from xpcluster.backend.arrays import HostArray


def comparable(weights: HostArray) -> HostArray:
    """Rounded to 36 bits, so that the order in which weights were added cannot break a tie."""
    fractions, exponents = np.frexp(weights)
    return np.ldexp(np.round(fractions * 2.0**36), exponents - 36)


def falling_weight_numbers(labels: HostArray, k: int, weights: HostArray | None) -> HostArray:
    """The new number of each of K clusters."""
    first_rows = np.full(k, len(labels))
    np.minimum.at(first_rows, labels, np.arange(len(labels)))
    return np.argsort(np.lexsort((first_rows, -comparable(np.bincount(labels, weights, k))))).astype(np.int32)
