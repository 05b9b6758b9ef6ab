"""Renumbering a tracker's clusters, without fetching all labels."""

from functools import partial

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.numbering import falling_weight_order, first_rows
from xpcluster.rows import Block, Rows
from xpcluster.rows.tracker import RowTracker


def number_by_weight(clusters: Clusters, rows: Rows, tracker: RowTracker) -> tuple[Clusters, HostArray]:
    """The renumbered clusters, and the old number of each."""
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
    weights = to_host(clusters.weights)

    def find_first_rows(is_tied: HostArray) -> HostArray:
        wanted = is_tied & (weights > 0)  # Looking for an empty cluster's first row would read all labels.
        if not wanted.any():
            return np.zeros(len(wanted))
        found = rows.reduce(partial(_first_rows_in_block, wanted), lambda a, b: np.minimum(a, b), tracker.labels())
        return np.where(wanted, found, 0)

    return falling_weight_order(weights, find_first_rows)


def _first_rows_in_block(wanted: HostArray, block: Block, labels: Array) -> HostArray:
    """Labels are fetched only until every wanted cluster has been seen. A cluster that is not seen gets infinity."""
    found, length = np.full(len(wanted), np.inf), 0
    while length < block.n_rows and np.isinf(found[wanted]).any():
        length = min(max(16 * length, 32 * len(wanted)), block.n_rows)
        positions = first_rows(to_host(labels[:length]), len(wanted))
        found = np.where(positions < length, positions + block.start, np.inf)
    return found
