"""Keeping covariances positive definite, and no narrower than the readings can show."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import require_finite
from xpcluster.mixture.parameters import cholesky, has_matrices
from xpcluster.mixture.scales import ColumnScales
from xpcluster.runtime.blas import blas

_LEAST_DEVIATION = 1e-3  # As a share of the column's spread.
# Gaussians of this σ on every step of a coarse sensor add up to a density that is flat to within 0.2%. Narrower ones
# would peak at the steps, and so score better than one component across them.
_LEAST_STEPS = 0.6
_SINGULAR = 1e-13  # A variance is lost in rounding below this share of the numbers that it was computed from.


class Regularizer(NamedTuple):
    """By default, no covariance is narrower in any direction than the diagonal matrix `floor`.

    If `added` is a number, it is added to each variance instead, as scikit-learn's `reg_covar` is. The floor then
    serves only to repair covariances that are still singular.
    """

    floor: HostArray
    added: float | None = None

    @staticmethod
    def of(scales: ColumnScales, added: float | None = None) -> "Regularizer":
        deviations = _LEAST_DEVIATION * scales.spread
        if added is None:
            deviations = np.maximum(deviations, _LEAST_STEPS * scales.resolution)
        return Regularizer(np.maximum(deviations**2, 1e-290), added)

    def apply(self, covariance_type: str, covariances: HostArray) -> tuple[HostArray, HostArray]:
        """The regularised covariances, and the Cholesky factors of their precisions."""
        require_finite(covariances.max())
        if not has_matrices(covariance_type):
            floor = self.floor.mean() if covariance_type == "spherical" else self.floor
            if self.added is None:
                variances = np.maximum(covariances, floor)
            else:
                variances = np.maximum(covariances, 0) + self.added
                variances = variances if self.added else np.where(variances > _SINGULAR * floor, variances, floor)
            return variances, variances**-0.5
        matrices = covariances.reshape(-1, *covariances.shape[-2:])
        with blas.one_thread():
            if self.added is not None:
                matrices = matrices + self.added * np.eye(len(self.floor))
            elif _root(matrices - np.diag(self.floor)) is None:
                matrices = np.stack([self._raised_to_floor(matrix) for matrix in matrices])
            if (roots := self._sound_root(matrices)) is None:
                matrices, roots = map(np.stack, zip(*map(self._repaired, matrices), strict=True))
            return matrices.reshape(covariances.shape), np.linalg.inv(roots).reshape(covariances.shape)

    def _raised_to_floor(self, matrix: HostArray) -> HostArray:
        """The most likely covariance among those that respect the floor, so the likelihood still rises at each step."""
        if _root(matrix - np.diag(self.floor)) is not None:
            return matrix
        units = np.sqrt(self.floor)
        values, vectors = np.linalg.eigh(matrix / units / units[:, None])
        lacking = units[:, None] * vectors[:, values < 1] * np.sqrt(1 - values[values < 1])
        return matrix + lacking @ lacking.T

    def _sound_root(self, matrices: HostArray) -> HostArray | None:
        """The Cholesky factors, or None if a matrix is singular but for rounding."""
        if (roots := _root(matrices)) is None:
            return None
        variances = matrices.diagonal(0, -2, -1)
        least = _SINGULAR * (variances if self.added else np.maximum(variances, self.floor))
        return roots if (roots.diagonal(0, -2, -1) ** 2 > least).all() else None

    def _repaired(self, matrix: HostArray) -> tuple[HostArray, HostArray]:
        """The matrix with as much added to its diagonal as makes it positive definite, and its Cholesky factor."""
        extra = np.maximum(self.floor, 100 * _SINGULAR * np.abs(matrix.diagonal()))
        result = matrix
        while (root := self._sound_root(result)) is None:
            result = matrix + np.diag(extra)
            extra = 10 * extra
            require_finite(extra.max())
        return result, root


def _root(matrices: HostArray) -> HostArray | None:
    try:
        return cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
