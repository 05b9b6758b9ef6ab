"""Taking over an earlier model's cluster numbers."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from xpcluster.backend.arrays import HostArray


class EarlierClusters(NamedTuple):
    clusters: HostArray  # What the earlier model predicts for each row of the table.
    numbers: HostArray  # All of its cluster numbers, rising.


def inherited_numbers(labels: HostArray, k: int, old_clusters: HostArray, old_numbers: HostArray) -> HostArray:
    """The number of each new cluster, chosen so that the most rows keep theirs.

    A cluster that shares no row with its partner gets a number that the earlier model did not use.
    """
    is_in_both = (labels >= 0) & (old_clusters >= 0)
    overlaps = np.zeros((k, len(old_numbers)))
    np.add.at(overlaps, (labels[is_in_both], np.searchsorted(old_numbers, old_clusters[is_in_both])), 1)
    new, old = linear_sum_assignment(overlaps, maximize=True)
    is_shared = overlaps[new, old] > 0
    numbers = np.full(k, -1, np.int32)
    numbers[new[is_shared]] = old_numbers[old[is_shared]]
    numbers[numbers < 0] = old_numbers.max() + 1 + np.arange(np.count_nonzero(numbers < 0))
    return numbers
