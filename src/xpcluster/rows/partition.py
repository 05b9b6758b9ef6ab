"""Sums over the clusters of any labelling."""

from functools import partial
from operator import add

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, namespace, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.engine.protocols.assignment import COST, WEIGHT, means_of
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block, Column


class Partition:
    """`weights` and `scatters` (about the means) are host arrays; `means` are float64, in the rows' place."""

    def __init__(self, rows: Rows, labels: Column, centers: Array, sums: Array) -> None:
        """`sums` are as in `Clusters`, about `centers`."""
        self._labels, self.means, gaps = labels, means_of(centers, sums), sums[:, :COST]
        steps = gaps / fill_where(sums[:, WEIGHT:], sums[:, WEIGHT:] == 0, 1.0)
        weights, scatters = fetch(sums[:, WEIGHT], sums[:, COST] - rows.place.xp.sum(steps * gaps, axis=1))
        self.weights, self.scatters = weights.copy(), np.maximum(scatters, 0)
        require_finite(self.scatters.sum())

    @staticmethod
    def of(rows: Rows, labels: HostArray, k: int) -> "Partition":
        return Partition.of_column(rows, rows.column_of(labels), k)

    @staticmethod
    def of_column(rows: Rows, labels: Column, k: int) -> "Partition":
        """Each block's sums are taken about the heaviest member of each cluster there, and then moved."""
        return Partition(rows, labels, *rows.reduce(partial(_block_sums, k), _about_the_heavier, labels))

    def error_sums(self, distance: Distance, transformed: Rows) -> HostArray:
        """Each cluster's weighted sum of distances to its mean. `transformed` are those of the rows."""
        centers = distance.transformed_means(self.means)

        def sums(block: Block, labels: Array) -> HostArray:
            own = block.engine.own_distances(distance, block.values, block.place.put(centers), block.place.put(labels))
            return np.bincount(to_host(labels), to_host(block.weighted(own)), centers.shape[0])

        errors = transformed.reduce(sums, add, self._labels)
        require_finite(errors.sum())
        return errors


def _block_sums(k: int, block: Block, labels: Array) -> tuple[Array, Array]:
    """A cluster with no member lies on a row that counts."""
    labels, members = to_host(labels), np.arange(block.n_rows)
    if block.weights is not None:
        weights = to_host(block.weights)
        members = np.argsort(weights, kind="stable")[min(np.count_nonzero(weights == 0), block.n_rows - 1) :]
    anchors = np.full(k, members[0])
    anchors[labels if block.weights is None else labels[members]] = members
    centers = block.engine.take(block.values, anchors)
    return centers, block.engine.group_sums(block.values, block.weights, centers, block.place.put(labels))


def _about_the_heavier(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    xp = namespace(first[0])
    is_first = (first[1][:, WEIGHT] >= second[1][:, WEIGHT])[:, None] & bool(xp.any(first[1][:, WEIGHT] > 0))
    centers, total = xp.where(is_first, first[0], second[0]), first[1] + second[1]
    for old, sums in (first, second):
        gaps = xp.where(sums[:, WEIGHT:] > 0, as_float64(old) - as_float64(centers), xp.zeros_like(sums[:, :COST]))
        total[:, COST] += xp.sum(gaps * (2 * sums[:, :COST] + gaps * sums[:, WEIGHT:]), axis=1)
        total[:, :COST] += gaps * sums[:, WEIGHT:]
    return centers, total
