"""How far two labellings agree."""

import numpy as np

from xpcluster.backend.arrays import HostArray


def adjusted_rand(first: HostArray, second: HostArray) -> float:
    """For labels from 0: 1 for the same partition, near 0 by chance. scikit-learn's spends longer on checks."""

    def pairs(labels: HostArray) -> float:
        counts = np.bincount(labels) if labels.max() < 16 * len(labels) else np.unique(labels, return_counts=True)[1]
        return float(counts @ (counts - 1))

    both, a, b = pairs(first.astype(np.int64) * (int(second.max()) + 1) + second), pairs(first), pairs(second)
    expected = a * b / max(len(first) * (len(first) - 1), 1)
    return 1.0 if a == b == both else (both - expected) / ((a + b) / 2 - expected)
