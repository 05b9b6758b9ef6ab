"""Gaussian densities and weighted moments, which mixtures and hidden Markov models share.

Parameters and moments are float64 NumPy arrays. Results with an entry for each row stay on the rows' device.
"""

from operator import add
from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray

# An engine may leave a row out of a component's moments if its share in that component is no greater than this.
NEGLIGIBLE_SHARE = 2.0**-36


class Gaussians(NamedTuple):
    """K log-densities: constants[k] − ½ |(x − centers[k]) @ factors[k]|².

    `factors` has shape (K, d, d) and is upper triangular, or has shape (K, d) and holds only the diagonals.
    """

    centers: HostArray
    factors: HostArray
    constants: HostArray


class TiedGaussians(NamedTuple):
    """K log-densities with one covariance: constants[k] + (x − origin) @ slopes[k] − ½ |(x − origin) @ factor|².

    The last term is the same for all components, so it does not affect a row's shares.
    """

    origin: HostArray
    factor: HostArray
    slopes: HostArray
    constants: HostArray


Densities = Gaussians | TiedGaussians


class WeightedMoments(NamedTuple):
    """Sums over the rows for each component, in which a row counts by its share r in that component.

    A row's gap g is measured from the component's centre, or from the origin of `TiedGaussians`.
    """

    weights: HostArray  # Σ r, of shape (K,).
    sums: HostArray  # Σ r g, of shape (K, d).
    squares: HostArray  # Σ r g gᵀ in the shape of `Gaussians.factors`. It is empty for `TiedGaussians`.
    log_likelihood: float = 0.0  # Only `mixture_moments` gives it.

    def merge(self, other: "WeightedMoments") -> "WeightedMoments":
        return WeightedMoments._make(map(add, self, other))


class Mixtures(Protocol):
    def log_densities(self, X: Array, densities: Densities) -> Array:
        """Each row's log-density under each component, as float64 of shape (N, K)."""

    def weighted_moments(self, X: Array, weights: Array | None, shares: Array, densities: Densities) -> WeightedMoments:
        """The moments for given float64 `shares` of shape (N, K), each multiplied by its row's weight."""

    def mixture_moments(self, X: Array, weights: Array | None, densities: Densities) -> WeightedMoments:
        """One expectation step: a row's shares are in proportion to its densities, and add up to its weight.

        For `TiedGaussians`, the log-likelihood leaves out the term that all components have in common.
        """
