"""The built-in groups of window features, and their names."""

from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from xpcluster.backend.arrays import HostArray

# The fields of `WindowStatistics` that each group holds.
GROUPS = {
    "level": ("mean",),
    "spread": ("deviation",),
    "extremes": ("minimum", "maximum"),
    "shape": ("skewness", "kurtosis"),
    "bands": ("power",),
    "frequency": ("peak",),
    "correlations": ("correlation",),
}
N_BANDS = 6
MOST_BANDS = 1024
SHORTEST_WINDOW = 4
_MOST_CORRELATED_CHANNELS = 16  # With more, the pairs would outnumber all other features.
_WORDS = {"deviation": "standard deviation", "peak": "dominant frequency"}


def default_groups(n_channels: int) -> list[str]:
    return [group for group in GROUPS if group != "correlations" or n_channels <= _MOST_CORRELATED_CHANNELS]


def band_edges(window: int, n_bands: int) -> HostArray:
    """The Fourier bins at which bands of equal width in octaves begin and end. A short window has fewer bands."""
    n_bins = window // 2
    return np.unique(np.round(np.geomspace(1, n_bins + 1, n_bands + 1)).astype(np.int64))


def field_width(field: str, n_channels: int, window: int, n_bands: int) -> int:
    """How many columns one field of `WindowStatistics` has."""
    if field == "correlation":
        return n_channels * (n_channels - 1) // 2
    return n_channels * (len(band_edges(window, n_bands)) - 1 if field == "power" else 1)


def field_names(field: str, channels: Sequence[str], window: int, n_bands: int, rate: float | None) -> list[str]:
    """A name for each column of one field of `WindowStatistics`."""
    if field == "correlation":
        return [f"{first} and {second} correlation" for first, second in combinations(channels, 2)]
    if field == "power":
        bands = _band_names(window, n_bands, rate)
        return [f"{channel} power {band}" for channel in channels for band in bands]
    return [f"{channel} {_WORDS.get(field, field)}" for channel in channels]


def _band_names(window: int, n_bands: int, rate: float | None) -> list[str]:
    """With two significant digits, or as many more as it takes to tell the bands apart."""
    cycles_per_row = np.minimum(band_edges(window, n_bands) / window, 0.5)
    for digits in range(2, 17):
        names = [_band_name(low, high, rate, digits) for low, high in pairwise(cycles_per_row)]
        if len(set(names)) == len(names):
            break
    return names


def _band_name(low: float, high: float, rate: float | None, digits: int) -> str:
    def span(first: float, last: float) -> str:
        ends = (np.format_float_positional(end, digits, fractional=False, trim="-") for end in (first, last))
        return " to ".join(dict.fromkeys(ends))

    if rate is None:
        return f"at periods of {span(1 / high, 1 / low)} rows"
    unit, size = ("kHz", 1e3) if high * rate >= 1e3 else ("Hz", 1.0) if high * rate >= 0.1 else ("mHz", 1e-3)
    return f"{span(low * rate / size, high * rate / size)} {unit}"
