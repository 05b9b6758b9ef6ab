"""Statistics of the windows of a signal."""

from typing import NamedTuple, Protocol

import numpy as np

from xpcluster.backend.arrays import Array, HostArray


class WindowStatistics(NamedTuple):
    """Float64 arrays with a row for each window. Unless noted, they have a column for each channel.

    A channel that is constant in a window has zeros there, but for its mean and its extremes.
    """

    mean: Array
    deviation: Array
    minimum: Array
    maximum: Array
    skewness: Array
    kurtosis: Array  # Excess kurtosis, which is 0 for a normal distribution.
    peak: Array  # The Fourier bin with the most power, from 1.
    power: Array  # All bands of the first channel, then all of the second, and so on.
    correlation: Array  # A column for each pair of channels, in the order of `numpy.triu_indices`.


def hann_taper(window: int) -> HostArray:
    """The periodic Hann taper, scaled so that squared Fourier coefficients give the one-sided power in each bin.

    The bin at half the sampling rate has no mirror image, so its power must still be halved.
    """
    taper = 1 - np.cos(2 * np.pi * np.arange(window) / window)
    return taper * np.sqrt(2 / (window * np.sum(taper**2)))


class Windows(Protocol):
    def window_statistics(
        self, X: Array, starts: HostArray, window: int, band_edges: HostArray, correlate: bool
    ) -> WindowStatistics:
        """For the `window` rows from each start. The mean is not finite wherever one of its readings is not.

        Band i holds the Fourier bins from `band_edges[i]` up to, but not including, `band_edges[i + 1]`. With no
        edges, `peak` and `power` have no columns. Unless `correlate` is true, `correlation` has none.
        """
