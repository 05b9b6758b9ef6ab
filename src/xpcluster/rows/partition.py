"""Sums over the clusters of any labelling."""

from operator import add

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine.protocol import COST, WEIGHT
from xpcluster.rows.blocks import Block, Rows


class Partition:
    """`weights` and `scatters` (about the means) are host arrays; `means` are float64, beside the rows."""

    def __init__(self, rows: Rows, labels: HostArray, centers: Array, sums: Array) -> None:
        """`sums` are as in `Clusters`, about `centers`."""
        self.labels, put = labels, rows.place.put
        self.weights = to_host(sums[:, WEIGHT]).copy()
        steps = sums[:, :COST] / put(np.where(self.weights > 0, self.weights, 1))[:, None]
        self.means = as_float64(centers) + steps
        self.scatters = np.maximum(to_host(sums[:, COST] - rows.place.xp.sum(steps * sums[:, :COST], axis=1)), 0)
        require_finite(self.scatters.sum())

    @staticmethod
    def of(rows: Rows, labels: HostArray, k: int) -> "Partition":
        """Sums are taken about the heaviest member of each cluster. One with none lies on a row that counts."""
        weights = rows.host_weights()
        members = np.argsort(weights, kind="stable")[np.count_nonzero(weights == 0) :]
        anchors = np.full(k, members[0])
        anchors[labels[members]] = members
        centers, put = rows.take(anchors), rows.place.put

        def sums(block: Block) -> Array:
            return rows.engine.group_sums(block.values, block.weights, centers, put(labels[block.span]))

        return Partition(rows, labels, centers, rows.reduce(sums, add))

    def error_sums(self, distance: Distance, images: Rows) -> HostArray:
        """Each cluster's weighted sum of distances to its mean. `images` are those of the rows."""
        centers, put = distance.images_of_means(self.means), images.place.put

        def sums(block: Block) -> HostArray:
            labels = self.labels[block.span]
            own = images.engine.own_distances(distance, block.values, centers, put(labels))
            return np.bincount(labels, to_host(block.weighted(own)), len(self.weights))

        errors = images.reduce(sums, add)
        require_finite(errors.sum())
        return errors
