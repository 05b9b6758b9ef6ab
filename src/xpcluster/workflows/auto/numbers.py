"""Taking over an earlier model's cluster numbers."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from xpcluster.backend.arrays import HostArray


def inherited_numbers(labels: HostArray, k: int, old_labels: HostArray, old_numbers: HostArray) -> HostArray:
    """The number of each new cluster: the pairing that lets the most rows keep theirs. Others get unused ones."""
    overlaps, is_known = np.zeros((k, len(old_numbers))), old_labels >= 0
    np.add.at(overlaps, (labels[is_known], np.searchsorted(old_numbers, old_labels[is_known])), 1)
    new, old = linear_sum_assignment(overlaps, maximize=True)
    numbers, is_shared = np.full(k, -1, np.int32), overlaps[new, old] > 0
    numbers[new[is_shared]] = old_numbers[old[is_shared]]
    numbers[numbers < 0] = old_numbers.max() + 1 + np.arange(np.count_nonzero(numbers < 0))
    return numbers
