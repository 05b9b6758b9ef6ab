"""What the estimators on a neighbour index share: their cost, their numbering, and labelling new rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, like_input
from xpcluster.distances import Distance
from xpcluster.distances.precomputed import is_precomputed
from xpcluster.engine.protocols.neighbors import NeighborQueries
from xpcluster.estimator import FLOATS, Clusterer, Fields, StateCheck, check_distance
from xpcluster.hierarchy.linkage import tree_workload
from xpcluster.hierarchy.methods import METHODS, as_distance
from xpcluster.numbering import falling_weight_numbers
from xpcluster.rows import Block, Rows, measuring
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.workload import Workload

NOISE = -1
_INDEX_BYTES_PER_VALUE = 28  # An index holds a few copies of the points.

# The labels of some new rows, given the index of the known points.
Labelling = Callable[[NeighborQueries, Array], HostArray]


class NeighborClusterer(Clusterer):
    """A fit keeps some training rows, the known points, by which `predict` labels new rows."""

    metric: str | Distance
    _way_round = "Fit a sample of the rows, and label the others with predict."

    saved_fields = Fields("n_clusters_", fitted_distance="_distance", points="_points", point_labels="_point_labels")

    def predict(self, X: Any) -> Array:
        """Label new rows by the fitted rows near them.

        The class describes the rule. A row that was fitted gets its own label again. A model that was fitted on
        precomputed distances cannot predict.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the fitted columns. The columns of a data frame are matched by name.

        Returns
        -------
        labels : int32 array of shape (N,)
            The cluster of each row, or −1 for noise.
        """
        if self._distance is None:
            raise ValueError("A model fitted on precomputed distances has no rows to compare new ones with.")
        distance, points, labelling = self._distance, self._points, self._labelling()
        n_known = len(self._point_labels)
        workload = measuring.workload(distance, n_known).with_extra(lambda n, d: _INDEX_BYTES_PER_VALUE * n_known * d)

        def label(block: Block) -> Array:
            queries = measuring.checked_transform(block, distance)
            if points is None:
                return block.place.put(np.full(block.n_rows, NOISE, np.int32))
            known = block.engine.transformed(distance, block.place.put(points))
            index = block.engine.neighbor_index(distance.without_transform(), known)
            return block.place.put(labelling(index, queries).astype(np.int32))

        with self._predicting(X, workload) as rows:
            return like_input(rows.output(label, None), X)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        k = check.of_type("n_clusters_", int)
        check.of_type("metric", str, Distance)
        if self._distance is not None:
            check_distance(check, "_distance", self.n_features_in_)
        check.of_type("_point_labels", np.ndarray)
        if self._points is not None:
            points = check.array("_points", FLOATS, None, self.n_features_in_)
            labels = check.array("_point_labels", ("int32",), len(points))
            check.require("_point_labels", labels.min() >= NOISE and labels.max() < k)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.metric)
        return tags

    def _labelling(self) -> Labelling:
        raise NotImplementedError

    @contextmanager
    def _measuring(
        self, X: Any, metric: Any, bytes_per_row: Callable[[int], int], sample_weight: Any = None
    ) -> Iterator[tuple[Rows, Distance]]:
        """The rows of X and their fitted distance. A job too large for memory is refused before it reads them.

        `bytes_per_row` gives the method's need beside the index, for a table of so many rows.
        """

        def require(place: Place, n_rows: int, index_bytes_per_row: int) -> None:
            n_bytes = n_rows * (bytes_per_row(n_rows) + index_bytes_per_row)
            require_memory(place, n_bytes, f"{type(self).__name__} on {n_rows:,} rows", self._way_round)

        def workload(matrix: Array) -> Workload:
            require(HOST, matrix.shape[0], 0)  # The tree or the graph is built on the host, wherever the rows go.
            return tree_workload(matrix, METHODS["single"], metric).with_extra(lambda n, d: n * bytes_per_row(n))

        with self._fitting(X, workload, sample_weight, in_memory=True) as rows:
            n_values = 1 if is_precomputed(metric) else rows.n_columns
            require(rows.place, rows.n_rows, _INDEX_BYTES_PER_VALUE * n_values)
            yield rows, measuring.fitted_distance(rows, as_distance(metric, rows.whole()))

    def _keep(self, rows: Rows, distance: Distance, known: HostArray, labels: HostArray, X: Any) -> None:
        """Store the labels of all rows, and a copy of the `known` rows."""
        self.labels_ = like_input(labels, X)
        self.n_clusters_ = int(labels.max()) + 1
        self._distance = None if is_precomputed(self.metric) else distance
        self._points = like_input(rows.take(known), X) if self._distance is not None and len(known) else None
        self._point_labels = labels[known]


def numbered(clusters: HostArray, weights: HostArray | None = None) -> HostArray:
    """Labels from 0 by falling weight, then by first row, for any numbers of clusters. Noise stays −1."""
    is_member = clusters >= 0
    labels = np.full(len(clusters), NOISE, np.int32)
    if is_member.any():
        ranks = np.cumsum(np.bincount(clusters[is_member]) > 0) - 1
        compact = ranks[clusters[is_member]]
        numbers = falling_weight_numbers(compact, int(ranks[-1]) + 1, None if weights is None else weights[is_member])
        labels[is_member] = numbers[compact]
    return labels


def with_parameters(metric: Any, metric_params: Any, p: Any = None) -> Any:
    """Our form of a metric that is given in scikit-learn's way, with its power apart from its name."""
    if not isinstance(metric_params, dict | None) or set(metric_params or ()) - {"p"}:
        raise ValueError(
            f"metric_params may hold only 'p'; got {metric_params!r}. Other parameters go with the metric, as in "
            "metric='huber:0.5' or metric=xpcluster.distances.mahalanobis(covariance)."
        )
    p = (metric_params or {}).get("p", p)
    return f"minkowski:{p}" if metric == "minkowski" and p is not None else metric
