"""Each cluster's cost and its gradient, for any built-in formula."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.kernels.distances import exact_total
from xpcluster.engine.cpu.kernels.formulas import finish, slope
from xpcluster.engine.cpu.kernels.jit import kernel, read_only
from xpcluster.engine.cpu.kernels.vectors import lanes, load, prefetch, store, zeros
from xpcluster.engine.protocols.assignment import COST, WEIGHT
from xpcluster.runtime.threads import run_all

_VALUES_PER_PART = 1 << 17


def gradient_sums(
    formula: Formula, X: HostArray, weights: HostArray | None, centers: HostArray, labels: HostArray
) -> HostArray:
    """The shapes alone fix the parts, so any number of threads adds in the same order."""
    (k, d), (X, weights, labels) = centers.shape, map(read_only, (X, weights, labels))
    parts = list(spans(len(X), max(_VALUES_PER_PART // max(d, 8), 32 * k, cdiv(len(X), 64))))
    sums, centers = np.zeros((len(parts), k, round_up(d, 8) + 2)), read_only(np.ascontiguousarray(centers))

    def add_part(part: int) -> None:
        _add_gradients(formula, X[parts[part]], weights[parts[part]], centers, labels[parts[part]], sums[part])

    run_all(add_part, range(len(parts)))
    total = sums.sum(axis=0)
    return np.concatenate([total[:, :d], total[:, COST:]], axis=1)


@kernel
def _add_gradients(
    formula: Formula, X: HostArray, weights: HostArray, centers: HostArray, labels: HostArray, sums: HostArray
) -> None:
    d, step, wide, width = X.shape[1], lanes(sums), zeros(sums), sums.shape[1]
    for row in range(X.shape[0]):
        cluster, weight = np.intp(labels[row]), weights[row] if weights.size else 1.0
        distance = finish(formula, exact_total(formula, X, row, centers, cluster))
        for j in range(0, d, step):
            prefetch(X, (row + 2) * d + j)
            x, center = load(wide, X, row * d + j, d - j), load(wide, centers, cluster * d + j, d - j)
            at = cluster * width + j
            store(load(wide, sums, at, step) + slope(formula, x, center, distance) * weight, sums, at)
        sums[np.uintp(cluster), COST] += weight * distance
        sums[np.uintp(cluster), WEIGHT] += weight
