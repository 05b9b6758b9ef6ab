"""The model for any clusterer whose clusters are described by their centres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, fill_where, spans, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOATS, INTEGERS, Estimator, StateCheck, check_distance, saveable
from xpcluster.rows import Block, Rows, as_rows, measuring, open_rows
from xpcluster.rows.partition import Partition
from xpcluster.workflows.auto.model import Measures, Model, center_distances
from xpcluster.workflows.auto.partial_distances import PartialDistances, TypicalDistances
from xpcluster.workflows.auto.projection import Projected


@saveable
@dataclass
class CenterModel(Model):
    """The clusterer gives the labels, and rows are measured from each cluster's centre by `distance`."""

    estimator: Any
    distance: Distance
    classes: HostArray  # The clusterer's own label for each cluster, rising.
    centers: HostArray  # Shape (k, width), in the projection's space.
    typical: TypicalDistances | None  # A model of format 1 or 2 has none, and fills gaps with means.
    # If the clusterer cannot predict, a new row takes the label of the nearest of these fitted rows.
    fitted_scores: Array | None = None
    fitted_labels: HostArray | None = None

    @staticmethod
    def fit(
        estimator: Any, own_labels: HostArray, rows: Projected, distance: Distance, backend: str = "auto"
    ) -> tuple["CenterModel", HostArray, Measures]:
        """The model of a fitted clusterer, with the labels and measures of the rows that it was fitted on."""
        classes = np.unique(own_labels[own_labels >= 0]).astype(np.int64)
        if not len(classes):
            raise ValueError(
                f"{type(estimator).__name__} took every row for noise, so there is no cluster to describe."
            )
        labels = _positions_in(classes, own_labels)
        with open_rows(as_rows(rows.scores), None, backend) as scores:
            distance = measuring.fitted_distance(scores, distance)
            model = CenterModel(estimator, distance, classes, _centers(estimator, scores, classes, labels), None)
            own, other = model._distances(scores, labels)
        model.typical = TypicalDistances.fit(rows, labels, own, model.centers, distance)
        if not hasattr(estimator, "predict"):
            model.fitted_scores, model.fitted_labels = take_rows(rows.scores, np.arange(len(labels))), labels.copy()
        if len(incomplete := rows.gaps.incomplete):
            model._complete(rows)
            labels[incomplete] = model._labels(take_rows(rows.scores, incomplete), backend)
        return model, labels, model._measures(rows, labels, own, other)

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    def takes(self, n_columns: int, n_scores: int) -> bool:
        has_columns = self.typical is None or len(self.typical.column_shares) == n_columns
        return has_columns and self.centers.shape[1] == n_scores

    def predict(self, rows: Projected, backend: str = "auto") -> HostArray:
        self._complete(rows)
        return self._labels(rows.scores, backend)

    def measure(self, rows: Projected, labels: HostArray, backend: str = "auto") -> Measures:
        with open_rows(as_rows(rows.scores), None, backend) as scores:
            return self._measures(rows, labels, *self._distances(scores, labels))

    def to_clusters(self, rows: Projected, backend: str = "auto") -> HostArray:
        result = center_distances(rows.scores, self.centers, self.distance, backend)
        if (partial := self._partial_distances(rows)) is not None:
            for positions, is_missing in rows.gaps.blocks(self.n_clusters):
                result[positions] = partial.to_clusters(as_float64(take_rows(rows.matrix, positions)), is_missing)
        return result

    def validate_state(self, check: StateCheck) -> None:
        k, width = check.array("centers", FLOATS, None, None).shape
        check.require("classes", (np.diff(check.array("classes", INTEGERS, k)) > 0).all())
        check_distance(check, "distance", width)
        if self.typical is not None:
            check.require("typical", len(check.of_type("typical", TypicalDistances).by_cluster) == k)
        estimator = check.fitted("estimator", width, "predict" if self.fitted_scores is None else "fit")
        check.require("estimator", not hasattr(estimator, "assess"))  # An `AutoCluster` takes tables, not scores.
        if self.fitted_scores is not None:
            labels = check.array("fitted_labels", INTEGERS, len(check.array("fitted_scores", FLOATS, None, width)))
            check.require("fitted_labels", labels.min() >= -1 and labels.max() < k)

    def _labels(self, scores: Array, backend: str) -> HostArray:
        if self.fitted_labels is None:
            own_labels = self.estimator.predict(scores if isinstance(self.estimator, Estimator) else to_host(scores))
            return _positions_in(self.classes, to_host(own_labels))

        def nearest(block: Block) -> HostArray:
            fitted = block.engine.transformed(self.distance, block.place.put(self.fitted_scores))
            values = measuring.checked_transform(block, self.distance)
            return to_host(block.engine.closest(self.distance, values, fitted)[0])

        with open_rows(as_rows(scores), None, backend) as rows:
            return self.fitted_labels[np.concatenate(list(rows.map(nearest)))]

    def _distances(self, scores: Rows, labels: HostArray) -> list[HostArray]:
        """Each row's distance to its own centre, and to the nearest other one."""
        centers = self.distance.transformed_means(scores.place.put(self.centers, scores.place.xp.float64))

        def of_block(block: Block) -> list[HostArray]:
            place, xp = block.place, block.place.xp
            own, other = place.empty(block.n_rows, xp.float64), place.empty(block.n_rows, xp.float64)
            own_labels = place.put(np.maximum(labels[block.start : block.start + block.n_rows], 0), xp.int64)[:, None]
            for span in spans(block.n_rows, block_rows(centers, max(centers.shape))):
                distances = block.engine.distances(self.distance, block.values[span, :], centers)
                own[span] = xp.take_along_axis(distances, own_labels[span, :], axis=1)[:, 0]
                is_own = own_labels[span, :] == place.arange(self.n_clusters)
                other[span] = xp.min(fill_where(distances, is_own, np.inf), axis=1)
            return fetch(own, other)

        parts = measuring.transformed_rows(scores, self.distance).map(of_block)
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def _partial_distances(self, rows: Projected) -> PartialDistances | None:
        if self.typical is None or not rows.gaps.counts.any():
            return None
        centers = Place.of(rows.matrix).put(self.centers.astype(np.float64))
        return PartialDistances(self.distance, centers, self.typical, rows.projection)

    def _complete(self, rows: Projected) -> None:
        """Fills each row's gaps from the centre that is nearest in its other columns."""
        if (partial := self._partial_distances(rows)) is None:
            return
        for positions, is_missing in rows.gaps.blocks(self.n_clusters):
            completed = partial.completed(as_float64(take_rows(rows.matrix, positions)), is_missing)
            rows.overwrite(positions, completed)

    def _measures(self, rows: Projected, labels: HostArray, own: HostArray, other: HostArray) -> Measures:
        """`own` and `other` are from `_distances`. Those of incomplete rows are replaced."""
        margin, reported = other - own, own
        if (partial := self._partial_distances(rows)) is not None:
            reported = own.copy()
            for positions, is_missing in rows.gaps.blocks(self.n_clusters):
                values = as_float64(take_rows(rows.matrix, positions))
                own[positions], reported[positions], margin[positions] = partial.measures(
                    values, is_missing, np.maximum(labels[positions], 0)
                )
        return Measures({"distance": reported, "margin": np.where(np.isfinite(margin), margin, np.nan)}, own)


def _centers(estimator: Any, scores: Rows, classes: HostArray, labels: HostArray) -> HostArray:
    """xpcluster's clusterers may know better centres than the means, such as medians for the Manhattan distance."""
    if isinstance(estimator, Estimator) and hasattr(estimator, "cluster_centers_"):
        return to_host(estimator.cluster_centers_)[classes]
    k = len(classes)
    # Noise is gathered in one more cluster, which is then dropped.
    return to_host(Partition.of(scores, np.where(labels < 0, k, labels).astype(np.int32), k + 1).means)[:k]


def _positions_in(classes: HostArray, own_labels: HostArray) -> HostArray:
    """The position of each label among the classes, or −1 if it is none of them."""
    if classes[-1] == len(classes) - 1 and own_labels.min() >= -1 and own_labels.max() <= classes[-1]:
        return own_labels.astype(np.int32)
    positions = np.minimum(np.searchsorted(classes, own_labels), len(classes) - 1)
    return np.where(classes[positions] == own_labels, positions, -1).astype(np.int32)
