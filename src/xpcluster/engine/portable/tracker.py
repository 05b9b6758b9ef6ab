"""The tracker that keeps nothing but labels, and measures everything each time."""

from xpcluster.backend.arrays import (
    Array,
    HostArray,
    Place,
    as_float64,
    block_rows,
    copy_of,
    count_true,
    namespace,
    spans,
)
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine.portable.distances import nearest_labels, own_distances, squared_lengths
from xpcluster.engine.protocol import Clusters


def group_sums(
    X: Array, weights: Array | None, centers: Array, labels: Array, distance: Distance | None = None
) -> Array:
    """`Clusters.sums` for any labels, or the gradient sums of a distance.

    With no scatter-add in the array API, a 0/1 matrix picks the rows.
    """
    xp, place, centers = namespace(X), Place.of(X), as_float64(centers)
    sums = place.zeros((centers.shape[0], X.shape[1] + 2), xp.float64)
    numbers = place.arange(centers.shape[0])[:, None]
    for rows in spans(X.shape[0], block_rows(X, max(centers.shape) * (1 if distance is None else 4))):
        x, own = as_float64(X[rows, :]), xp.take(centers, labels[rows], axis=0)
        costs = squared_lengths(x - own) if distance is None else distance.measure(x, own)
        vectors = x - own if distance is None else distance.slopes(x, own, costs)
        members = xp.astype(labels[rows] == numbers, xp.float64)
        if weights is not None:
            members *= weights[rows]
        sums += members @ xp.concat([vectors, costs[:, None], xp.ones_like(costs)[:, None]], axis=1)
    return sums


def checked_labels(labels: Array, distances: Array) -> Array:
    require_finite(float(namespace(distances).max(distances)))
    return labels


def renumbered(labels: Array, centers: Array, order: HostArray) -> tuple[Array, Array]:
    """Cluster `order[i]` becomes number i."""
    xp, old_numbers = namespace(labels), Place.of(labels).put(order)
    return xp.take(xp.astype(xp.argsort(old_numbers), xp.int32), labels), xp.take(centers, old_numbers, axis=0)


class PortableTracker:
    def __init__(self, X: Array, weights: Array | None) -> None:
        self._X, self._weights = X, weights
        self._labels: Array = None

    def assign(self, centers: Array) -> Clusters:
        labels = self._search(centers)
        n_moved = labels.shape[0] if self._labels is None else count_true(labels != self._labels)
        self._labels, self._centers = labels, centers
        return Clusters.from_sums(centers, self._sums(centers), n_moved)

    def labels(self) -> Array:
        return copy_of(self._labels)

    def distances(self, centers: Array) -> Array:
        return own_distances(self._X, centers, self._labels)

    def renumber(self, order: HostArray) -> Clusters:
        self._labels, centers = renumbered(self._labels, self._centers, order)
        return self.assign(centers)

    def nearest(self, centers: Array) -> tuple[Array, Array]:
        self.forget()
        labels = self._search(centers)
        return labels, own_distances(self._X, centers, labels)

    def nearest_labels(self, centers: Array) -> Array:
        return checked_labels(*self.nearest(centers))

    def forget(self) -> None:
        self._labels = None

    def hold(self, X: Array | None) -> None:
        self._X = X

    def _search(self, centers: Array) -> Array:
        return nearest_labels(self._X, centers)

    def _sums(self, centers: Array) -> Array:
        return group_sums(self._X, self._weights, centers, self._labels)
