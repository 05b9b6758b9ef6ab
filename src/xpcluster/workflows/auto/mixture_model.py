"""The model in which each cluster is a group of Gaussians that share one covariance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.distances.built_in import EUCLIDEAN
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, StateCheck, saveable
from xpcluster.metrics.silhouette import own_and_nearest_other
from xpcluster.rows import Block
from xpcluster.workflows.auto.model import Measures, Model, center_distances
from xpcluster.workflows.auto.placement import engine_of
from xpcluster.workflows.auto.projection import Projected
from xpcluster.workflows.automatic.model import (
    GroupedGaussians,
    Measure,
    distances,
    doubts,
    likeliest_clusters,
    measure_block,
    probabilities,
)
from xpcluster.workflows.automatic.sample import SAMPLE_ROWS

_ROWS_AT_ONCE = 16  # In blocks. Rows that lack the same columns share their set-up only within one such part.


@saveable
@dataclass
class MixtureModel(Model):
    """Rows are judged in the scaled columns, where a missing reading can simply be left out of the density."""

    estimator: Any
    gaussians: GroupedGaussians
    centers: HostArray  # Shape (k, d): each cluster's mean, in scaled columns.

    distance = EUCLIDEAN
    metric_name = "mahalanobis"

    @staticmethod
    def fit(
        estimator: Any, gaussians: GroupedGaussians, rows: Projected, backend: str
    ) -> tuple["MixtureModel", HostArray, Measures]:
        """The model, with the labels and measures of the fitted rows. A cluster that wins none of them is dropped."""
        model = MixtureModel(estimator, gaussians, gaussians.cluster_means())
        labels = model._labels(rows, backend)
        has_rows = np.bincount(labels, minlength=gaussians.n_clusters) > 0
        if not has_rows.all():
            gaussians = gaussians.renumbered(np.where(has_rows, np.cumsum(has_rows) - 1, -1))
            model = replace(model, gaussians=gaussians, centers=model.centers[has_rows])
            labels = model._labels(rows, backend)
        model._complete(rows, labels)
        return model, labels, model.measure(rows, labels, backend)

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    def takes(self, n_columns: int, n_scores: int) -> bool:
        return self.centers.shape[1] == n_columns

    def explanation(self) -> list[str]:
        n_components, n_dimensions = self.gaussians.means.shape
        shape = "one Gaussian" if n_components == self.n_clusters else f"a group of Gaussians ({n_components} in all)"
        return [f"Each cluster is {shape}, in {n_dimensions} of the {self.centers.shape[1]} dimensions."]

    def predict(self, rows: Projected, backend: str = "auto") -> HostArray:
        labels = self._labels(rows, backend)
        self._complete(rows, labels)
        return labels

    def measure(self, rows: Projected, labels: HostArray, backend: str = "auto") -> Measures:
        own, other, probability = np.empty((3, len(labels)))
        for span, to_clusters in self._parts(rows, distances, backend):
            own[span], other[span] = own_and_nearest_other(to_clusters, labels[span])
        for span, shares in self._parts(rows, probabilities, backend):
            probability[span] = np.minimum(shares[np.arange(len(shares)), labels[span]], 1)
        margin = np.where(np.isfinite(other), other - own, np.nan)
        reported = own.copy()
        for span, added in self._parts(rows, doubts, backend) if rows.gaps.counts.any() else ():
            reported[span] = np.hypot(own[span], np.sqrt(added[np.arange(len(added)), labels[span]]))
        return Measures({"distance": reported, "margin": margin, "probability": probability}, own)

    def optimism(self, n_rows: int) -> float:
        """The factor is that for a Gaussian's estimated means and covariance. It is bounded, as the ridge bounds it."""
        n, (n_components, n_dimensions) = min(n_rows, SAMPLE_ROWS), self.gaussians.means.shape
        return float(np.sqrt((n + n_components) / max(n - n_components - n_dimensions - 1, n / 2)))

    def to_clusters(self, rows: Projected, backend: str = "auto") -> HostArray:
        return np.concatenate([part for _, part in self._parts(rows, distances, backend)])

    def to_centers(self, rows: Projected, backend: str = "auto") -> HostArray:
        factors, matrix = self.gaussians.column_factors, rows.matrix
        stretched = matrix * Place.of(matrix).put(factors, matrix.dtype)
        return center_distances(stretched, self.centers * factors, self.distance, backend)

    def no_measures(self) -> Measures:
        return Measures(dict.fromkeys(("distance", "margin", "probability"), np.empty(0)), np.empty(0))

    def validate_state(self, check: StateCheck) -> None:
        gaussians = check.of_type("gaussians", GroupedGaussians)
        check.array("centers", FLOAT64, gaussians.n_clusters, len(gaussians.origin))

    def _complete(self, rows: Projected, labels: HostArray) -> None:
        """Fills gaps from the row's cluster. A column's mean in a gap would put the row between clusters."""
        place = Place.of(rows.matrix)
        for positions, is_missing in rows.gaps.blocks():
            centers = place.put(self.centers[labels[positions]], rows.matrix.dtype)
            rows.overwrite(positions, place.xp.where(is_missing, centers, take_rows(rows.matrix, positions)))

    def _labels(self, rows: Projected, backend: str) -> HostArray:
        return np.concatenate([labels for _, labels in self._parts(rows, likeliest_clusters, backend)])

    def _parts(self, rows: Projected, measure: Measure, backend: str) -> Iterator[tuple[slice, HostArray]]:
        """The measure of some rows at a time, so that the mask of missing readings stays small."""
        matrix, gaps, engine = rows.matrix, rows.gaps, engine_of(rows.matrix, backend)
        step = _ROWS_AT_ONCE * block_rows(matrix, max(matrix.shape[1], self.n_clusters))
        for span in spans(matrix.shape[0], step):
            missing = None
            if len(incomplete := np.flatnonzero(gaps.counts[span])):
                missing = np.zeros((span.stop - span.start, matrix.shape[1]), bool)
                missing[incomplete] = to_host(gaps.mask(incomplete + span.start))
            values: Array = matrix[span, :]
            yield span, to_host(measure_block(self.gaussians, measure, missing, Block(values, None, 0, engine)))
