"""Merging a mixture's components, two clusters at a time, until one cluster is left."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from xpcluster.backend.arrays import HostArray
from xpcluster.mixture.parameters import Mixture
from xpcluster.workflows.automatic.valleys import DISTANCE_EDGES, boundary_valleys, distance_bins

# A weaker valley than this may be chance. Such pairs are merged first, in the order of how much they touch.
_CLEAR_VALLEY = 4.5
# How much a row in each bin of distance from a boundary counts toward the contact between two clusters.
_CONTACT = np.exp(-(DISTANCE_EDGES[1:] + DISTANCE_EDGES[:-1]))
_CONTACT_EXPONENT = 1.5  # Contact is measured against this power of the clusters' size, so that small ones go first.
_BINS = len(DISTANCE_EDGES)


class Level(NamedTuple):
    """A partition, and the significance of the valley between the two of its clusters that are merged next."""

    labels: HostArray  # For each point, from 0 to K − 1.
    valley: float  # On all points.
    held_out_valley: float  # On those that the mixture was not fitted to.


def merge_components(mixture: Mixture, scores: HostArray, is_held_out: HostArray) -> dict[int, Level]:
    """The level for each K above 1. `scores` are the points' log-densities, of shape (M, n)."""
    clusters, levels = _Clusters(mixture, scores, is_held_out), {}
    while len(clusters.components) > 1:
        first, second = clusters.next_pair()
        levels[len(clusters.components)] = clusters.level(first, second)
        clusters.merge(first, second)
    return levels


class _Clusters:
    """Groups of components. Each has the number of its first component."""

    def __init__(self, mixture: Mixture, scores: HostArray, is_held_out: HostArray) -> None:
        m, centers = len(scores), mixture.means @ mixture.factors
        self._scores = (scores - scores.max(axis=0)).astype(np.float32)
        self._is_held_out = is_held_out
        self._spacings = np.maximum(cdist(centers, centers), 1e-9).astype(np.float32)
        self._labels = scores.argmax(axis=0)
        self.components = {int(number): [int(number)] for number in np.unique(self._labels)}
        # For the fitted points and the held-out ones: how many of one cluster are within each distance of another.
        self._counts = np.zeros((2, m, m, _BINS))
        self._distances = np.zeros(scores.shape, np.float32)  # From each cluster to each point of another.
        # For each pair, with the lower number first. Other entries are never chosen.
        self._valleys, self._closeness = np.full((m, m), np.inf), np.full((m, m), -np.inf)
        for cluster in self.components:
            self._count(cluster, self._others(cluster))
        for cluster in self.components:
            self._judge(cluster, [other for other in self.components if other > cluster])

    def next_pair(self) -> tuple[int, int]:
        is_unclear = self._valleys < _CLEAR_VALLEY
        best = np.where(is_unclear, self._closeness, -np.inf).argmax() if is_unclear.any() else self._valleys.argmin()
        return divmod(int(best), len(self._valleys))

    def level(self, first: int, second: int) -> Level:
        held_out = boundary_valleys(self._counts[1, first, [second]], self._counts[1, second, [first]])
        labels = np.searchsorted(list(self.components), self._labels)
        return Level(labels, float(self._valleys[first, second]), float(held_out[0]))

    def merge(self, first: int, second: int) -> None:
        self.components[first] += self.components.pop(second)
        self._labels[self._labels == second] = first
        self._valleys[second] = self._valleys[:, second] = np.inf
        if others := self._others(first):
            self._count(first, others)
            self._count_from_merged(others, first, second)
            self._judge(first, others)

    def _others(self, cluster: int) -> list[int]:
        return [other for other in self.components if other != cluster]

    def _count(self, cluster: int, others: list[int]) -> None:
        """Counts the cluster's points by their distance from each of the other clusters.

        The difference of two log-densities over the components' spacing is the distance to the plane between them.
        One of the cluster's components must beat all of the other's, and the one that does so by most gives the
        distance. The boundary may therefore be curved.
        """
        if not others:
            return
        points = np.flatnonzero(self._labels == cluster)
        rivals = np.concatenate([self.components[other] for other in others])
        ends = np.cumsum([len(self.components[other]) for other in others])
        scores = self._scores.take(points, axis=1)
        rival_scores = scores[rivals]
        distances = np.zeros((len(others), len(points)), np.float32)
        for own in self.components[cluster]:
            to_planes = (scores[own] - rival_scores) / self._spacings[own, rivals, None]
            if len(others) == 1:
                to_planes = to_planes.min(axis=0)
            elif len(rivals) > len(others):
                to_planes = np.stack([part.min(axis=0) for part in np.split(to_planes, ends[:-1])])
            np.maximum(distances, to_planes, out=distances)
        self._distances[np.array(others)[:, None], points] = distances
        histograms = self._is_held_out[points] * len(others) + np.arange(len(others))[:, None]
        cells = histograms * _BINS + distance_bins(distances)
        counts = np.bincount(cells.ravel(), minlength=2 * len(others) * _BINS).reshape(2, len(others), _BINS)
        self._counts[:, cluster, others] = counts.cumsum(axis=2) - counts

    def _count_from_merged(self, clusters: list[int], first: int, second: int) -> None:
        """As `_count` for each of the clusters, from the two that have just become `first`."""
        singles = [cluster for cluster in clusters if len(self.components[cluster]) == 1]
        # A single component's points are as far from the merged cluster as from the nearer of its parts.
        distances = np.minimum(self._distances[first], self._distances[second], out=self._distances[first])
        m = len(self._distances)
        cells = (self._is_held_out * m + self._labels) * _BINS + distance_bins(distances)
        counts = np.bincount(cells, minlength=2 * m * _BINS).reshape(2, m, _BINS)[:, singles]
        self._counts[:, singles, first] = counts.cumsum(axis=2) - counts
        for cluster in clusters:
            if len(self.components[cluster]) > 1:
                self._count(cluster, [first])

    def _judge(self, cluster: int, others: list[int]) -> None:
        if not others:
            return
        own, theirs = self._counts[:, cluster, others].sum(axis=0), self._counts[:, others, cluster].sum(axis=0)
        sizes = np.bincount(self._labels)
        pair_sizes = 1 / (1 / sizes[cluster] + 1 / sizes[others])
        contact = (np.diff(own + theirs, axis=1) * _CONTACT).sum(axis=1)
        pairs = np.minimum(cluster, others), np.maximum(cluster, others)
        self._valleys[pairs] = boundary_valleys(own, theirs)
        self._closeness[pairs] = contact / pair_sizes**_CONTACT_EXPONENT
