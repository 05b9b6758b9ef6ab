"""A tracker for any distance, on any engine."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, copy_of, count_true, namespace
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine.portable.tracker import renumbered
from xpcluster.engine.protocol import COST, WEIGHT, Clusters, Engine


class GradientTracker:
    """As `Tracker`, but the first d of a cluster's sums are its cost's gradient, and its centre is not moved."""

    def __init__(self, engine: Engine, distance: Distance, X: Array, weights: Array | None) -> None:
        self._engine, self._distance, self._X, self._weights = engine, distance, X, weights
        self._bounded = engine.bounded_tracker(distance, X, weights)
        self._factors: Array = None  # from the bounded tracker's sums to these
        self.forget()

    def forget(self) -> None:
        self._labels: Array = None
        self._probed: tuple[Array, Array] | None = None
        if self._bounded is not None:
            self._bounded.forget()

    def assign(self, centers: Array) -> Clusters:
        if self._bounded is not None:
            return self._from_bounded(self._bounded.assign(centers))
        labels, before = self._engine.closest(self._distance, self._X, centers)[0], self._labels
        self._labels = labels
        return self._clusters(centers, labels.shape[0] if before is None else count_true(labels != before))

    def probe(self, centers: Array) -> Array:
        """The sums that these centres would have if no row moved."""
        sums = self._engine.gradient_sums(self._distance, self._X, self._weights, as_float64(centers), self.labels())
        self._probed = copy_of(centers), sums
        return sums

    def labels(self) -> Array:
        return copy_of(self._labels) if self._bounded is None else self._bounded.labels()

    def distances(self, centers: Array) -> Array:
        return _not_negative(self._engine.own_distances(self._distance, self._X, centers, self.labels()))

    def renumber(self, order: HostArray) -> Clusters:
        self._probed = None
        if self._bounded is not None:
            return self._from_bounded(self._bounded.renumber(order))
        self._labels, centers = renumbered(self._labels, self._centers, order)
        return self.assign(centers)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        if self._bounded is None or (formula := self._distance.formula) is None:
            labels, distances = self._engine.closest(self._distance, self._X, centers)
            return labels, _not_negative(distances)
        labels, totals = self._bounded.nearest(centers)
        return labels, formula.finish(totals, formula.p)

    def hold(self, X: Array | None) -> None:
        self._X = X
        if self._bounded is not None:
            self._bounded.hold(X)

    def _from_bounded(self, clusters: Clusters) -> Clusters:
        if not self._distance.mean_is_best or (formula := self._distance.formula) is None:
            return self._clusters(copy_of(clusters.centers), clusters.n_moved)
        factor, centers = formula.finish(1.0, formula.p), copy_of(clusters.centers)
        if self._factors is None:
            self._factors = Place.of(centers).put(np.array([-2 * factor] * centers.shape[1] + [factor, 1]))
        return Clusters(centers, clusters.sums * self._factors, centers, clusters.cost * factor, *clusters[4:])

    def _clusters(self, centers: Array, n_moved: int) -> Clusters:
        xp, self._centers = namespace(centers), centers
        probed = None if n_moved else self._probed
        sums = probed[1] if probed is not None and xp.all(probed[0] == centers) else self.probe(centers)
        cost, weights = require_finite(float(xp.sum(sums[:, COST]))), sums[:, WEIGHT]
        return Clusters(centers, sums, centers, cost, float(xp.sum(weights)), 0.0, n_moved, count_true(weights == 0))


def _not_negative(distances: Array) -> Array:
    """They serve as chances."""
    return namespace(distances).clip(distances, min=0.0)
