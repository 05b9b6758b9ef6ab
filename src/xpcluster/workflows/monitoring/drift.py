"""Drift: new samples that sit systematically off their clusters. Another mix of the same clusters is no drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from xpcluster.backend.arrays import Array, HostArray, cdiv, fill_where, namespace
from xpcluster.backend.transfer import fetch
from xpcluster.estimator import FLOAT64, INTEGERS, Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.evidence import Evidence, some_of
from xpcluster.workflows.monitoring.novelty import Scores
from xpcluster.workflows.monitoring.spread import Spread
from xpcluster.workflows.monitoring.wander import STRETCHES, Wander

_FALSE_REPORTS = 0.01  # The share of steady tables in which chance alone would move some column far enough.
_LEAST_SHIFT = 0.3  # In standard deviations. With enough samples, even a shift that matters to nobody is significant.
_WANDER_MARGIN, _UNORDERED_WANDER_MARGIN = 60.0, 12.0  # The same, for a column that does nothing but wander.
_UNSEEN = 10.0  # In standard errors of the fit's mean. A short recording cannot show a wander slower than itself.
_SAMPLES, _LEAST_SAMPLES = 1000, 10  # Of each cluster.
_MEDIAN_SAMPLES = 51
_BOUND = 5.0  # A score counts as at most so far from the median, so that a brief fault is not taken for drift.
_LEAST_NOVEL_SHARE = 0.5


@saveable
@dataclass
class DriftRule(Saveable):
    sizes: HostArray  # How many samples each cluster had in the fit.
    wander: HostArray  # For each column.
    allowances: HostArray  # For slow columns, in standard scores: for all clusters together, and then for each.

    @staticmethod
    def fit(evidence: Evidence, own: Wander, steady: Wander, is_creeping: HostArray, has_order: bool) -> "DriftRule":
        """Without an order, a column that seems to wander may only have been sorted, so it is allowed less."""
        spread, wander, _ = own
        sizes = np.array(list(map(len, evidence.clusters(len(spread.means)))))
        # Clusters that were cut from a creeping column's path hide how far it wanders.
        widening = steady.spread.deviations / spread.deviations
        widening = np.vstack([spread.average(widening), widening])
        allowances = np.maximum(wander**4, is_creeping * steady.whole**4 * widening)
        if has_order:
            return DriftRule(sizes, wander, _WANDER_MARGIN * allowances + _UNSEEN * widening / np.sqrt(sizes.sum()))
        return DriftRule(sizes, wander, _UNORDERED_WANDER_MARGIN * allowances)

    def apply(self, evidence: Evidence, spread: Spread, scores: Scores) -> dict[str, Any]:
        """Which columns have moved, in all clusters together or in one."""
        k, d = spread.means.shape
        clusters = evidence.clusters(k, as_they_came=True)
        picks = [some_of(own, _SAMPLES) for own in clusters]
        counts, offsets, sizes = np.zeros((3, k, d))
        for label in np.flatnonzero(list(map(len, picks))).tolist():
            counts[label], offsets[label] = _robust_means(spread.scores(evidence.values(picks[label]), label))
            sizes[label] = counts[label] * len(clusters[label]) / len(picks[label])
        offsets, limits = self._against_chance(spread, offsets, counts, sizes * (spread.counts > 1))
        has_moved = np.abs(offsets) > limits

        # A sensor that has parted from others that it follows may hardly move, but it makes most samples novel.
        blamed = np.bincount(scores.column[scores.novelty > 1], minlength=d)
        has_moved[0] |= (
            np.isfinite(limits[0]) & (blamed > _LEAST_NOVEL_SHARE * len(scores.novelty)) & (self.allowances[0] < 1)
        )

        where = np.where(has_moved[0], 0, np.argmax(np.abs(offsets) * has_moved, axis=0))
        moved = np.flatnonzero(has_moved.any(axis=0))
        moved = moved[np.argsort(-np.abs(offsets[where[moved], moved]), kind="stable")]
        shifts = np.zeros(d)
        for row in np.unique(where[moved]):
            samples = picks[row - 1] if row else some_of(np.sort(np.concatenate(clusters)), _SAMPLES)
            columns = moved[where[moved] == row]
            shifts[columns] = _shifts_in_units(evidence, spread, samples, columns)
        names = [evidence.names[j] for j in moved]
        return {
            "detected": bool(names),
            "columns": names,
            "shifts": dict(zip(names, shifts[moved].tolist(), strict=True)),
            "sizes": dict(zip(names, offsets[where[moved], moved].tolist(), strict=True)),
        }

    def validate_state(self, check: StateCheck) -> None:
        check.require("sizes", check.array("sizes", INTEGERS, None).min() >= 0)
        check.require("wander", check.array("wander", FLOAT64, None).min() >= 0)
        check.array("allowances", FLOAT64, 1 + len(self.sizes), len(self.wander))

    def _against_chance(
        self, spread: Spread, offsets: HostArray, counts: HostArray, sizes: HostArray
    ) -> tuple[HostArray, HostArray]:
        """The offsets of all clusters together and then of each, and how large they must be to count.

        Each offset is a mean of `counts` values, which were drawn from `sizes` values.
        """
        weights = sizes / np.maximum(sizes.sum(axis=0), 1)
        noise = 1 / np.maximum(counts, 1) + 1 / np.maximum(spread.counts, 1)
        noise = np.vstack([(weights**2 * noise).sum(axis=0), noise])
        n_new, n_fitted = np.vstack([sizes.sum(axis=0), sizes]), np.append(self.sizes.sum(), self.sizes)[:, None]
        # The mean of a stretch as long as one of the fit's has the variance `wander`.
        persistence = self.wander * self.sizes.sum() / STRETCHES
        noise += sum(np.minimum(persistence / np.maximum(n, 1), 1) for n in (n_new, n_fitted))
        is_tested = (n_new >= _LEAST_SAMPLES) & (n_fitted >= _LEAST_SAMPLES)
        quantile = -stdtrit(STRETCHES - 1, _FALSE_REPORTS / 2 / max(is_tested.sum(), 1))
        limits = np.maximum(quantile * np.sqrt(noise), _LEAST_SHIFT) + self.allowances
        return np.vstack([(weights * offsets).sum(axis=0), offsets]), np.where(is_tested, limits, np.inf)


def _robust_means(scores: Array) -> list[HostArray]:
    """Each column's number of values, and their mean once the farthest are pulled in toward the median."""
    xp = namespace(scores)
    is_missing = xp.isnan(scores)
    some = scores[:: cdiv(scores.shape[0], _MEDIAN_SAMPLES), :]
    is_absent = xp.isnan(some)
    middles = xp.sum(xp.astype(~is_absent, xp.int64), axis=0) // 2
    medians = xp.take_along_axis(xp.sort(fill_where(some, is_absent, np.inf), axis=0), middles[None, :], axis=0)
    medians = fill_where(medians, xp.isinf(medians), 0.0)
    bounded = fill_where(xp.maximum(xp.minimum(scores, medians + _BOUND), medians - _BOUND), is_missing, 0.0)
    counts, sums = fetch(xp.sum(xp.astype(~is_missing, xp.int64), axis=0), xp.sum(bounded, axis=0, dtype=xp.float64))
    return [counts, sums / np.maximum(counts, 1)]


def _shifts_in_units(evidence: Evidence, spread: Spread, samples: HostArray, columns: HostArray) -> HostArray:
    """The mean difference from what is usual, with the farthest 2% at each end pulled in."""
    readings, usual = evidence.in_units(samples, columns, evidence.labels[samples], spread.means)
    differences = np.ma.masked_invalid(readings - usual)
    ordered, counts = np.sort(differences.filled(np.inf), axis=0), differences.count(axis=0)
    low, high = np.take_along_axis(ordered, np.stack([counts // 50, counts - 1 - counts // 50]), axis=0)
    return differences.clip(low, high).mean(axis=0).filled(0.0)
