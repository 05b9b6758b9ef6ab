"""One block's tracker for any distance, built from the operations of any engine."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, copy_of
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.maths import maximum
from xpcluster.engine.portable.tracker import renumbered
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.assignment import Clusters, Sums


class GradientTracker:
    """Like a `Tracker`, but `Sums.vectors` are the gradients of the clusters' costs, and the means are the centres."""

    def __init__(self, engine: Engine, distance: Distance, X: Array, weights: Array | None) -> None:
        self._engine, self._distance, self._X, self._weights, self._place = engine, distance, X, weights, Place.of(X)
        self._bounded = engine.bounded_tracker(distance, X, weights)
        # Where the mean is the best centre, the gradient is a multiple of the sums that the bounded tracker keeps.
        self._summing = self._bounded if distance.mean_is_best else None
        self._factors: Array = None
        self.forget()

    def forget(self) -> None:
        self._labels: Array = None
        self._probed: tuple[Array, Sums] | None = None
        if self._bounded is not None:
            self._bounded.forget()

    def assign(self, centers: Array) -> Clusters:
        if self._summing is not None:
            return self._as_gradients(self._summing.assign(centers))
        xp, before, self._centers = self._place.xp, self._labels, copy_of(centers)
        if self._bounded is None:
            self._labels = self._engine.closest(self._distance, self._X, centers)[0]
        else:
            self._labels = self._bounded.reassign(centers)
        moved = xp.count_nonzero(self._labels != (-1 if before is None else before))
        sums = self._sums_at(centers, moved)
        totals, n_moved = fetch(sums.costs_and_weights, moved)
        return Clusters.from_totals(self._centers, sums, self._centers, totals, 0.0, int(n_moved))

    def probe(self, centers: Array) -> Sums:
        """The sums that these centres would have if no row moved."""
        sums = self._engine.gradient_sums(self._distance, self._X, self._weights, as_float64(centers), self.labels())
        self._probed = copy_of(centers), sums
        return sums

    def labels(self) -> Array:
        return copy_of(self._labels) if self._summing is None else self._summing.labels()

    def distances(self, centers: Array) -> Array:
        return _not_negative(self._engine.own_distances(self._distance, self._X, centers, self.labels()))

    def renumber(self, order: HostArray) -> Clusters:
        self._probed = None
        if self._summing is not None:
            return self._as_gradients(self._summing.renumber(order))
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

    def _as_gradients(self, clusters: Clusters) -> Clusters:
        formula = self._distance.formula
        assert formula is not None
        factor, centers = formula.finish(1.0, formula.p), copy_of(clusters.centers)
        if self._factors is None:
            self._factors = self._place.put(np.array([-2 * factor] * centers.shape[1] + [factor, 1]))
        sums = Sums(clusters.sums.packed * self._factors)
        return Clusters(centers, sums, centers, clusters.cost * factor, *clusters[4:])

    def _sums_at(self, centers: Array, n_moved: Array) -> Sums:
        """Reuses the last probe's sums if nothing has changed. A GPU always sums again, because asking would wait."""
        probed = self._probed
        if probed is None or self._place.gpu_index is not None or int(n_moved):
            return self.probe(centers)
        return probed[1] if self._place.xp.all(probed[0] == centers) else self.probe(centers)


def _not_negative(distances: Array) -> Array:
    """k-means++ uses these distances as sampling probabilities, and rounding can take one below zero."""
    return maximum(distances, 0.0)
