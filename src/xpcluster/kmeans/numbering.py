"""Renumbering a tracker's clusters, without fetching all labels."""

from functools import partial

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.engine.protocols.assignment import WEIGHT, Clusters
from xpcluster.numbering import comparable
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker


def number_by_weight(clusters: Clusters, rows: Rows, tracker: RowTracker) -> tuple[Clusters, HostArray]:
    """Also returns the old number of each cluster."""
    old_numbers = np.arange(clusters.centers.shape[0])
    # New numbers send tied rows to other clusters, which can change the order again. Such rows only
    # ever go to a cluster that ranks higher, so this ends.
    while True:
        order = _order(clusters, rows, tracker)
        if (order == np.arange(len(order))).all():
            return clusters, old_numbers
        clusters, old_numbers = tracker.renumber(order), old_numbers[order]
        if clusters.n_moved == 0:
            return clusters, old_numbers


def _order(clusters: Clusters, rows: Rows, tracker: RowTracker) -> HostArray:
    weights = comparable(to_host(clusters.sums[:, WEIGHT]))
    _, kinds, counts = np.unique(weights, return_inverse=True, return_counts=True)
    tied = (counts[kinds] > 1) & (weights > 0)
    if not tied.any():
        return np.argsort(-weights, kind="stable")
    first_rows = rows.reduce(
        partial(_first_rows, tied), lambda first, second: np.minimum(first, second), tracker.labels()
    )
    return np.lexsort((np.where(tied, first_rows, 0), -weights))


def _first_rows(wanted: HostArray, block: Block, labels: Array) -> HostArray:
    """Infinite for a cluster that the block lacks. Its labels are read only as far as need be."""
    first_rows, length = np.full(len(wanted), np.inf), 0
    while length < block.n_rows and np.isinf(first_rows[wanted]).any():
        length = min(max(16 * length, 32 * len(wanted)), block.n_rows)
        np.minimum.at(first_rows, to_host(labels[:length]), np.arange(float(length)) + block.start)
    return first_rows
