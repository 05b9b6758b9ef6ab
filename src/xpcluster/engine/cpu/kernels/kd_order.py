"""Ordering points as the leaves of a k-d tree, so that neighbours lie side by side."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel


def kd_order(points: HostArray, run: int) -> HostArray:
    """An order in which every aligned run of `run` × 2ᵏ points is split in two along its widest column."""
    keys, order = np.array(points, order="C"), np.arange(len(points))
    _arrange(keys, order, run)
    return order


@kernel
def _arrange(keys: HostArray, order: HostArray, run: int) -> None:
    half = run
    while 2 * half < order.size:
        half *= 2
    while half >= run:
        for start in range(0, order.size - half, 2 * half):
            stop = min(start + 2 * half, order.size)
            _select(keys, order, _widest(keys[start:stop]), start, stop - 1, start + half)
        half //= 2


@helper
def _widest(keys: HostArray) -> int:
    """The column with the greatest spread, measured between sampled points so that one outlier matters little."""
    widest, widest_spread, stride = 0, -1.0, max(len(keys) // 64, 1)
    for j in range(keys.shape[1]):
        spread = 0.0
        for i in range(0, len(keys) // 2, stride):
            spread += abs(keys[i, j] - keys[len(keys) - 1 - i, j]) + abs(keys[i, j] - keys[i + 1, j])
        if spread > widest_spread:
            widest, widest_spread = j, spread
    return widest


@helper
def _select(keys: HostArray, order: HostArray, column: int, low: int, high: int, middle: int) -> None:
    """Hoare's selection: reorder the rows so that none before `middle` exceeds any from there on."""
    while low < high:
        pivot, i, j = keys[low + (high * 2654435761 + low) % (high - low + 1), column], low, high
        while i <= j:
            while keys[i, column] < pivot:
                i += 1
            while keys[j, column] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                for k in range(keys.shape[1]):
                    keys[i, k], keys[j, k] = keys[j, k], keys[i, k]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
