"""A mixture's parameters, as float64 NumPy arrays in scikit-learn's shapes."""

import math
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.mixtures import Densities, Gaussians, TiedGaussians
from xpcluster.numbering import falling_weight_order
from xpcluster.runtime.blas import blas

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"

# Tied components are measured from one origin, which magnifies float64's rounding. Beyond this factor, each
# component is measured from its own mean.
_MOST_MAGNIFICATION = 1e8
_LEAST_WEIGHT = np.finfo(np.float64).tiny


class Mixture(NamedTuple):
    """`factors` are the upper Cholesky factors of the precisions, in the shape of `covariances`."""

    covariance_type: str
    weights: HostArray
    means: HostArray
    covariances: HostArray
    factors: HostArray

    @staticmethod
    def of(covariance_type: str, weights: HostArray, means: HostArray, covariances: HostArray) -> "Mixture":
        """The covariances must be positive definite."""
        if not has_matrices(covariance_type):
            return Mixture(covariance_type, weights, means, covariances, covariances**-0.5)
        with blas.one_thread():
            return Mixture(covariance_type, weights, means, covariances, np.linalg.inv(cholesky(covariances)))

    def densities(self, origin: HostArray | None = None, weighted: bool = True) -> Densities:
        """The form that engines take. With `weighted`, each component's density is multiplied by its weight.

        Tied components are measured from `origin`, which by default is the mixture's mean.
        """
        k, d = self.means.shape
        factors = np.repeat(self.factors[:, None], d, axis=1) if self.covariance_type == "spherical" else self.factors
        diagonals = factors.diagonal(0, -2, -1) if has_matrices(self.covariance_type) else factors
        constants = np.log(diagonals).sum(axis=-1) - np.full(k, d / 2 * math.log(2 * math.pi))
        if weighted:
            constants += np.log(np.maximum(self.weights, _LEAST_WEIGHT))
        if self.covariance_type != "tied":
            return Gaussians(self.means, factors, constants)
        if origin is None:
            origin = self.means[0] + np.einsum("k,kj->j", self.weights, self.means - self.means[0])
        gaps = self.means - origin
        extents = (gaps * gaps).max(axis=0) + self.covariances.diagonal()
        if not (extents * (factors * factors).sum(axis=1)).sum() <= _MOST_MAGNIFICATION:
            return Gaussians(self.means, np.broadcast_to(factors, (k, d, d)), constants)
        whitened = np.einsum("ki,ij->kj", gaps, factors)  # Unlike BLAS, einsum never uses threads.
        slopes = np.einsum("kj,ij->ki", whitened, factors)
        return TiedGaussians(origin, factors, slopes, constants - 0.5 * (whitened * whitened).sum(axis=1))

    def precisions(self) -> HostArray:
        if not has_matrices(self.covariance_type):
            return self.factors**2
        with blas.one_thread():
            return self.factors @ self.factors.mT

    def full_covariances(self) -> HostArray:
        """A d × d matrix for each component, whatever the covariance type."""
        return as_matrices(self.covariance_type, self.covariances, *self.means.shape)

    def n_parameters(self) -> int:
        """How many numbers are free to vary, as BIC and AIC count them."""
        k, d = self.means.shape
        in_matrix = d * (d + 1) // 2
        in_covariances = {"full": k * in_matrix, "tied": in_matrix, "diag": k * d, "spherical": k}
        return in_covariances[self.covariance_type] + k * d + k - 1

    def bic(self, log_likelihood: float, n_rows: float) -> float:
        """The Bayesian information criterion, from the total log-likelihood of so many rows."""
        return -2 * log_likelihood + self.n_parameters() * math.log(n_rows)

    def falling_weight_order(self) -> HostArray:
        """The components from the heaviest to the lightest. Equal weights go in the order of their means."""
        return falling_weight_order(self.weights, lambda _: np.lexsort(self.means.T[::-1]).argsort())

    def take(self, order: HostArray) -> "Mixture":
        """These components, with their weights as they are."""
        own: Any = slice(None) if self.covariance_type == "tied" else order
        return Mixture(
            self.covariance_type, self.weights[order], self.means[order], self.covariances[own], self.factors[own]
        )

    def draw(self, labels: HostArray, rng: np.random.Generator) -> HostArray:
        """A random row from each of the components that `labels` lists."""
        result = rng.standard_normal((len(labels), self.means.shape[1]))
        with blas.one_thread():
            for component in np.unique(labels):
                own = labels == component
                covariance = self.covariances if self.covariance_type == "tied" else self.covariances[component]
                if has_matrices(self.covariance_type):
                    result[own] = result[own] @ cholesky(covariance)
                else:
                    result[own] *= np.sqrt(covariance)
        return result + self.means[labels]


def has_matrices(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def as_matrices(covariance_type: str, covariances: HostArray, k: int, d: int) -> HostArray:
    if has_matrices(covariance_type):
        return np.broadcast_to(covariances, (k, d, d))
    return covariances.reshape(k, -1, 1) * np.eye(d)


def cholesky(matrices: HostArray) -> HostArray:
    """The upper triangular U for which UᵀU is the matrix."""
    return np.linalg.cholesky(matrices).mT


def covariance_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def from_precisions(covariance_type: str, precisions: HostArray) -> tuple[HostArray, HostArray]:
    """The covariances and the factors of a `Mixture` with these precisions."""
    if not has_matrices(covariance_type):
        return 1 / precisions, np.sqrt(precisions)
    with blas.one_thread():
        # Reversing the rows and the columns turns a lower Cholesky factor into an upper one.
        factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1].copy()
        roots = np.linalg.inv(factors)
        return roots.mT @ roots, factors
