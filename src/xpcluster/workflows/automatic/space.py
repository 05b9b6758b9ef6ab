"""The few dimensions in which mixtures are fitted."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.kmeans.fitting import fit_kmeans
from xpcluster.kmeans.lloyd import Stopping
from xpcluster.mixture.em import run_em
from xpcluster.mixture.fitting import maximizer_for
from xpcluster.mixture.parameters import Mixture
from xpcluster.preprocessing.spectrum import principal_axes
from xpcluster.rows import open_rows
from xpcluster.runtime.progress import Progress
from xpcluster.workflows.automatic.levels import level_factors
from xpcluster.workflows.automatic.projection import STRUCTURED, with_lost_columns
from xpcluster.workflows.automatic.sample import Sample
from xpcluster.workflows.automatic.valleys import column_valleys

MOST_PRINCIPAL_AXES = 24
_MOST_ADDED_AXES = 4
_ROWS_PER_AXIS = 20

# K-means misses structure that lies in one column among many, so it sees structured columns this much wider.
_EMPHASIS = 2.0
# This share of the mean variance within components is added to each variance. Without it, the directions in which
# the rows hardly vary would decide everything.
_RIDGE = 0.1
# Components only have to cover the rows, so neither k-means nor EM is run to the end.
_KMEANS_ITERATIONS = 10
_EM_ITERATIONS = 8
_THOROUGH_ITERATIONS = 100  # For k-means, when each component is to be a cluster.


class Space(NamedTuple):
    """The sample on its leading principal axes and on the structured columns that those lose."""

    points: HostArray  # Of shape (n, q).
    column_factors: HostArray  # They apply before the axes.
    axes: HostArray  # Orthonormal, of shape (q, d).
    emphasis: HostArray  # The (q, q) matrix that stretches the points for k-means.
    residual_variance: float  # The mean variance in the directions that are left out.
    column_valleys: HostArray  # The significance of the valley in each of the d columns.
    backend: str

    @staticmethod
    def of(sample: Sample) -> "Space":
        values = sample.values * sample.shrinkage
        n, d = values.shape
        valleys = column_valleys(values)
        factors = level_factors(values, valleys)
        values *= factors
        valleys = valleys._replace(position=valleys.position * factors)
        count = min(MOST_PRINCIPAL_AXES, max(n // _ROWS_PER_AXIS, 2))
        varying = np.flatnonzero(values.any(axis=0)) if values.any() else np.arange(1)
        if len(varying) <= count:
            axes = (varying[:, None] == np.arange(d)).astype(np.float64)
        else:
            axes = _leading_axes(values, min(count, n), sample.backend)
        axes = with_lost_columns(values, valleys, axes, _MOST_ADDED_AXES)[0]
        stretched = axes * np.where(valleys.significance > STRUCTURED, _EMPHASIS, 1)
        emphasis = np.linalg.cholesky(stretched @ stretched.T)
        points = values @ axes.T
        left_out = np.einsum("ij,ij->", values, values) - np.einsum("ij,ij->", points, points)
        residual_variance = max(left_out, 0) / n / max(len(varying) - len(axes), 1)
        return Space(
            points, sample.shrinkage * factors, axes, emphasis, residual_variance, valleys.significance, sample.backend
        )

    def kmeans_labels(self, chosen: HostArray, k: int, rng: np.random.Generator, thorough: bool = False) -> HostArray:
        """For the chosen points."""
        stopping = Stopping(_THOROUGH_ITERATIONS if thorough else _KMEANS_ITERATIONS, 1e-4)
        with open_rows(self.points[chosen] @ self.emphasis, None, self.backend) as rows:
            return fit_kmeans(rows, k, "k-means++", 1, thorough, stopping, rng, Progress()).labels

    def fit_mixture(self, chosen: HostArray, k: int, rng: np.random.Generator, thorough: bool = False) -> Mixture:
        """A mixture of K components with one shared covariance, for the chosen points."""
        points = self.points[chosen]
        start, ridge = gaussians_of(points, self.kmeans_labels(chosen, k, rng, thorough))
        with open_rows(points, None, self.backend) as rows:
            return run_em(maximizer_for(rows, "tied", ridge), start, _EM_ITERATIONS).mixture

    def scores(self, mixture: Mixture) -> HostArray:
        """The log-density of each component at each point, of shape (M, n), less a term that all of them share."""
        centers = mixture.means @ mixture.factors
        constants = np.log(np.maximum(mixture.weights, 1e-300)) - 0.5 * (centers * centers).sum(axis=1)
        return centers @ (self.points @ mixture.factors).T + constants[:, None]


def gaussians_of(points: HostArray, labels: HostArray) -> tuple[Mixture, float]:
    """A tied mixture with a component for each label that occurs, and what was added to each of its variances."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(labels, column) for column in points.T], axis=1) / sizes[:, None]
    gaps = points - means[labels]
    covariance = gaps.T @ gaps / len(points)
    # The second term serves components that hold only copies of one row, and the last serves a constant table.
    ridge = float(_RIDGE * covariance.diagonal().mean() + 1e-9 * points.var(axis=0).mean()) or 1.0
    return Mixture.of("tied", sizes / len(points), means, covariance + ridge * np.eye(len(covariance))), ridge


def _leading_axes(values: HostArray, count: int, backend: str) -> HostArray:
    with open_rows(values, None, backend) as rows:
        return principal_axes(rows, count, Progress()).axes
