"""The projection step: from scaled columns to the space in which rows are clustered."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, spans, to_host
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.preprocessing.pca import PCA
from xpcluster.workflows.auto.gaps import Gaps, put_rows


@saveable
@dataclass
class Projection(Saveable):
    """Keeps the leading principal components. Without a PCA, the scores are the scaled columns themselves."""

    pca: PCA | None

    @staticmethod
    def fit(
        matrix: Array, n_components: Any, backend: str = "auto", progress: Any = False
    ) -> tuple["Projection", Array]:
        """The step, and the scores of these rows. `n_components` is as for `PCA`, or is an unfitted `PCA`."""
        if n_components is None or matrix.shape[0] == 1:
            return Projection(None), matrix
        pca = clone(n_components) if isinstance(n_components, PCA) else PCA(n_components)
        if isinstance(n_components, PCA) and isinstance(pca.n_components, int):
            pca.n_components = min(pca.n_components, *matrix.shape)
        pca.set_params(backend=backend, progress=progress).set_output(transform="default")
        return Projection(pca), pca.fit_transform(matrix)

    def apply(self, matrix: Array) -> Array:
        return matrix if self.pca is None else self.pca.transform(matrix)

    def use_backend(self, backend: str) -> None:
        if self.pca is not None:
            self.pca.set_params(backend=backend)

    def width(self, n_columns: int) -> int:
        """The number of scores for so many columns."""
        return n_columns if self.pca is None else self.pca.n_components_

    def restore(self, scores: Array) -> Array:
        """The rows, in scaled columns, that have these scores and no residual."""
        return scores if self.pca is None else self.pca.inverse_transform(scores)

    def in_scores(self, differences: HostArray) -> HostArray:
        """Differences in scaled columns, as differences between scores."""
        return differences if self.pca is None else np.einsum("ij,kj->ik", differences, to_host(self.pca.components_))

    def in_columns(self, differences: Array) -> Array:
        """Float64 differences between scores, as differences in scaled columns."""
        if self.pca is None:
            return differences
        return differences @ as_float64(Place.of(differences).put(self.pca.components_))

    def residuals(self, matrix: Array, scores: Array) -> HostArray:
        """The squared length of the part of each row that the projection discards."""
        place, (n, d) = Place.of(matrix), matrix.shape
        if self.pca is None or self.width(d) == d:
            return np.zeros(n)
        xp, mean = place.xp, place.put(self.pca.mean_)
        result = place.empty(n, xp.float64)
        for span in spans(n, block_rows(matrix, 8 * d)):
            centered, projected = matrix[span, :] - mean, as_float64(scores[span, :])
            result[span] = xp.vecdot(centered, centered) - xp.vecdot(projected, projected)
        return to_host(result)

    def takes(self, n_columns: int) -> bool:
        return self.pca is None or self.pca.n_features_in_ == n_columns

    def validate_state(self, check: StateCheck) -> None:
        if self.pca is not None:
            check.require("pca", hasattr(check.of_type("pca", PCA), "components_"))


class Projected(NamedTuple):
    """What the cluster step hands to its model: the rows in both spaces, and the mask of their missing readings."""

    matrix: Array  # In scaled columns.
    scores: Array  # On the same device. Without a PCA, this is `matrix` itself.
    gaps: Gaps
    projection: Projection

    def overwrite(self, positions: HostArray, values: Array) -> None:
        """Replaces these rows of the matrix, and their scores."""
        put_rows(self.matrix, positions, values)
        if self.scores is not self.matrix:
            put_rows(self.scores, positions, self.projection.apply(values))

    def subset(self, positions: HostArray) -> "Projected":
        matrix = take_rows(self.matrix, positions)
        scores = matrix if self.scores is self.matrix else take_rows(self.scores, positions)
        return Projected(matrix, scores, self.gaps.subset(positions), self.projection)
