"""What the cluster step asks of a fitted model, whatever its kind."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.estimator import Saveable
from xpcluster.rows import as_rows, measuring, open_rows
from xpcluster.workflows.auto.projection import Projected


class Measures(NamedTuple):
    """How well each row fits its cluster, as host vectors. The entries of rows labelled −1 mean nothing."""

    columns: dict[str, HostArray]  # For `rows_`: "distance", "margin", and whatever else the model can say.
    monitored: HostArray  # The distance that `DistanceLimits` judges. It does not grow with doubt about the cluster.


class Model(Saveable, ABC):
    """Labels are host vectors that count from 0 in the model's own order, with −1 for noise."""

    estimator: Any  # What `AutoCluster.model_` shows.
    distance: Distance  # What silhouettes are measured by, in the projection's space.

    @property
    def metric_name(self) -> str:
        """What `distance` and `margin` are measured by."""
        return self.distance.name

    def explanation(self) -> list[str]:
        """Sentences for the summary, on what the method's name does not say."""
        return []

    def optimism(self, n_rows: int) -> float:
        """By what factor new rows are expected to lie farther out than the rows that the model was fitted on."""
        return 1.0

    def no_measures(self) -> Measures:
        """What `measure` would give for no rows."""
        return Measures({"distance": np.empty(0), "margin": np.empty(0)}, np.empty(0))

    @property
    @abstractmethod
    def n_clusters(self) -> int: ...

    @abstractmethod
    def takes(self, n_columns: int, n_scores: int) -> bool:
        """Whether it was fitted on rows of these widths, before and after the projection."""

    @abstractmethod
    def predict(self, rows: Projected, backend: str = "auto") -> HostArray:
        """Each row's label. An incomplete row is judged on the columns that it has, which `rows.gaps` tells.

        The model may overwrite the missing entries of `rows.matrix`, and their scores, with its own estimates.
        """

    @abstractmethod
    def measure(self, rows: Projected, labels: HostArray, backend: str = "auto") -> Measures:
        """For rows that `predict` has seen."""

    @abstractmethod
    def to_clusters(self, rows: Projected, backend: str = "auto") -> HostArray:
        """The distance from each row that `predict` has seen to each cluster, in the model's own metric."""

    def to_centers(self, rows: Projected, backend: str = "auto") -> HostArray:
        """The same to each cluster's centre, by `distance`. Unlike a learned metric, that is the same for every K."""
        return self.to_clusters(rows, backend)


def center_distances(X: Array, centers: HostArray, distance: Distance, backend: str) -> HostArray:
    """The matrix of distances from the rows of X to the centres."""
    with open_rows(as_rows(X), None, backend) as rows:
        targets = distance.transformed_means(rows.place.put(centers, rows.place.xp.float64))
        transformed = measuring.transformed_rows(rows, distance)
        parts = transformed.map(lambda block: to_host(block.engine.distances(distance, block.values, targets)))
        return np.concatenate(list(parts), dtype=np.float64)
