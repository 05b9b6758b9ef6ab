"""A whole tree in one kernel, for rows so few that Python would take most of the time.

Each cluster keeps its nearest. That distance stays a lower bound for all pairs with clusters that were there,
and a union measures its own; so a cluster searches again only when its distance is the least.
"""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Average, Farthest
from xpcluster.engine.cpu.kernels import measures
from xpcluster.engine.cpu.kernels.formulas import SQUARES, join
from xpcluster.engine.cpu.kernels.jit import helper, kernel
from xpcluster.engine.cpu.kernels.vectors import if_less, lane_numbers, lanes, load, minimum, store, value_at, zeros

# The last two are Lance and Williams's rules on squared distances. As the closest pair is merged, what they
# subtract is never more than half of the rest, and no digits cancel.
_LEAST, _GREATEST, _MEAN, _OF_MEANS, _WARD = range(5)
_RULES = {
    "single": _LEAST,
    "complete": _GREATEST,
    "average": _MEAN,
    "weighted": _MEAN,
    "centroid": _OF_MEANS,
    "median": _OF_MEANS,
    "ward": _WARD,
}
_FARTHEST, _AVERAGE = Farthest(), Average()
MOST_ROWS = 1280
_SHARES = {_LEAST: 0.8, _OF_MEANS: 2}  # of that, where the general way is quick, or merges one pair at a time


def small_tree(distance: Distance, X: HostArray, linkage: str, weights: HostArray | None) -> HostArray | None:
    n, rule, formula = len(X), _RULES.get(linkage), distance.formula
    is_squared = rule in (_OF_MEANS, _WARD)
    if rule is None or formula is None or n > MOST_ROWS * _SHARES.get(rule, 1):
        return None
    if is_squared and distance.name != "euclidean":
        return None
    matrix = measures.distances(SQUARES if is_squared else formula, X, X, True, np.float64)
    merges, sizes = np.full((n - 1, 3), np.inf), np.ones(n) if weights is None else weights.copy()
    _merge(rule, weights is not None, matrix, sizes, np.empty((4, n), np.intp), np.empty((2, n)), np.empty(16), merges)
    if is_squared:
        np.sqrt(merges[:, 2], out=merges[:, 2])
    if rule != _OF_MEANS:
        np.maximum.accumulate(merges[:, 2], out=merges[:, 2])  # they can fall by rounding alone
    return merges


@helper
def _least(values: HostArray, barred: HostArray, spare: HostArray) -> tuple[int, float]:
    """`barred` is 0 or infinite."""
    n, step, zero = values.size, lanes(values), zeros(values)
    starts, least = zero, zero + np.inf
    for j in range(0, n, step):
        some = load(zero, values, j, n - j) + load(zero, barred, j, n - j)
        some = some if j + step <= n else if_less(lane_numbers(zero), n - j, some, np.inf)
        starts, least = if_less(some, least, j, starts), minimum(some, least)
    store(starts, spare, 0)
    store(least, spare, step)
    place, value = 0, np.inf
    for i in range(step):
        if value_at(spare, step + i) < value:
            place, value = int(value_at(spare, i)) + i, value_at(spare, step + i)
    return place, value


@kernel
def _merge(
    rule: int,
    by_weight: bool,
    matrix: HostArray,
    weights: HostArray,
    lists: HostArray,
    tables: HostArray,
    spare: HostArray,
    merges: HostArray,
) -> None:
    n, bounds, barred = len(matrix), tables[0], tables[1]
    alive, nearest, searched, changed = lists[0], lists[1], lists[2], lists[3]  # the last two count merges
    for row in range(n):
        alive[row], searched[row], changed[row], barred[row], matrix[row, row] = row, 0, 0, 0, np.inf
    for row in range(n):
        for column in range(n if rule == _WARD else 0):
            matrix[row, column] *= 2 / (1 / weights[row] + 1 / weights[column])
        nearest[row], bounds[row] = _least(matrix[row], barred, spare)
    done = 0
    while done < n - 1:
        kept, height = _least(bounds, barred, spare)
        gone = nearest[kept]
        if not height < np.inf:
            return
        if changed[gone] <= searched[kept]:
            merges[done, 0], merges[done, 1], merges[done, 2] = kept, gone, height
            own, other, total, count = matrix[kept], matrix[gone], weights[kept] + weights[gone], 0
            if weights[kept] < weights[gone]:
                kept, gone, own, other = gone, kept, other, own
            share = max(weights[gone] / total, 1e-300) if by_weight else 0.5
            if rule == _WARD:
                first, second = weights[kept], weights[gone]
                for j in range(n):
                    unit = 1 / (total + weights[j])
                    mixed = (first + weights[j]) * unit * own[j] + (second + weights[j]) * unit * other[j]
                    own[j] = mixed - weights[j] * unit * height
            elif rule == _LEAST:
                for j in range(n):
                    own[j] = minimum(own[j], other[j])
            elif rule == _GREATEST:
                for j in range(n):
                    own[j] = join(_FARTHEST, own[j], other[j], share)
            else:
                less = share * (1 - share) * height if rule == _OF_MEANS else 0.0
                for j in range(n):
                    own[j] = join(_AVERAGE, own[j], other[j], share) - less
            own[kept] = barred[gone] = np.inf
            for item in range(n - done):
                row = value_at(alive, item)
                store(row, alive, count)
                store(value_at(own, row), matrix, row * n + kept)
                count += row != gone
            done += 1
            weights[kept], changed[kept], changed[gone] = total, done, n
        nearest[kept], bounds[kept] = _least(matrix[kept], barred, spare)
        searched[kept] = done
