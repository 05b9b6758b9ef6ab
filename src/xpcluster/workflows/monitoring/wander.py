"""How far each column wanders within its clusters, over long stretches of the fitted samples."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Limits, Readings
from xpcluster.workflows.monitoring.evidence import Evidence
from xpcluster.workflows.monitoring.spread import Spread

STRETCHES = 16


def wander(evidence: Evidence, spread: Spread, in_order: HostArray) -> HostArray:
    """For each column, the variance of its mean standard score from one sixteenth of the samples to another.

    It is near 0 for independent noise. It is near 1 for a column that moves so slowly that the fit has seen little of
    its range. `in_order` lists the samples in time order.
    """
    n, (k, d) = evidence.matrix.shape[0], spread.means.shape
    in_order = in_order[in_order < n]
    cells = np.full(n, -1)
    cells[in_order] = np.arange(len(in_order)) * STRETCHES // len(in_order) * k + evidence.labels[in_order]
    cells[evidence.labels[:n] < 0] = -1
    high = np.full((1, d), np.inf)
    sums = evidence.engine.label_sums(
        Readings.of(evidence.matrix), Limits(-high, high, -high, high), np.zeros(n, np.intp), cells, STRETCHES * k
    )
    counts, origins, offsets = (part.reshape(STRETCHES, k, d) for part in fetch(*sums[:3]))
    totals = np.where(counts > 0, (counts * (origins - spread.means) + offsets) / spread.deviations, 0).sum(axis=1)
    counts = counts.sum(axis=1)
    all_counts = np.maximum(counts.sum(axis=0), 1)
    between = (totals**2 / np.maximum(counts, 1)).sum(axis=0) - totals.sum(axis=0) ** 2 / all_counts
    # Independent samples would give one unit for each stretch but the first.
    return np.clip((between - (STRETCHES - 1)) / all_counts, 0, 1)
