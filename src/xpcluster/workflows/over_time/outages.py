"""Frames that lack some features for long, as when one channel is dead or slow while the others work.

No value can stand in for such a feature, because the state may change meanwhile. So a frame is compared with each
state on the features that it has, and a state's mean of a feature comes from the frames that have it.
"""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.rows import Rows
from xpcluster.rows.partition import Partition


@dataclass
class Outages:
    """A pattern is a set of features that some frames have. Channels fail one by one, so the patterns are few."""

    features: Array  # Centred, with 0 for a missing one.
    patterns: HostArray  # A row for each pattern, with 1 for each feature that it has and 0 for the others.
    pattern_of_frame: HostArray
    axes: HostArray  # The map from centred features to points.

    @staticmethod
    def of(features: Array, is_missing: Array, axes: HostArray) -> "Outages":
        """Only the frames at which the pattern changes go to the host."""
        xp = Place.of(features).xp
        changes = to_host(xp.any(is_missing[1:, :] != is_missing[:-1, :], axis=1))
        firsts = np.flatnonzero(np.append(True, changes))
        masks = to_host(xp.take(is_missing, Place.of(features).put(firsts), axis=0))
        patterns, numbers = np.unique(~masks, axis=0, return_inverse=True)
        pattern_of_frame = np.repeat(numbers.ravel(), np.diff(firsts, append=features.shape[0]))
        return Outages(features, patterns.astype(np.float64), pattern_of_frame, axes)

    def n_whole_frames(self) -> float:
        """How many complete frames these amount to. Each feature counts by its share in the variance of the points."""
        xp = Place.of(self.features).xp
        counts = self.counts(np.zeros_like(self.pattern_of_frame))[0]
        scatters = to_host(xp.sum(self.features * self.features, axis=0)) * np.sum(self.axes**2, axis=1)
        variance = np.sum(scatters / np.maximum(counts, 1))
        return float(scatters.sum() / variance) if variance else float(counts.max())

    def counts(self, path: HostArray) -> HostArray:
        """For each state and each feature, the number of the state's frames that have the feature."""
        counts = np.zeros((path.max() + 1, len(self.patterns)))
        np.add.at(counts, (path, self.pattern_of_frame), 1)
        return np.einsum("kp,pf->kf", counts, self.patterns)

    def feature_means(self, engine: Engine, path: HostArray) -> HostArray:
        """A state that never had a feature gets 0, which is the mean of all states."""
        partition = Partition.of(Rows([self.features], engine), path, int(path.max()) + 1)
        counts = self.counts(path)
        return np.where(counts > 0, to_host(partition.means) * partition.weights[:, None] / np.maximum(counts, 1), 0)

    def expected_points(self, engine: Engine, feature_means: HostArray, path: HostArray) -> Array:
        """Where each frame would lie if the features that it has were at the means of its state in `path`."""
        means = self._partial_means(feature_means).reshape(-1, self.axes.shape[1])
        return engine.take(Place.of(self.features).put(means), path * len(self.patterns) + self.pattern_of_frame)

    def squared_distances(self, engine: Engine, values: Array, feature_means: HostArray) -> Array:
        """From each frame's point to each state, in the features that the frame has."""
        place = Place.of(values)
        gaps = (
            values - engine.take(place.put(own), self.pattern_of_frame) for own in self._partial_means(feature_means)
        )
        return place.xp.stack([place.xp.vecdot(gap, gap) for gap in gaps], axis=1)

    def merging_costs(
        self, feature_means: HostArray, path: HostArray, first: HostArray, second: HostArray
    ) -> HostArray:
        """Ward's criterion for these pairs of states. A feature counts as far as both states have had it."""
        counts = self.counts(path)
        weights = counts[first] * counts[second] / np.maximum(counts[first] + counts[second], 1)
        gaps = np.sqrt(weights) * (feature_means[first] - feature_means[second])
        return np.sum(np.einsum("pf,fq->pq", gaps, self.axes) ** 2, axis=1)

    def _partial_means(self, feature_means: HostArray) -> HostArray:
        """Each state's mean under each pattern, of shape (states, patterns, axes)."""
        return np.stack([np.einsum("pf,fq->pq", self.patterns * own, self.axes) for own in feature_means])
