"""How a clusterer is fitted, and what model it gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.distances import Distance
from xpcluster.estimator import Estimator, set_existing_params
from xpcluster.rows import measuring
from xpcluster.rows.sources import is_dask
from xpcluster.runtime.workload import Workload
from xpcluster.workflows.auto.center_model import CenterModel
from xpcluster.workflows.auto.model import Measures, Model
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.automatic import StructurePCA
from xpcluster.workflows.selection.paths import with_clusters
from xpcluster.workflows.selection.select import select_k
from xpcluster.workflows.selection.verdict import Selection

_KEPT_VARIANCE = 0.95


class Search(NamedTuple):
    """How the number of clusters is found."""

    ks: int | Iterable[int] | None  # None if the clusterer finds it by itself.
    criterion: str = "auto"
    random_state: Any = 0
    groups: HostArray | None = None  # Rows of one group are held out together.
    resolution: HostArray | None = None  # For each coarse column, how far one of its steps moves a clustered row.
    is_scaled_in_groups: bool = False
    coarsest_steps: HostArray | None = None  # For each scaled column. A larger step is no sensor's resolution.


class Fitted(NamedTuple):
    estimator: Any
    labels: HostArray  # The estimator's own.
    selection: Selection | None


@dataclass
class Method:
    """Any clusterer, after PCA and described by centres. A subclass may bring its own projection or model."""

    name: str
    clusterer: Any  # Unfitted.
    distance: Distance  # What the rows are measured by afterwards.

    @property
    def takes_k(self) -> bool:
        last = self.clusterer.steps[-1][1] if isinstance(self.clusterer, Pipeline) else self.clusterer
        return not {"n_clusters", "n_components"}.isdisjoint(last.get_params(deep=False))

    def takes_scores(self) -> bool:
        """Whether `cluster` gets the projected rows. Otherwise it gets the scaled columns."""
        return True

    def needs_resolution(self, ks: Any, is_scaled_in_groups: bool) -> bool:
        """Whether `cluster` uses `Search.resolution`, which takes time to find."""
        return not isinstance(ks, int | None)

    def default_pca(self) -> StructurePCA | None:
        return StructurePCA(_KEPT_VARIANCE) if self.distance.preprocessing == "scaling and PCA" else None

    def workload(self, matrix: Array, k: int) -> Workload:
        """Of the projection and the clustering together."""
        return measuring.workload(self.distance, matrix.shape[1] / 2 + 6 * k, 4)

    def require_memory(self, place: Place, n_rows: int) -> None:
        """Refuses a job that cannot fit before any time is spent on it."""

    def project(self, matrix: Array, pca: Any, backend: str, progress: Any) -> tuple[Projection, Array]:
        return Projection.fit(matrix, pca, backend, progress)

    def cluster(self, scores: Array, search: Search, backend: str, progress: Any) -> Fitted:
        """Chooses K if that is asked for, and fits the clusterer."""
        if not isinstance(self.clusterer, Estimator):
            scores = to_host(scores)  # Other libraries' clusterers take only NumPy arrays.
        ks, seed = search.ks, search.random_state
        if ks is None:
            estimator = set_existing_params(clone(self.clusterer), backend=backend, random_state=seed)
        elif isinstance(ks, int) or scores.shape[0] == 1:
            estimator = with_clusters(self.clusterer, ks if isinstance(ks, int) else 1, backend, seed)
        else:
            options = {"estimator": self.clusterer, "groups": search.groups, "backend": backend, "progress": progress}
            selection = select_k(scores, ks, search.criterion, seed, resolution=search.resolution, **options)
            return Fitted(selection.model, fitted_labels(selection.model, scores), selection)
        set_existing_params(estimator, progress=progress).fit(scores)
        return Fitted(estimator, fitted_labels(estimator, scores), None)

    def model(self, fitted: Fitted, rows: Projected, backend: str) -> tuple[Model, HostArray, Measures]:
        """The model, with the labels and measures of the fitted rows."""
        return CenterModel.fit(fitted.estimator, fitted.labels, rows, self.distance, backend)


def fitted_labels(estimator: Any, scores: Array) -> HostArray:
    last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
    if is_dask(getattr(last, "labels_", None)):
        last.labels_ = to_host(last.labels_)  # They would be lost with the cluster.
    if hasattr(last, "labels_"):
        labels = last.labels_
    else:
        labels = estimator.predict(scores) if hasattr(estimator, "predict") else estimator.fit_predict(scores)
    labels = np.asarray(labels) if Place.of(labels).is_host else to_host(labels)
    if labels.shape != (scores.shape[0],) or labels.dtype.kind not in "iu":
        raise ValueError(
            f"{type(estimator).__name__} must give a whole number as the label of each of the {scores.shape[0]} rows; "
            f"it gave {labels.dtype} labels of shape {labels.shape}."
        )
    return labels
