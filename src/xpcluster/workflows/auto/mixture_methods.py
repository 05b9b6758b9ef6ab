"""The methods "auto" and "mixture", whose model is a `MixtureModel`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.workflows.auto.method import Fitted, Method, Search, fitted_labels
from xpcluster.workflows.auto.mixture_model import MixtureModel
from xpcluster.workflows.auto.model import Measures, Model
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.automatic import MergedMixture, StructurePCA
from xpcluster.workflows.automatic.model import GroupedGaussians
from xpcluster.workflows.automatic.space import MOST_PRINCIPAL_AXES
from xpcluster.workflows.selection.verdict import Selection

_MOST_RUNNERS_UP = 3


class TiedMixture(Method):
    """One Gaussian for each cluster. `select_k` chooses their number."""

    def project(self, matrix: Array, pca: Any, backend: str, progress: Any) -> tuple[Projection, Array]:
        """Few columns need no default projection. It would only mix those that show clusters with those that do not."""
        is_needless = isinstance(pca, StructurePCA) and matrix.shape[1] <= MOST_PRINCIPAL_AXES
        return super().project(matrix, None if is_needless else pca, backend, progress)

    def model(self, fitted: Fitted, rows: Projected, backend: str) -> tuple[Model, HostArray, Measures]:
        mixture = fitted.estimator
        weights, means, factor = (
            to_host(array).astype(np.float64)
            for array in (mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
        )
        origin, (k, width) = weights @ means, means.shape
        gaussians = GroupedGaussians(
            origin,
            np.ones(width),
            np.eye(width),
            0.0,
            np.maximum(weights, 1e-300),
            means - origin,
            factor,
            np.arange(k),
        )
        return MixtureModel.fit(mixture, _in_columns(gaussians, rows.projection), rows, backend)


@dataclass
class Automatic(Method):
    """`MergedMixture`, which finds the shapes and K."""

    has_own_axes: bool = True  # Unless the user has asked for a projection, it chooses axes from the scaled columns.

    def default_pca(self) -> StructurePCA:
        """About the axes that the search uses, so that the silhouettes and the report's map show what it saw."""
        return StructurePCA(MOST_PRINCIPAL_AXES)

    def takes_scores(self) -> bool:
        return not self.has_own_axes

    def needs_resolution(self, ks: Any, is_scaled_in_groups: bool) -> bool:
        """It finds the steps of plainly scaled columns best by itself."""
        return is_scaled_in_groups or not self.has_own_axes

    def cluster(self, scores: Array, search: Search, backend: str, progress: Any) -> Fitted:
        ks = search.ks if isinstance(search.ks, int | range) else list(search.ks or ())
        estimator = MergedMixture(ks, random_state=search.random_state, backend=backend, progress=progress)
        if self.needs_resolution(ks, search.is_scaled_in_groups):
            estimator.fit(scores, groups=search.groups, resolution=search.resolution)
        else:
            estimator.fit(scores, groups=search.groups, coarsest_steps=search.coarsest_steps)
        selection = None if isinstance(ks, int) else _selection(estimator, min(ks), max(ks))
        return Fitted(estimator, fitted_labels(estimator, scores), selection)

    def model(self, fitted: Fitted, rows: Projected, backend: str) -> tuple[Model, HostArray, Measures]:
        gaussians = fitted.estimator.gaussians_
        if not self.has_own_axes:
            gaussians = _in_columns(gaussians, rows.projection)
        return MixtureModel.fit(fitted.estimator, gaussians, rows, backend)


def _in_columns(gaussians: GroupedGaussians, projection: Projection) -> GroupedGaussians:
    """The model of some scores, as a model of the scaled columns that they came from."""
    if (pca := projection.pca) is None:
        return gaussians
    components = to_host(pca.components_).astype(np.float64)
    return gaussians.before_projection(to_host(pca.mean_), components, pca.noise_variance_)


def _selection(estimator: MergedMixture, least_k: int, greatest_k: int) -> Selection:
    """The mixture's evidence, in the form that `select_k` gives."""
    k, evidence = estimator.n_clusters_, estimator.evidence_
    scores = evidence.assign(score_spread=0.0, persistence_spread=0.0)
    scores = scores[
        [name + suffix for name in ("score", "valley", "persistence", "stability") for suffix in ("", "_spread")]
    ]
    others = evidence["score"].drop(k, errors="ignore")
    levels = sorted({k, estimator.other_level_ or k} - {1}) if estimator.has_structure_ else []
    runners_up = others[others > 0].loc[least_k:greatest_k].nlargest(_MOST_RUNNERS_UP).index.tolist()
    return Selection(
        best_k=k,
        runners_up=runners_up if estimator.has_structure_ else [],
        levels=levels,
        scores=scores,
        model=estimator,
        criterion="score",
        has_structure=estimator.has_structure_,
        at_end_of_range=k == greatest_k,
        n_rows_used=estimator.n_rows_used_,
        notes=estimator.notes_,
    )
