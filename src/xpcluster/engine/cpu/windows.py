"""Statistics of the windows of a signal."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels import windows
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.portable.windows import PortableWindows
from xpcluster.engine.protocols.windows import WindowStatistics


class CpuWindows(PortableWindows):
    def _window_block(
        self, X: HostArray, starts: HostArray, taper: HostArray, band_edges: HostArray, correlate: bool
    ) -> WindowStatistics:
        n, d = len(starts), X.shape[1]
        moments = np.empty((6, n, d))
        correlation = np.empty((n, d * (d - 1) // 2 if correlate else 0))
        tapered = np.empty((n, d, len(taper)))
        windows.describe(read_only(X), read_only(starts), taper, moments, correlation, tapered)

        peak = power = np.empty((n, 0))
        if len(band_edges):
            peak = np.empty((n, d))
            power = np.empty((n, d * (len(band_edges) - 1)))
            windows.sum_bands(np.fft.rfft(tapered), len(taper), read_only(band_edges), peak, power)
        return WindowStatistics._make([*moments, peak, power, correlation])
