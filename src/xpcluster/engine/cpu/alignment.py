"""The coordinates in which the k-d index stores its points."""

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.engine.cpu.kernels import algebra

_SAMPLE = 1024


class Alignment:
    """Centres points, scales them to a size near 1, and puts the directions that vary most first.

    The choice of centre, scale and directions affects only the speed of a search.
    """

    def __init__(self, points: HostArray, rotate: bool) -> None:
        n, d = points.shape
        few = points[:: cdiv(n, 64)]
        self._origin = np.sort(few, axis=0)[len(few) // 2]
        sample = points[:: cdiv(n, _SAMPLE)] - self._origin
        sizes = np.abs(sample).max(axis=1)
        typical = np.sort(sizes)[len(sizes) * 3 // 4] or sizes.max() or 1.0
        self.scale = float(np.ldexp(1.0, np.clip(-np.frexp(typical)[1], -500, 500)))
        sample /= np.maximum(sizes, typical)[:, None]  # An outlier then counts no more than a typical row.
        self._is_rotated = rotate and n >= max(_SAMPLE // 2, 4 * d) and d > 2
        if self._is_rotated:
            self._axes = algebra.eigh(algebra.gram(sample.T))[1][:, ::-1] * self.scale
        else:
            self._columns = np.argsort(-np.abs(sample).sum(axis=0), kind="stable")

    def apply(self, points: HostArray) -> HostArray:
        """The columns are padded to a multiple of four, and one more is left for the weights."""
        n, d = points.shape
        aligned = np.zeros((n, round_up(d, 4) + 1))
        if self._is_rotated:
            algebra.blas.run_all(
                lambda rows: np.matmul(points[rows] - self._origin, self._axes, out=aligned[rows, :d]),
                list(spans(n, max((1 << 16) // d, 512))),
            )
        else:
            for rows in spans(n, (1 << 16) // d):
                aligned[rows, :d] = ((points[rows] - self._origin) * self.scale)[:, self._columns]
        return aligned
