"""Kernels for the statistics of windows."""

import math
from functools import partial

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import kernel, subroutine

# Sums may be reordered, so that they run on vectors. Nothing is assumed about NaN, which marks a dropout.
_summing_kernel = partial(kernel, fastmath={"reassoc"})


@subroutine
def _load(X: HostArray, start: int, channel: int, values: HostArray) -> tuple[float, float]:
    """Fill `values` with one channel's readings less the first of them, and return their extremes."""
    first = lowest = highest = np.float64(X[start, channel])
    for t in range(len(values)):
        reading = np.float64(X[start + t, channel])
        lowest = reading if reading < lowest else lowest
        highest = reading if reading > highest else highest
        values[t] = reading - first
    return lowest, highest


@_summing_kernel
def _center(values: HostArray) -> float:
    """Subtract their mean from the values, and return it."""
    total = 0.0
    for t in range(len(values)):
        total += values[t]
    mean = total / len(values)
    for t in range(len(values)):
        values[t] -= mean
    return mean


@_summing_kernel
def _mean_product(left: HostArray, right: HostArray) -> float:
    total = 0.0
    for t in range(len(left)):
        total += left[t] * right[t]
    return total / len(left)


@_summing_kernel
def _shape(centered: HostArray, factor: float) -> tuple[float, float]:
    """The skewness and the excess kurtosis, where `factor` is one over the standard deviation."""
    third = fourth = 0.0
    for t in range(len(centered)):
        scaled = centered[t] * factor
        square = scaled * scaled
        third += square * scaled
        fourth += square * square
    return third / len(centered), fourth / len(centered) - 3


@kernel
def describe(
    X: HostArray, starts: HostArray, taper: HostArray, moments: HostArray, correlation: HostArray, tapered: HostArray
) -> None:
    """Fill `moments` with the first six fields of `WindowStatistics`, and `tapered` with the input of the FFT."""
    d = X.shape[1]
    for i in range(len(starts)):
        for channel in range(d):
            values = tapered[i, channel]
            lowest, highest = _load(X, starts[i], channel, values)
            mean = X[starts[i], channel] + _center(values)
            deviation = math.sqrt(_mean_product(values, values))
            skewness, kurtosis = (0.0, 0.0) if deviation == 0 else _shape(values, 1 / deviation)
            for field, value in enumerate((mean, deviation, lowest, highest, skewness, kurtosis)):
                moments[field, i, channel] = value

        pair = 0
        for first in range(d if correlation.shape[1] else 0):
            for second in range(first + 1, d):
                scale = moments[1, i, first] * moments[1, i, second]
                covariance = _mean_product(tapered[i, first], tapered[i, second])
                correlation[i, pair] = 0.0 if scale == 0 else covariance / scale
                pair += 1

        for channel in range(d):
            for t in range(len(taper)):
                tapered[i, channel, t] *= taper[t]


@kernel
def sum_bands(coefficients: HostArray, window: int, band_edges: HostArray, peak: HostArray, power: HostArray) -> None:
    """Fill `peak` and `power`, as `WindowStatistics` has them, from the Fourier coefficients."""
    n_bands = len(band_edges) - 1
    for i in range(coefficients.shape[0]):
        for channel in range(coefficients.shape[1]):
            strongest = 0
            greatest = 0.0
            for band in range(n_bands):
                total = 0.0
                for k in range(band_edges[band], band_edges[band + 1]):
                    value = coefficients[i, channel, k]
                    square = (value.real * value.real + value.imag * value.imag) * (0.5 if 2 * k == window else 1.0)
                    total += square
                    strongest = k if square > greatest else strongest
                    greatest = square if square > greatest else greatest
                power[i, channel * n_bands + band] = total
            peak[i, channel] = strongest
