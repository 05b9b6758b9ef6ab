"""A fast path for `hierarchy.linkage.find_merges`: a whole tree in one kernel.

It is for rows so few that Python would take most of the time. Each cluster remembers its nearest neighbour. That
distance stays a lower bound for its distances to the clusters that existed then, and a later union measures its own
distances. So a cluster needs to search again only when its bound is the least of all.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Average, Farthest
from xpcluster.engine.cpu.kernels import measures
from xpcluster.engine.cpu.kernels.formulas import SQUARES, join
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.matrix import SCRATCH_VALUES, find_least
from xpcluster.engine.cpu.kernels.vectors import minimum, store, value_at

# The last two are the rules of Lance and Williams on squared distances. Because the closest pair is merged, what
# they subtract is never more than half of the rest, so no digits are lost to cancellation.
_SINGLE, _COMPLETE, _AVERAGE, _CENTROID, _WARD = range(5)
_RULES = {
    "single": _SINGLE,
    "complete": _COMPLETE,
    "average": _AVERAGE,
    "weighted": _AVERAGE,
    "centroid": _CENTROID,
    "median": _CENTROID,
    "ward": _WARD,
}
_JOIN_FARTHEST, _JOIN_AVERAGE = Farthest(), Average()
MOST_ROWS = 1280
# The general algorithm overtakes this one sooner for single linkage, and later where it merges one pair at a time.
_MOST_ROWS_FACTORS = {_SINGLE: 0.8, _CENTROID: 2}


def small_tree(distance: Distance, X: HostArray, linkage: str, by_size: bool) -> HostArray | None:
    n, rule = len(X), _RULES.get(linkage)
    if rule is None or distance.formula is None or n > MOST_ROWS * _MOST_ROWS_FACTORS.get(rule, 1):
        return None
    is_squared = rule in (_CENTROID, _WARD)
    if is_squared and distance.name != "euclidean":
        return None
    matrix = measures.distances(SQUARES if is_squared else distance.formula, X, X, True, np.float64)
    merges = np.full((n - 1, 3), np.inf)
    _merge(rule, by_size, matrix, np.empty((4, n), np.intp), np.empty((3, n)), np.empty(SCRATCH_VALUES), merges)
    if is_squared:
        np.sqrt(merges[:, 2], out=merges[:, 2])
    if rule != _CENTROID:
        np.maximum.accumulate(merges[:, 2], out=merges[:, 2])  # Only rounding can make these heights fall.
    return merges


@helper
def _join(
    rule: int, matrix: HostArray, sizes: HostArray, survivor: int, absorbed: int, share: float, height: float
) -> None:
    """Overwrite the survivor's row with the distances from the union."""
    own, other = matrix[survivor], matrix[absorbed]
    if rule == _WARD:
        first, second = sizes[survivor], sizes[absorbed]
        for j in range(own.size):
            unit = 1 / (first + second + sizes[j])
            mixed = (first + sizes[j]) * unit * own[j] + (second + sizes[j]) * unit * other[j]
            own[j] = mixed - sizes[j] * unit * height
    elif rule == _SINGLE:
        for j in range(own.size):
            own[j] = minimum(own[j], other[j])
    elif rule == _COMPLETE:
        for j in range(own.size):
            own[j] = join(_JOIN_FARTHEST, own[j], other[j], share)
    else:
        correction = share * (1 - share) * height if rule == _CENTROID else 0.0
        for j in range(own.size):
            own[j] = join(_JOIN_AVERAGE, own[j], other[j], share) - correction


@kernel
def _merge(
    rule: int,
    by_size: bool,
    matrix: HostArray,
    integers: HostArray,
    floats: HostArray,
    scratch: HostArray,
    merges: HostArray,
) -> None:
    """Fill in `merges`. `integers` and `floats` are working space, with a column for each cluster."""
    n = len(matrix)
    active, nearest = integers[0], integers[1]
    searched_at, changed_at = integers[2], integers[3]  # Both count time in merges.
    bounds, sizes = floats[0], floats[1]
    penalties = floats[2]  # Infinite for an absorbed cluster, and otherwise 0.
    for row in range(n):
        active[row] = row
        searched_at[row] = changed_at[row] = 0
        sizes[row] = 1
        penalties[row] = 0
        matrix[row, row] = np.inf
    for row in range(n):
        nearest[row], bounds[row] = find_least(matrix[row], penalties, scratch)
    done = 0
    while done < n - 1:
        cluster, height = find_least(bounds, penalties, scratch)
        if not height < np.inf:
            return
        absorbed = nearest[cluster]
        if changed_at[absorbed] <= searched_at[cluster]:
            merges[done, 0], merges[done, 1], merges[done, 2] = cluster, absorbed, height
            if sizes[cluster] < sizes[absorbed]:
                cluster, absorbed = absorbed, cluster
            size = sizes[cluster] + sizes[absorbed]
            _join(rule, matrix, sizes, cluster, absorbed, sizes[absorbed] / size if by_size else 0.5, height)
            matrix[cluster, cluster] = penalties[absorbed] = np.inf
            # Copy the new row into its column, and drop the absorbed cluster from the list of active ones.
            count = 0
            for item in range(n - done):
                row = value_at(active, item)
                store(row, active, count)
                store(value_at(matrix, cluster * n + row), matrix, row * n + cluster)
                count += row != absorbed
            done += 1
            sizes[cluster] = size
            changed_at[cluster] = done
            changed_at[absorbed] = n
        nearest[cluster], bounds[cluster] = find_least(matrix[cluster], penalties, scratch)
        searched_at[cluster] = done
