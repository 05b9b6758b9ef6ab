"""Tests for a valley: a stretch with fewer rows than the stretches on both sides of it.

A density with one peak has no valley, whatever its shape. Significance is in standard errors, and is the greatest
over many windows. Chance alone therefore gives values above zero, which the thresholds elsewhere allow for.
"""

from functools import cache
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


def distance_bins(distances: HostArray) -> HostArray:
    """The last of `DISTANCE_EDGES` that each float32 distance reaches. Their squares are powers of two."""
    with np.errstate(over="ignore"):
        exponents = np.square(4 * distances).view(np.int32) >> 23
    return np.minimum(np.maximum(exponents - 126, 0), len(DISTANCE_EDGES) - 1)


def column_valleys(values: HostArray) -> ColumnValleys:
    """The most significant valley in each column.

    The whole range can show a rare state. The range without its tails shows the bulk of a heavy-tailed column.
    """
    return valleys_of(list(np.sort(values.T, axis=1)))


def valleys_of(columns: list[HostArray]) -> ColumnValleys:
    """The same for sorted columns, which may differ in length."""
    d = len(columns)
    trimmed = [(min(_STRAY_ROWS, len(column) // 50), int(_TAIL_SHARE * len(column))) for column in columns]
    ends = np.array([[(column[i], column[-1 - i]) for i in own] for column, own in zip(columns, trimmed, strict=True)])
    edges = np.linspace(ends[..., 0], ends[..., 1], _BINS + 1, axis=2)
    below = np.array([column.searchsorted(own) for column, own in zip(columns, edges, strict=True)])
    # The last axis of these has an entry for each window, and the middle one for each range.
    greatest, middles = np.empty((d, 2, len(_WINDOWS))), np.empty((d, 2, len(_WINDOWS)), np.intp)
    for window, (peak_width, width) in enumerate(_WINDOWS):
        peaks = below[..., peak_width:] - below[..., :-peak_width]
        valleys = below[..., width:] - below[..., :-width]
        left_peak = np.maximum.accumulate(peaks, axis=2)[..., : valleys.shape[2]]
        right_peak = np.maximum.accumulate(peaks[..., ::-1], axis=2)[..., ::-1][..., width - peak_width :]
        excess = _excess(np.minimum(left_peak, right_peak), valleys, width / peak_width)
        greatest[..., window] = excess.max(axis=2)
        # All windows in an empty stretch tie, and the one in the middle is taken.
        ties = (excess == greatest[..., window, None]).cumsum(axis=2)
        middles[..., window] = (2 * ties >= ties[..., -1:]).argmax(axis=2) + width // 2
    best = np.arange(d), *np.divmod(greatest.reshape(d, -1).argmax(axis=1), len(_WINDOWS))
    return ColumnValleys(np.maximum(greatest[best], 0), edges[best[0], best[1], middles[best]])


def _excess(peak: HostArray, valley: HostArray, width_ratio: HostArray | float) -> HostArray:
    """The signed root of the likelihood ratio statistic, for rows being denser in the peak than in the valley.

    `width_ratio` is the valley's width over the peak's.
    """
    peak, valley = peak.astype(np.intp, copy=False), valley.astype(np.intp, copy=False)
    total, odds = peak + valley, _SHALLOW * width_ratio
    x_log_x = _x_log_x(1 << int(total.max(initial=0)).bit_length())
    statistic = x_log_x[peak] + x_log_x[valley] - x_log_x[total] + total * np.log1p(odds) - valley * np.log(odds)
    return np.copysign(np.sqrt(2 * np.abs(statistic)), peak * odds - valley)


@cache
def _x_log_x(length: int) -> HostArray:
    """For each whole number below `length`. Looking it up is several times faster than taking logarithms."""
    counts = np.arange(length)
    return xlogy(counts, counts)
