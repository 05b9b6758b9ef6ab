"""The novelty of each sample: its Mahalanobis distance, as a multiple of a limit that held-out samples set."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, block_rows, fill_where, namespace, spans, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.evidence import Evidence, members, some_of
from xpcluster.workflows.monitoring.spread import WIDEST_IN_FULL, Correlations, Spread

_LEARNED_SAMPLES, _LEARNED_WIDE_SAMPLES = 20_000, 4000
_FOLDS = 5
_RUNS = 40  # Each cluster's samples are held out in so many runs, because neighbours in time resemble each other.
_EXCEEDANCES = 20  # A limit is well enough known once so many held-out samples lie beyond it.
_WORST_COLUMN_SHARE = 0.2  # Of the false flags. This test finds a fault in one column among hundreds.
_PRIOR_SAMPLES = 5  # A cluster's mean is taken as if it also had so many average samples, which steadies a small one.
_MOST_OTHER_CLUSTERS = 20


class Scores(NamedTuple):
    novelty: HostArray  # 1 at the threshold.
    column: HostArray  # The one most to blame.


@saveable
@dataclass
class Novelty(Saveable):
    spread: Spread
    correlations: Correlations
    limits: HostArray  # Shape (2, k): for `Deviations.total` and `Deviations.worst`.
    median: float  # The novelty of a usual sample.

    @staticmethod
    def fit(evidence: Evidence, k: int, rate: float) -> "Novelty":
        """Sets the limits so that about `rate` of new samples like these exceed one."""
        clusters = evidence.clusters(k)
        n = sum(map(len, clusters))
        wanted = _EXCEEDANCES / max(rate, 1 / n)
        size = max(_LEARNED_SAMPLES if evidence.width <= WIDEST_IN_FULL else _LEARNED_WIDE_SAMPLES, wanted)
        picks = [some_of(own, int(size * max(len(own) / n, 0.25 / k)) + 2) for own in clusters]
        with evidence.engine.steady_algebra():
            values = [evidence.values(own, as_they_came=False) for own in picks]
            spread = _spread_of(values)
            values = list(map(_most_complete, values))
            correlations = _correlations_of(values, spread)
        n_learned = sum(part.shape[0] for part in values)
        folds = range(min(int(np.ceil(_FOLDS * wanted / n_learned)), _FOLDS))
        held_out = [part for fold in evidence.each(partial(_held_out, values), folds, n_learned) for part in fold]
        labels, total, worst = map(np.concatenate, zip(*held_out, strict=True))
        limits = np.stack(
            [
                limits_for(total, labels, k, rate * (1 - _WORST_COLUMN_SHARE)),
                limits_for(worst, labels, k, rate * _WORST_COLUMN_SHARE),
            ]
        )
        # The two tests often flag the same samples, so both can be tightened.
        novelty = np.maximum(total / limits[0, labels], worst / limits[1, labels])
        threshold = _upper_quantile(novelty, rate) or 1.0
        return Novelty(spread, correlations, limits * threshold, float(np.median(novelty) / threshold))

    def apply(self, evidence: Evidence) -> Scores:
        """A sample that is novel for its own cluster is also tried in the others, and keeps its lowest score.

        The score then does not jump when a growing fault moves the sample to another cluster.
        """
        k, labels = self.limits.shape[1], evidence.labels
        result = Scores(np.full(len(labels), np.inf), np.zeros(len(labels), np.int32))
        self._lower(result, evidence, dict(enumerate(members(labels, k))))
        novel = np.flatnonzero(result.novelty > 1)
        largest = np.argsort(-self.spread.counts.max(axis=1), kind="stable")[:_MOST_OTHER_CLUSTERS].tolist()
        self._lower(result, evidence, {label: novel[labels[novel] != label] for label in largest})
        return result

    def of(self, values: Array, label: int) -> Scores:
        """The scores of these samples in one cluster."""
        total, worst, column = self.correlations.precision(label, values).deviations(self.spread.scores(values, label))
        return Scores(np.maximum(total / self.limits[0, label], worst / self.limits[1, label]), column)

    def validate_state(self, check: StateCheck) -> None:
        k, d = check.of_type("spread", Spread).means.shape
        check.require(
            "correlations", check.of_type("correlations", Correlations).matrices.shape[:2] in ((1, d), (k, d))
        )
        check.require("limits", check.array("limits", FLOAT64, 2, k).min() > 0)
        check.require("median", 0 <= check.of_type("median", float) < np.inf)

    def _lower(self, result: Scores, evidence: Evidence, tried: dict[int, HostArray]) -> None:
        """Scores some samples in each of some clusters, and keeps each score that is lower than the present one."""
        step = block_rows(evidence.matrix, 4 * evidence.width) + 64
        tasks = [(label, positions[span]) for label, positions in tried.items() for span in spans(len(positions), step)]
        parts = evidence.each(
            lambda task: self.of(evidence.values(task[1]), task[0]), tasks, sum(map(len, tried.values()))
        )
        for (_, positions), (novelty, column) in zip(tasks, parts, strict=True):
            is_lower = novelty < result.novelty[positions]
            result.novelty[positions[is_lower]] = novelty[is_lower]
            result.column[positions[is_lower]] = column[is_lower]


def limits_for(values: HostArray, labels: HostArray, k: int, rate: float) -> HostArray:
    """Each cluster's mean value times one common factor, chosen so that `rate` of all values exceed their limit."""
    sums = np.bincount(labels, values, k) + _PRIOR_SAMPLES * values.mean()
    means = np.maximum(sums / (np.bincount(labels, None, k) + _PRIOR_SAMPLES), 1e-6)
    return means * max(np.quantile(values / means[labels], 1 - rate, method="higher"), 1)


