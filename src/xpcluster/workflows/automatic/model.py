"""The fitted model, in which a cluster is a group of Gaussians, and measuring rows against it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, fill_where, namespace, spans
from xpcluster.backend.checks import require_finite
from xpcluster.engine.portable.mixtures import normalized
from xpcluster.estimator import FLOAT64, INTEGERS, Saveable, StateCheck, saveable
from xpcluster.rows import Block
from xpcluster.runtime.blas import blas

_LEAST_RESIDUAL = 1e-6  # As a share of the mean variance within components.


class Terms(NamedTuple):
    """What measures a row whose gap from the model's origin is g, with zeros for its missing cells."""

    slopes: HostArray  # Log-densities are g @ slopes + constants, less a term that all components share.
    constants: HostArray
    whitening: HostArray  # Squared distances are |g @ whitening − centers|² + unknown.
    centers: HostArray
    unknown: float  # What the missing cells are expected to add.


@saveable
@dataclass
class GroupedGaussians(Saveable):
    """M Gaussians that share one covariance. Their means differ only along q axes of the d columns.

    In the other directions all have the same round spread. That matters only for rows with missing cells.
    """

    origin: HostArray  # Of shape (d,).
    column_factors: HostArray  # Of shape (d,). They apply before the axes.
    axes: HostArray  # Orthonormal, of shape (q, d).
    residual_variance: float
    weights: HostArray  # Of shape (M,).
    means: HostArray  # Of shape (M, q).
    precision_factor: HostArray  # Of shape (q, q): the upper Cholesky factor of the shared precision.
    clusters: HostArray  # The cluster of each component.

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    def renumbered(self, numbers: HostArray) -> "GroupedGaussians":
        """`numbers` has the new number of each cluster, or −1 to drop it."""
        clusters = numbers[self.clusters]
        kept = clusters >= 0
        return replace(self, weights=self.weights[kept], means=self.means[kept], clusters=clusters[kept])

    def cluster_means(self) -> HostArray:
        """Of shape (K, d), in the model's columns."""
        with blas.one_thread():
            means = self.by_cluster(self.means) @ self.axes
        return self.origin + means / np.where(self.column_factors > 0, self.column_factors, 1)

    def by_cluster(self, of_components: HostArray) -> HostArray:
        """The weighted mean over each cluster's components."""
        shares = np.eye(self.n_clusters)[self.clusters].T * self.weights
        return (shares / shares.sum(axis=1, keepdims=True)) @ of_components

    def before_projection(self, mean: HostArray, components: HostArray, variance: float) -> "GroupedGaussians":
        """The same model for rows x whose scores (x − mean) @ components.T it was fitted on.

        `variance` is that of each direction that the projection discards.
        """
        with blas.one_thread():
            axes, mixing = np.linalg.qr(((self.axes * self.column_factors) @ components).T)
            whitening = mixing @ self.precision_factor
            # Reversing the order turns a lower Cholesky factor into the upper one.
            factor = np.linalg.cholesky((whitening @ whitening.T)[::-1, ::-1])[::-1, ::-1]
            return replace(
                self,
                origin=mean + self.origin @ components,
                column_factors=np.ones(len(mean)),
                axes=axes.T.copy(),
                residual_variance=float(max(variance, self.residual_variance)),
                means=np.linalg.solve(mixing.T, self.means.T).T,
                precision_factor=factor.copy(),
            )

    def terms(self, missing: HostArray) -> Terms:
        """For rows that lack the columns with these numbers. Their densities are the marginal ones."""
        with blas.one_thread():
            whitening = self.axes.T @ self.precision_factor
            centers = self.means @ self.precision_factor
            unknown, full_means = 0.0, self.means @ self.axes
            slopes = whitening @ centers.T
            if len(missing):
                # Each missing cell is replaced by what the component expects of it, given the row's other cells.
                precisions = self._precision_columns(whitening, missing)
                covariance = np.linalg.inv(precisions[missing])
                unknown = float(np.sum(whitening[missing] * (covariance @ whitening[missing])))
                slopes = slopes - precisions @ (covariance @ slopes[missing])
                whitening = whitening - precisions @ (covariance @ whitening[missing])
                centers = full_means @ whitening
            constants = np.log(self.weights) - 0.5 * np.einsum("kj,jk->k", full_means, slopes)
        factors = self.column_factors[:, None]
        return Terms(factors * slopes, constants, factors * whitening, centers, unknown)

    def validate_state(self, check: StateCheck) -> None:
        d, m = len(check.array("origin", FLOAT64, None)), len(check.array("weights", FLOAT64, None))
        q = len(check.array("axes", FLOAT64, None, d))
        check.array("column_factors", FLOAT64, d)
        check.array("means", FLOAT64, m, q)
        check.array("precision_factor", FLOAT64, q, q)
        check.require("precision_factor", (self.precision_factor.diagonal() > 0).all())
        check.require("weights", (self.weights > 0).all())
        check.require("residual_variance", 0 <= check.of_type("residual_variance", float) < np.inf)
        numbers = np.unique(check.array("clusters", INTEGERS, m))
        check.require("clusters", np.array_equal(numbers, np.arange(len(numbers))))

    def _precision_columns(self, whitening: HostArray, columns: HostArray) -> HostArray:
        """These columns of the d × d precision matrix, which is never formed whole."""
        outside = -self.axes.T @ self.axes[:, columns]
        outside[columns, np.arange(len(columns))] += 1
        least = _LEAST_RESIDUAL * np.mean(self.precision_factor.diagonal() ** -2)
        return whitening @ whitening[columns].T + outside / max(self.residual_variance, least)


