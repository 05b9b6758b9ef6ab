"""Renumbering a tracker's clusters, without fetching all labels."""

import numpy as np

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.engine.protocol import WEIGHT, Clusters
from xpcluster.numbering import comparable
from xpcluster.rows import Rows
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
    first_rows, length = np.full(len(weights), rows.n_rows), 32 * len(weights)
    labels = rows.gather(tracker.labels()) if tied.any() else None
    while labels is not None and (first_rows[tied] == rows.n_rows).any():
        leading = to_host(labels[: min(length, rows.n_rows)])
        np.minimum.at(first_rows, leading, np.arange(len(leading)))
        length *= 16
    return np.lexsort((np.where(tied, first_rows, 0), -weights))
