"""From weighted moments to Gaussians: the maximisation step of mixtures and of hidden Markov models."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.mixtures import Densities, Gaussians, TiedGaussians, WeightedMoments
from xpcluster.mixture.parameters import Mixture, has_matrices
from xpcluster.mixture.regularization import Regularizer
from xpcluster.mixture.scales import ColumnScales
from xpcluster.rows import Block, Rows

_EMPTY = 1e-6  # A component is empty if it holds less than this share of an average row.


class Update(NamedTuple):
    mixture: Mixture
    splits: list[tuple[int, int]]  # Each component that had emptied, and the one that gave it half of its rows.


class Maximizer:
    """Estimates Gaussians of one covariance type on some rows. It serves any number of runs, with any K."""

    def __init__(self, rows: Rows, covariance_type: str, scales: ColumnScales, regularizer: Regularizer) -> None:
        self.rows = rows
        self.covariance_type = covariance_type
        self.scales = scales
        self.regularizer = regularizer
        self.total_weight = rows.total_weight()

    def on(self, rows: Rows) -> "Maximizer":
        """The same for a sample of the rows."""
        return Maximizer(rows, self.covariance_type, self.scales, self.regularizer)

    def densities(self, mixture: Mixture, weighted: bool = True) -> Densities:
        return mixture.densities(self.scales.mean, weighted)

    def about(self, centers: HostArray) -> Gaussians:
        """Stands in for the densities when moments are wanted about these centres, and the shares are given."""
        k, d = centers.shape
        shape = (k, d, d) if has_matrices(self.covariance_type) else (k, d)
        return Gaussians(centers, np.zeros(shape), np.zeros(k))

    def log_likelihood(self, densities: Densities, moments: WeightedMoments) -> float:
        """The mean over the rows, with the term that `mixture_moments` leaves out for tied components."""
        total = moments.log_likelihood
        if isinstance(densities, TiedGaussians):
            total -= 0.5 * (np.einsum("ij,jk->ik", self._scatter, densities.factor) * densities.factor).sum()
        return float(total / self.total_weight)

    def update(self, densities: Densities, moments: WeightedMoments, fallback: Mixture | None = None) -> Update:
        """The most likely Gaussians for the moments that were taken with these densities.

        An empty component takes over half of another. With `fallback`, it gets its parameters from there instead.
        """
        is_empty = moments.weights < _EMPTY * self.total_weight / self.rows.n_rows
        totals = np.where(is_empty, np.inf, moments.weights)[:, None]
        steps = moments.sums / totals
        means = (densities.origin if isinstance(densities, TiedGaussians) else densities.centers) + steps
        if self.covariance_type == "tied":
            squares = self._scatter if isinstance(densities, TiedGaussians) else moments.squares.sum(axis=0)
            covariances = (squares - np.einsum("ki,kj->ij", steps, moments.sums)) / self.total_weight
        elif self.covariance_type == "full":
            covariances = moments.squares / totals[:, :, None] - steps[:, :, None] * steps[:, None, :]
        else:
            covariances = moments.squares / totals - steps * steps
        if has_matrices(self.covariance_type):
            covariances = (covariances + covariances.mT) / 2
        weights = np.where(is_empty, 0.0, moments.weights)
        if fallback is None:
            return self._completed(weights, means, covariances, np.flatnonzero(is_empty))
        mixture = self._completed(weights, means, covariances, []).mixture
        mixture.means[is_empty] = fallback.means[is_empty]
        if self.covariance_type != "tied":
            mixture.covariances[is_empty] = fallback.covariances[is_empty]
            mixture.factors[is_empty] = fallback.factors[is_empty]
        return Update(mixture, [])

    def grown(self, mixture: Mixture, k: int) -> Mixture:
        """A start with K components, made by splitting those of a smaller mixture."""
        numbers = np.arange(k)
        padded = mixture.take(np.minimum(numbers, len(mixture.weights) - 1))
        covariances = padded.covariances
        if self.covariance_type == "spherical":
            covariances = np.repeat(covariances[:, None], self.rows.n_columns, axis=1)
        weights = padded.weights * (numbers < len(mixture.weights))
        return self._completed(weights, padded.means, covariances, np.flatnonzero(weights == 0)).mixture

    def _completed(
        self, weights: HostArray, means: HostArray, covariances: HostArray, empties: Iterable[int]
    ) -> Update:
        """Refills the empty components, and regularises. Spherical covariances come as diagonal ones."""
        splits = [
            (empty, donor)
            for empty in empties
            if (donor := self._refill(empty, weights, means, covariances)) is not None
        ]
        if self.covariance_type == "spherical":
            covariances = covariances.mean(axis=1)
        covariances, factors = self.regularizer.apply(self.covariance_type, covariances)
        return Update(Mixture(self.covariance_type, weights / weights.sum(), means, covariances, factors), splits)

    def _refill(self, empty: int, weights: HostArray, means: HostArray, covariances: HostArray) -> int | None:
        """Splits the component with the most scatter in two, in place, and returns its number.

        If none is wider than the floor, there are no more distinct rows. The component then keeps a weight of 0.
        """
        k, d = means.shape
        is_matrix = has_matrices(self.covariance_type)
        variances = np.broadcast_to(covariances.diagonal(0, -2, -1) if is_matrix else covariances, (k, d))
        scatters = weights[:, None] * (variances > self.regularizer.floor) * variances / self.scales.spread**2
        if not scatters.any():
            means[empty] = means[weights.argmax()]
            return None
        donor = int(scatters.sum(axis=1).argmax())
        column = scatters[donor].argmax()
        if is_matrix:
            direction = np.broadcast_to(covariances, (k, d, d))[donor, column]
        else:
            direction = variances[donor] * (np.arange(d) == column)
        step = 0.8 * direction / np.sqrt(variances[donor, column])  # The halves of a Gaussian have means at ±0.8 σ.
        means[empty] = means[donor] + step
        means[donor] -= step
        weights[[empty, donor]] = weights[donor] / 2
        if self.covariance_type != "tied":
            covariances[[empty, donor]] = covariances[donor] - (np.outer(step, step) if is_matrix else step * step)
        return donor

    @cached_property
    def _scatter(self) -> HostArray:
        """Σ w (x − mean)(x − mean)ᵀ. With it, a tied model's iterations need no product of a row with itself."""
        whole = self.about(self.scales.mean[None, :])
        return self.rows.reduce(partial(block_moments, whole), WeightedMoments.merge).squares[0]


def block_moments(densities: Densities, block: Block) -> WeightedMoments:
    return block.engine.mixture_moments(block.values, block.weights, densities)
