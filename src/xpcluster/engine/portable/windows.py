"""Statistics of the windows of a signal."""

from itertools import pairwise

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, fill_where, spans
from xpcluster.engine.protocols.windows import WindowStatistics, hann_taper
from xpcluster.runtime.threads import run_all

_HOST_BLOCK_VALUES = 1 << 16  # A block and its few temporary copies stay in a core's cache.


def cut_windows(X: Array, starts: HostArray, window: int) -> Array:
    """The `window` rows from each start, with shape (windows, window, channels)."""
    place = Place.of(X)
    rows = place.xp.reshape(place.put(starts)[:, None] + place.arange(window), (-1,))
    return place.xp.reshape(place.xp.take(X, rows, axis=0), (len(starts), window, X.shape[1]))


class PortableWindows:
    def window_statistics(
        self, X: Array, starts: HostArray, window: int, band_edges: HostArray, correlate: bool
    ) -> WindowStatistics:
        place = Place.of(X)
        taper = place.put(hann_taper(window))
        values_per_window = X.shape[1] * max(window, X.shape[1] * correlate)

        def of_block(block: slice) -> WindowStatistics:
            return self._window_block(X, starts[block], taper, band_edges, correlate)

        if place.is_host:
            blocks = list(spans(len(starts), _HOST_BLOCK_VALUES // values_per_window or 1))
            parts = run_all(of_block, blocks, cost=50 * len(starts) * values_per_window)
        else:
            parts = [of_block(block) for block in spans(len(starts), block_rows(X, values_per_window))]
        return WindowStatistics(*(place.xp.concat(field) for field in zip(*parts, strict=True)))

    def _window_block(
        self, X: Array, starts: HostArray, taper: Array, band_edges: HostArray, correlate: bool
    ) -> WindowStatistics:
        place = Place.of(X)
        xp = place.xp
        n, d, window = len(starts), X.shape[1], taper.shape[0]
        # Time becomes the last axis in memory too, because sums along that axis are the fastest.
        values = place.empty((n, d, window), xp.float64)
        values[...] = as_float64(xp.matrix_transpose(cut_windows(X, starts, window)))

        # Measured from the first reading, a constant channel gives exact zeros, and a large offset costs no digits.
        centered = values - values[:, :, :1]
        offset = xp.mean(centered, axis=2)
        centered -= offset[:, :, None]
        deviation = xp.sqrt(xp.mean(centered * centered, axis=2))
        is_constant = deviation == 0
        scaled = centered * (1 / fill_where(deviation, is_constant, 1.0))[:, :, None]
        squares = scaled * scaled

        peak = power = correlation = place.empty((n, 0), xp.float64)
        if len(band_edges):
            peak, power = _spectrum(centered * taper, band_edges)
        if correlate and d > 1:
            pairs = place.put(np.ravel_multi_index(np.triu_indices(d, 1), (d, d)))
            products = xp.reshape(scaled @ xp.matrix_transpose(scaled), (n, d * d))
            correlation = xp.take(products, pairs, axis=1) / window
        return WindowStatistics(
            mean=values[:, :, 0] + offset,
            deviation=deviation,
            minimum=xp.min(values, axis=2),
            maximum=xp.max(values, axis=2),
            skewness=xp.mean(squares * scaled, axis=2),
            kurtosis=fill_where(xp.mean(squares * squares, axis=2) - 3, is_constant, 0.0),
            peak=peak,
            power=power,
            correlation=correlation,
        )


def _spectrum(tapered: Array, band_edges: HostArray) -> tuple[Array, Array]:
    """Each channel's strongest bin, and its power in each band."""
    xp = Place.of(tapered).xp
    coefficients = xp.fft.rfft(tapered, axis=2)
    power = xp.real(coefficients) ** 2 + xp.imag(coefficients) ** 2
    if tapered.shape[2] % 2 == 0:
        power[:, :, -1] = power[:, :, -1] / 2
    power[:, :, 0] = 0.0
    edges = band_edges.tolist()
    bands = xp.stack([xp.sum(power[:, :, low:high], axis=2) for low, high in pairwise(edges)], axis=2)
    return as_float64(xp.argmax(power, axis=2)), xp.reshape(bands, (tapered.shape[0], -1))
