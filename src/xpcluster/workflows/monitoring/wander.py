"""How far each column wanders within its clusters, over long stretches of the fitted samples."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Limits, Readings
from xpcluster.workflows.monitoring.evidence import Evidence, some_of
from xpcluster.workflows.monitoring.spread import Spread

STRETCHES = 16
_OWN_LEVEL_SAMPLES = 300
_DISTINCT = 4.0  # In standard deviations.
_SHORT_FIT = 400  # In samples.
_STEPS = 200
_SMALL_STEP, _SMALL_SHARE = 1.0, 0.8  # Half of independent noise's steps are below one standard deviation.


class Stretches(NamedTuple):
    """The fitted samples in time order, in equal parts. The arrays have the shape (parts, clusters, columns)."""

    counts: HostArray
    means: HostArray
    lag: int

    @staticmethod
    def of(evidence: Evidence, k: int, in_order: HostArray) -> "Stretches":
        n, d = evidence.matrix.shape
        in_order = in_order[in_order < n]
        cells = np.full(n, -1)
        cells[in_order] = np.arange(len(in_order)) * STRETCHES // len(in_order) * k + evidence.labels[in_order]
        cells[evidence.labels[:n] < 0] = -1
        readings, one_group = Readings.of(evidence.matrix), np.zeros(n, np.intp)
        sums = evidence.engine.label_sums(readings, Limits.none(d), one_group, cells, STRETCHES * k)
        counts, origins, offsets = (part.reshape(STRETCHES, k, d) for part in fetch(*sums[:3]))
        return Stretches(counts, np.where(counts > 0, origins + offsets / counts, 0), evidence.lag)

    def wander(self, spread: Spread, n_parts: int = STRETCHES) -> HostArray:
        """For each column, the variance of its mean standard score from one stretch to another.

        It is near 0 for independent noise, and near 1 for a column so slow that the fit has seen little of its range.
        """
        totals = (self.counts * (self.means - spread.means) / spread.deviations).sum(axis=1)
        by_stretch = totals, self.counts.sum(axis=1)
        totals, counts = (each.reshape(n_parts, -1, each.shape[1]).sum(axis=1) for each in by_stretch)
        all_counts = np.maximum(counts.sum(axis=0), 1)
        between = (totals**2 / np.maximum(counts, 1)).sum(axis=0) - totals.sum(axis=0) ** 2 / all_counts
        # Independent samples would give one unit for each stretch but the first.
        return np.clip((between - (n_parts - 1) * self.lag) / all_counts, 0, 1)

    def unseen_wander(self, spread: Spread) -> HostArray:
        """The wander that is likely to go on beyond what the fit has seen.

        A long fit can show a column's whole cycle, such as a day's, many times. Its quarters then look alike.
        """
        shortness = min(np.sqrt(_SHORT_FIT * self.lag / self.counts.sum(axis=(0, 1)).max()), 1)
        return np.maximum(shortness * self.wander(spread), self.wander(spread, 4))


def steadied(spread: Spread) -> Spread:
    """A cluster that was seen only briefly has a level of its own only in the columns where it clearly differs.

    A short fit is often split along one creeping column. What the others did meanwhile says nothing about the states.
    """
    counts, means, variances = spread.counts, spread.means, spread.deviations**2
    overall, pooled = spread.average(means), spread.average(variances)
    is_brief = counts < _OWN_LEVEL_SAMPLES
    is_usual = is_brief & ((means - overall) ** 2 < _DISTINCT**2 * pooled)
    pooled += spread.average(is_usual * (means - overall) ** 2)
    deviations = np.sqrt(np.where(is_brief, np.maximum(variances, pooled), variances))
    return Spread(np.where(is_usual, overall, means), deviations, counts)


def are_carved(spread: Spread, is_creeping: HostArray) -> bool:
    """Whether the clusters are no more than pieces of the path that some creeping columns took.

    The next rows will take another path, and that alone should not make them novel.
    """
    between = spread.average((spread.means - spread.average(spread.means)) ** 2)
    most = np.where(is_creeping, _DISTINCT**2, 1) * spread.average(spread.deviations**2)
    return len(spread.means) > 1 and bool(is_creeping.any() and (between <= most).all())


def creeps(evidence: Evidence, spread: Spread, in_order: HostArray) -> HostArray:
    """Marks the columns whose steps from one sample to the next are small beside their spread."""
    firsts = some_of(np.arange(len(in_order) - evidence.lag), _STEPS)
    before, after = in_order[firsts], in_order[firsts + evidence.lag]
    steps = evidence.values(after, as_they_came=False) - evidence.values(before, as_they_came=False)
    xp = evidence.place.xp
    sizes = xp.abs(steps) / evidence.place.put(spread.deviations[evidence.labels[before]], steps.dtype)
    small, known = fetch(*(xp.sum(xp.astype(mask, xp.int64), axis=0) for mask in (sizes < _SMALL_STEP, sizes >= 0)))
    return small > _SMALL_SHARE * known
