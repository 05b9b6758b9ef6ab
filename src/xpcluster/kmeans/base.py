"""What the estimators with centres share."""

from collections.abc import Iterator
from functools import partial
from operator import add
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from xpcluster.backend.arrays import Array, like_input
from xpcluster.backend.checks import positive_count, real_number
from xpcluster.distances import Distance
from xpcluster.distances.built_in import EUCLIDEAN, SQUARED
from xpcluster.estimator import (
    FLOATS,
    Clusterer,
    Fields,
    PathOverK,
    PathStep,
    StateCheck,
    Transformer,
    steps_of_centers,
)
from xpcluster.kmeans.applying import center_distances, inertia, nearest_centers
from xpcluster.kmeans.breathing import Breathing
from xpcluster.kmeans.lloyd import Stopping
from xpcluster.kmeans.starts import RANDOM_STARTS
from xpcluster.rows import Rows, measuring
from xpcluster.runtime.workload import Workload


class CenterEstimator(ClassNamePrefixFeaturesOutMixin, PathOverK, Clusterer, Transformer):
    init: Any
    n_init: int | str
    max_iter: int
    tol: float

    saved_fields = Fields("cluster_centers_", "n_iter_")

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Cluster X, and return the distance from each row to each centre.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        distances : array of shape (N, K)
            What `transform` gives for X.
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]  # ClusterMixin clears this tag.
        return tags

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        check.array("cluster_centers_", FLOATS, None, self.n_features_in_)

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[0]

    def _workload(self, to_all: bool = False) -> Workload:
        """Measuring takes a multiply-add for each value and centre. With `to_all`, all those distances are kept."""
        k = self.cluster_centers_.shape[0]
        return measuring.workload(self._fitted_distance(), operations=k, bytes_per_row=8 * k * to_all)

    def _fitted_distance(self) -> Distance:
        return EUCLIDEAN

    def _n_runs(self, usual: int) -> int:
        is_named = isinstance(self.init, str)
        if (is_named and self.init not in RANDOM_STARTS) or self.init is None or callable(self.init):
            names = ", ".join(map(repr, RANDOM_STARTS))
            raise ValueError(f"init must be {names}, centres or a partition; got {self.init!r}.")
        if self.n_init == "auto":
            return 1 if not is_named else 10 if self.init in ("random", "gaussian") else usual
        n_runs = positive_count(self.n_init, "n_init", "'auto' or ", most=10_000)
        return n_runs if is_named else 1

    def _stopping(self) -> Stopping:
        return Stopping(positive_count(self.max_iter, "max_iter"), real_number(self.tol, "tol"))


class EuclideanCenters(CenterEstimator):
    def predict(self, X: Any) -> Array:
        """Assign each row to its nearest centre.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row. A tie goes to the cluster with the lowest number.
        """
        with self._predicting(X, self._workload()) as rows:
            return like_input(rows.output(partial(nearest_centers, rows.place.put(self.cluster_centers_)), None), X)

    def transform(self, X: Any) -> Array:
        """Measure the distance from each row to each centre.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        distances : array of shape (N, K)
            The Euclidean distances, which are not squared.
        """
        with self._predicting(X, self._workload(to_all=True)) as rows:
            centers = rows.place.put(self.cluster_centers_)
            result = rows.output(
                lambda block: center_distances(block, block.values, centers, EUCLIDEAN), centers.shape[0]
            )
            return like_input(result, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score how well the centres fit X. Higher is better.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.
        sample_weight : array of shape (N,), optional
            The weight of each row. A row of weight w counts as w copies of it.

        Returns
        -------
        float
            The negative inertia: minus the weighted sum of squared distances from the rows to their nearest centres.
        """
        with self._predicting(X, self._workload(), sample_weight) as rows:
            return -rows.reduce(partial(inertia, rows.place.put(self.cluster_centers_)), add)

    def held_out_distance(self) -> Distance:
        return SQUARED

    def path_over_k(
        self, train: Rows, held_out: Rows, ks: list[int], distance: Distance, rng: np.random.Generator
    ) -> Iterator[PathStep]:
        """The centres for each K grow from those for the K before."""
        all_centers = Breathing(train, ks[-1], rng).path(ks)
        return steps_of_centers((train.place.put(centers, train.dtype) for centers in all_centers), held_out, distance)
