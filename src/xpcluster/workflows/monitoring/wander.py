"""How far each column wanders within its clusters, over long stretches of the fitted samples."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import Limits, Readings
from xpcluster.workflows.monitoring.evidence import Evidence, some_of
from xpcluster.workflows.monitoring.spread import Spread

STRETCHES = 16
_OWN_LEVEL_SAMPLES = 300
_DISTINCT = 4.0  # In standard deviations.
_SHORT_FIT = 400  # In samples.
_SUMS_AT_ONCE = 1 << 19
_STEPS = 200
_SMALL_STEP, _SMALL_SHARE = 1.0, 0.8  # Half of independent noise's steps are below one standard deviation.


class Wander(NamedTuple):
    """For each column, the variance of its mean standard score from one stretch of the fit to another.

    It is near 0 for independent noise, and near 1 for a column so slow that the fit has seen little of its range.
    """

    spread: Spread  # That of the standard scores.
    whole: HostArray
    unseen: HostArray  # The part that is likely to go on beyond what the fit has seen.


def measure_wander(evidence: Evidence, spreads: list[Spread], in_order: HostArray) -> list[Wander]:
    """Under each of the spreads. `in_order` lists the samples in time order."""
    n, (k, d) = evidence.matrix.shape[0], spreads[0].means.shape
    in_order = in_order[in_order < n]
    stretches, labels = np.full(n, -1), evidence.labels[:n]
    stretches[in_order] = np.arange(len(in_order)) * STRETCHES // len(in_order)
    readings, one_group = Readings.of(evidence.matrix), np.zeros(n, np.intp)
    sizes, totals = np.empty((STRETCHES, d)), np.empty((len(spreads), STRETCHES, d))
    for span in spans(STRETCHES, _SUMS_AT_ONCE // (k * d)):
        is_inside = (span.start <= stretches) & (stretches < span.stop) & (labels >= 0)
        cells = np.where(is_inside, (stretches - span.start) * k + labels, -1)
        sums = evidence.engine.label_sums(readings, Limits.none(d), one_group, cells, (span.stop - span.start) * k)
        counts, origins, offsets = (part.reshape(-1, k, d) for part in fetch(*sums[:3]))
        means = np.where(counts > 0, origins + offsets / counts, 0)
        sizes[span] = counts.sum(axis=1)
        totals[:, span] = [(counts * (means - each.means) / each.deviations).sum(axis=1) for each in spreads]

    whole, of_quarters = (_between(totals, sizes, n_parts, evidence.lag) for n_parts in (STRETCHES, 4))
    # A long fit can show a column's whole cycle, such as a day's, many times. Its quarters then look alike.
    shortness = min(np.sqrt(_SHORT_FIT * evidence.lag / len(in_order)), 1)
    return list(map(Wander, spreads, whole, np.maximum(shortness * whole, of_quarters)))


def _between(totals: HostArray, sizes: HostArray, n_parts: int, lag: int) -> HostArray:
    """The variance between so many equal parts, from each stretch's sum of scores and number of values."""
    totals = totals.reshape(len(totals), n_parts, -1, totals.shape[2]).sum(axis=2)
    sizes = sizes.reshape(n_parts, -1, sizes.shape[1]).sum(axis=1)
    count = np.maximum(sizes.sum(axis=0), 1)
    squares = (totals**2 / np.maximum(sizes, 1)).sum(axis=1) - totals.sum(axis=1) ** 2 / count
    # Independent samples would give one unit for each part but the first.
    return np.clip((squares - (n_parts - 1) * lag) / count, 0, 1)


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
