"""How far two labellings agree."""

import numpy as np

from xpcluster.backend.arrays import HostArray


def adjusted_rand(first: HostArray, second: HostArray) -> float:
    """The adjusted Rand index of labels from 0. It is 1 for the same partition, and near 0 by chance.

    This is scikit-learn's `adjusted_rand_score`. That function checks its input and builds a sparse matrix, at a cost
    of thousands of Python calls, and `select_k` needs the index some two hundred times.
    """
    together_in_first = _pairs(first)
    together_in_second = _pairs(second)
    together_in_both = _pairs(first.astype(np.int64) * (int(second.max()) + 1) + second)
    if together_in_first == together_in_second == together_in_both:
        return 1.0
    expected = together_in_first * together_in_second / (len(first) * (len(first) - 1))
    return (together_in_both - expected) / ((together_in_first + together_in_second) / 2 - expected)


def _pairs(labels: HostArray) -> float:
    """The number of ordered pairs of rows that share a label."""
    counts = np.bincount(labels) if labels.max() < 16 * len(labels) else np.unique(labels, return_counts=True)[1]
    return float(counts @ (counts - 1))
