"""Sums over the clusters of any labelling."""

from functools import partial
from operator import add

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, namespace, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.engine.protocols.assignment import Sums
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block, Column


class Partition:
    """`weights` and `scatters` (about the means) are host arrays; `means` are float64, in the rows' place."""

    def __init__(self, rows: Rows, labels: Column, centers: Array, sums: Sums) -> None:
        """`sums` are taken about `centers`."""
        steps = sums.steps_to_means()
        self._labels, self.means = labels, as_float64(centers) + steps
        weights, scatters = fetch(sums.weights, sums.costs - rows.place.xp.sum(steps * sums.vectors, axis=1))
        self.weights, self.scatters = weights.copy(), np.maximum(scatters, 0)
        require_finite(self.scatters.sum())

    @staticmethod
    def of(rows: Rows, labels: HostArray, k: int) -> "Partition":
        return Partition.of_column(rows, rows.column_of(labels), k)

    @staticmethod
    def of_column(rows: Rows, labels: Column, k: int) -> "Partition":
        """Each block's sums are taken about the heaviest member of each cluster there, and then added."""
        return Partition(rows, labels, *rows.reduce(partial(_block_sums, k), _about_the_heavier, labels))

    def error_sums(self, distance: Distance, transformed: Rows) -> HostArray:
        """Each cluster's weighted sum of distances to its mean. `transformed` are the rows, transformed for it."""
        centers = distance.transformed_means(self.means)

        def sums(block: Block, labels: Array) -> HostArray:
            own = block.engine.own_distances(distance, block.values, block.place.put(centers), block.place.put(labels))
            return np.bincount(to_host(labels), to_host(block.weighted(own)), centers.shape[0])

        errors = transformed.reduce(sums, add, self._labels)
        require_finite(errors.sum())
        return errors


def _block_sums(k: int, block: Block, labels: Array) -> tuple[Array, Sums]:
    """Centres and the sums about them. A cluster with no member in the block gets any row of positive weight."""
    labels, members = to_host(labels), np.arange(block.n_rows)
    if block.weights is not None:
        weights = to_host(block.weights)
        members = np.argsort(weights, kind="stable")[min(np.count_nonzero(weights == 0), block.n_rows - 1) :]
    anchors = np.full(k, members[0])
    anchors[labels if block.weights is None else labels[members]] = members
    centers = block.engine.take(block.values, anchors)
    return centers, block.engine.group_sums(block.values, block.weights, centers, block.place.put(labels))


def _about_the_heavier(first: tuple[Array, Sums], second: tuple[Array, Sums]) -> tuple[Array, Sums]:
    """Adds two blocks' sums. Each cluster keeps the centre from the block where it is heavier."""
    (first_centers, first_sums), (second_centers, second_sums) = first, second
    xp = namespace(first_centers)
    is_first = (first_sums.weights >= second_sums.weights)[:, None] & bool(xp.any(first_sums.weights > 0))
    centers = xp.where(is_first, first_centers, second_centers)

    def moved(old: Array, sums: Sums) -> Sums:
        steps = as_float64(centers) - as_float64(old)
        return sums.recentered(xp.where(sums.weights[:, None] > 0, steps, xp.zeros_like(steps)))

    return centers, moved(*first).plus(moved(*second))