Measure = Callable[[GroupedGaussians, Terms, Array], Array]


def probabilities(model: GroupedGaussians, terms: Terms, gaps: Array) -> Array:
    xp, put = namespace(gaps), Place.of(gaps).put
    shares = normalized(gaps @ put(terms.slopes) + put(terms.constants), axis=1)[0]
    _require_finite(float(xp.sum(shares)), gaps)
    return shares @ put(np.eye(model.n_clusters)[model.clusters])


def likeliest_clusters(model: GroupedGaussians, terms: Terms, gaps: Array) -> Array:
    return namespace(gaps).argmax(probabilities(model, terms, gaps), axis=1)


def distances(model: GroupedGaussians, terms: Terms, gaps: Array) -> Array:
    """The Mahalanobis distance to the nearest component of each cluster."""
    xp, put = namespace(gaps), Place.of(gaps).put
    points, centers, nearest = gaps @ put(terms.whitening), put(terms.centers), []
    # One product finds each cluster's nearest component, which is then measured without cancellation.
    closeness = centers @ points.T - xp.vecdot(centers, centers)[:, None] / 2
    for cluster in range(model.n_clusters):
        members = put(np.flatnonzero(model.clusters == cluster))
        if members.shape[0] > 1:
            members = xp.take(members, xp.argmax(xp.take(closeness, members, axis=0), axis=0))
        differences = points - xp.take(centers, members, axis=0)
        nearest.append(xp.vecdot(differences, differences))
    result = xp.sqrt(xp.stack(nearest, axis=1) + terms.unknown)
    _require_finite(float(xp.max(result)), gaps)
    return result


def doubts(model: GroupedGaussians, terms: Terms, gaps: Array) -> Array:
    """What a row's missing cells are expected to add to each squared distance, because it may be of another cluster."""
    with blas.one_thread():
        hidden = model.by_cluster(model.means @ model.precision_factor - terms.centers)
    apart = np.sum((hidden[:, None] - hidden) ** 2, axis=2)
    return probabilities(model, terms, gaps) @ Place.of(gaps).put(apart)


def measure_block(model: GroupedGaussians, measure: Measure, missing: HostArray | None, block: Block) -> Array:
    """`measure` of each row: int32 labels, or K columns in the rows' type. `missing` is the mask for all rows."""
    place, xp = block.place, block.place.xp
    if measure is likeliest_clusters:
        result = place.empty(block.n_rows, xp.int32)
    else:
        result = place.empty((block.n_rows, model.n_clusters), block.values.dtype)
    complete, origin = model.terms(np.empty(0, np.intp)), place.put(model.origin)

    def fill(span: slice) -> None:
        gaps = as_float64(block.values[span, :]) - origin
        mask = None if missing is None else missing[block.start + span.start : block.start + span.stop]
        if mask is None or not mask.any():
            found = measure(model, complete, gaps)
        else:
            found = _by_pattern(model, measure, fill_where(gaps, place.put(mask), 0.0), mask)
        result[span, ...] = xp.astype(found, result.dtype, copy=False)

    width = len(model.origin) + len(model.weights)
    with block.engine.steady_algebra():
        blas.run_in(place, fill, list(spans(block.n_rows, block_rows(block.values, 4 * width))))
    return result


def _require_finite(result: float, gaps: Array) -> None:
    """If the rows themselves hold NaN or infinity, their owner names the cell."""
    xp = namespace(gaps)
    if not math.isfinite(result) and bool(xp.all(xp.isfinite(gaps))):
        raise ValueError("The values of the rows or of the model are too large to compute with: results overflow.")
    require_finite(result)


def _by_pattern(model: GroupedGaussians, measure: Measure, gaps: Array, mask: HostArray) -> Array:
    """Rows that lack the same columns are measured together."""
    xp, put = namespace(gaps), Place.of(gaps).put
    patterns = np.unique(np.packbits(mask, axis=1), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(patterns, kind="stable")
    parts = [
        measure(model, model.terms(np.flatnonzero(mask[members[0]])), xp.take(gaps, put(members), axis=0))
        for members in np.split(order, np.cumsum(np.bincount(patterns))[:-1])
    ]
    return xp.take(xp.concat(parts), put(np.argsort(order)), axis=0)
