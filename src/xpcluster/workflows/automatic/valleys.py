"""Tests for a valley: a stretch with fewer rows than the stretches on both sides of it.

A density with one peak has no valley, whatever its shape. Significance is in standard errors, and is the greatest
over many windows. Chance alone therefore gives values above zero, which the thresholds elsewhere allow for.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from xpcluster.backend.arrays import HostArray

# A dip counts only for the part of it that lies below this share of the peak. Otherwise, with enough rows, the
# slightest unevenness would be significant.
_SHALLOW = 0.85

# Rows are counted by their distance from a boundary, in standard deviations of a component.
DISTANCE_EDGES = np.append(0, 0.25 * np.sqrt(2) ** np.arange(22))

# The valley reaches to one edge on both sides of the boundary. A peak lies between two edges farther out.
_VALLEY_END, _PEAK_START, _PEAK_END = np.array(
    [
        (valley_end, peak_start, peak_start + length)
        for valley_end in range(1, len(DISTANCE_EDGES))
        for peak_start in range(valley_end, valley_end + 7)
        for length in (1, 2, 4)
        if peak_start + length < len(DISTANCE_EDGES)
    ]
).T
_WIDTH_RATIOS = 2 * DISTANCE_EDGES[_VALLEY_END] / (DISTANCE_EDGES[_PEAK_END] - DISTANCE_EDGES[_PEAK_START])
_FIRST_OF_EACH_VALLEY = np.unique(_VALLEY_END, return_index=True)[1]

_BINS = 128
# The widths of a peak and of a valley, in bins. A wide valley can show a peak of few rows.
_WINDOWS = (2, 2), (4, 4), (8, 8), (16, 16), (32, 32), (8, 32), (16, 64)
_STRAY_ROWS = 4
_TAIL_SHARE = 0.02


class ColumnValleys(NamedTuple):
    significance: HostArray
    position: HostArray


def boundary_valleys(first: HostArray, second: HostArray) -> HostArray:
    """The significance of the valley at the boundary between each of some pairs of clusters.

    Each argument has a row for each pair. It counts that side's rows that are nearer than each of `DISTANCE_EDGES`.
    """
    valley = first[:, _VALLEY_END] + second[:, _VALLEY_END]
    sides = []
    for side in first, second:
        excess = _excess(side[:, _PEAK_END] - side[:, _PEAK_START], valley, _WIDTH_RATIOS)
        sides.append(np.maximum.reduceat(excess, _FIRST_OF_EACH_VALLEY, axis=1))
    return np.minimum(*sides).max(axis=1)


def column_valleys(values: HostArray) -> ColumnValleys:
    """The most significant valley in each column.

    The whole range can show a rare state. The range without its tails shows the bulk of a heavy-tailed column.
    """
    n, d = values.shape
    ordered, columns = np.sort(values.T, axis=1), np.arange(d)
    best = ColumnValleys(np.zeros(d), np.zeros(d))
    for n_trimmed in sorted({min(_STRAY_ROWS, n // 50), int(_TAIL_SHARE * n)}):
        low, high = ordered[:, n_trimmed], ordered[:, n - 1 - n_trimmed]
        edges = np.linspace(low, high, _BINS + 1, axis=1)
        below = np.array([np.searchsorted(*pair) for pair in zip(ordered, edges, strict=True)]).reshape(edges.shape)
        for peak_width, width in _WINDOWS:
            peaks = below[:, peak_width:] - below[:, :-peak_width]
            valleys = below[:, width:] - below[:, :-width]
            left_peak = np.maximum.accumulate(peaks, axis=1)[:, : valleys.shape[1]]
            right_peak = np.maximum.accumulate(peaks[:, ::-1], axis=1)[:, ::-1][:, width - peak_width :]
            excess = _excess(np.minimum(left_peak, right_peak), valleys, width / peak_width)
            greatest = excess.max(axis=1)
            # All windows in an empty stretch tie, and the one in the middle is taken.
            ties = np.cumsum(excess == greatest[:, None], axis=1)
            start = np.argmax(2 * ties >= ties[:, -1:], axis=1)
            is_better = greatest > best.significance
            best.significance[is_better] = greatest[is_better]
            best.position[is_better] = edges[columns, start + width // 2][is_better]
    return best


def _excess(peak: HostArray, valley: HostArray, width_ratio: HostArray | float) -> HostArray:
    """The signed root of the likelihood ratio statistic, for rows being denser in the peak than in the valley.

    `width_ratio` is the valley's width over the peak's.
    """
    total = np.maximum(peak + valley, 1e-9)
    expected = total / (1 + _SHALLOW * width_ratio)
    statistic = 2 * (xlogy(peak, peak / expected) + xlogy(valley, valley / (total - expected)))
    return np.sign(peak - expected) * np.sqrt(np.maximum(statistic, 0))