def _upper_quantile(values: HostArray, rate: float) -> float:
    """Where too few values lie beyond it to show it, an exponential tail is fitted to the greatest tenth."""
    quantile = np.quantile(values, 1 - rate, method="higher")
    if not 0 < rate < 0.1 or len(values) * rate >= _EXCEEDANCES / 4 or len(values) < 10:
        return quantile
    start, *tail = np.sort(values)[-max(len(values) // 10, 5) - 1 :]
    return max(quantile, start + (np.mean(tail) - start) * np.log(len(tail) / len(values) / rate))


def _spread_of(clusters: list[Array]) -> Spread:
    return Spread.learn(*map(np.stack, zip(*map(_moments, clusters), strict=True)))


def _correlations_of(clusters: list[Array], spread: Spread) -> Correlations:
    return Correlations.learn([_filled(spread.scores(part, label)) for label, part in enumerate(clusters)])


def _moments(values: Array) -> list[HostArray]:
    """Each column's count, mean and variance, without the missing values."""
    xp = namespace(values)
    is_missing = xp.isnan(values)
    counts = values.shape[0] - xp.sum(xp.astype(is_missing, values.dtype), axis=0, dtype=xp.float64)
    means = xp.sum(_filled(values), axis=0, dtype=xp.float64) / counts
    gaps = _filled(values - xp.astype(means, values.dtype))
    return fetch(counts, means, xp.sum(gaps * gaps, axis=0, dtype=xp.float64) / counts)


def _filled(values: Array) -> Array:
    is_missing = namespace(values).isnan(values)
    return fill_where(values, is_missing, 0.0) if bool(namespace(values).any(is_missing)) else values


def _most_complete(values: Array) -> Array:
    """The more complete half of the samples, or all that are as complete. Gaps would blur the weak directions."""
    xp = namespace(values)
    n_missing = to_host(xp.sum(xp.astype(xp.isnan(values), xp.int32), axis=1))
    return _taken(values, n_missing <= np.median(n_missing)) if n_missing.any() else values


def _taken(values: Array, mask: HostArray) -> Array:
    return take_rows(values, np.flatnonzero(mask))


def _held_out(clusters: list[Array], fold: int) -> list[tuple[HostArray, HostArray, HostArray]]:
    """For each cluster: the label and both deviations of the fold's samples, under a fit to the other samples."""
    masks = [np.arange(n) * min(_RUNS, n) // max(n, 1) % _FOLDS == fold for n in (part.shape[0] for part in clusters)]
    rest = [_taken(part, ~is_held) for part, is_held in zip(clusters, masks, strict=True)]
    spread = _spread_of(rest)
    correlations = _correlations_of(rest, spread)
    results = []
    for label, (part, is_held) in enumerate(zip(clusters, masks, strict=True)):
        if is_held.any():
            held = spread.scores(_taken(part, is_held), label)
            total, worst, _ = correlations.precision(label, held).deviations(held)
            results.append((np.full(len(total), label), total, worst))
    return results
