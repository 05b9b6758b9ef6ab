"""The fast path for `kmeans.merging.merge_closest`. It keeps each centre's best partner instead of a matrix."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.distances import exact_total
from xpcluster.engine.cpu.kernels.formulas import SQUARES
from xpcluster.engine.cpu.kernels.jit import helper, kernel


def merge_closest(centers: HostArray, weights: HostArray, k: int) -> HostArray:
    points, size = np.array(centers, np.float64, order="C"), centers.shape[1]
    _merge(points, np.maximum(weights, 1e-300), k, np.empty(size, np.intp), np.empty(size))
    return points[:, :k]


@helper
def _find_partner(points: HostArray, weights: HostArray, one: int, partners: HostArray, costs: HostArray) -> None:
    costs[one], partners[one] = np.inf, -1
    for other in range(len(points)):
        if other != one and weights[other]:
            cost = exact_total(SQUARES, points, one, points, other) / (1 / weights[one] + 1 / weights[other])
            if partners[one] < 0 or cost < costs[one]:
                costs[one], partners[one] = cost, other


@kernel
def _merge(runs: HostArray, all_weights: HostArray, k: int, partners: HostArray, costs: HostArray) -> None:
    """A centre that is gone has weight 0. One whose partner has merged keeps its cost, as a lower bound."""
    size = runs.shape[1]
    for run in range(len(runs)):
        points, weights, left = runs[run], all_weights[run], size
        for one in range(size):
            costs[one], partners[one] = -1.0, -1
        while left > k:
            one = -1
            for other in range(size):
                one = other if weights[other] and (one < 0 or costs[other] < costs[one]) else one
            if partners[one] < 0:
                _find_partner(points, weights, one, partners, costs)
                continue
            union, gone, left = min(one, partners[one]), max(one, partners[one]), left - 1
            weights[union] += weights[gone]
            for j in range(points.shape[1]):
                points[union, j] += (points[gone, j] - points[union, j]) * (weights[gone] / weights[union])
            weights[gone], partners[union] = 0, -1
            for other in range(size):
                partners[other] = -1 if partners[other] == union or partners[other] == gone else partners[other]
        spare = k
        for gap in range(k):
            if not weights[gap]:
                while not weights[spare]:
                    spare += 1
                for j in range(points.shape[1]):
                    points[gap, j] = points[spare, j]
                spare += 1
