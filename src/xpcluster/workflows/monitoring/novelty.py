"""The novelty of each sample: its Mahalanobis distance, as a multiple of a limit that held-out samples set."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, block_rows, namespace, spans, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import FLOAT64, Saveable, StateCheck, saveable
from xpcluster.workflows.monitoring.evidence import Evidence, members, some_of
from xpcluster.workflows.monitoring.spread import WIDEST_IN_FULL, Correlations, Spread, filled

_LEARNED_SAMPLES, _LEARNED_WIDE_SAMPLES = 20_000, 4000
_FOLDS = 5
_RUNS = 40  # Each cluster's samples are held out in so many runs, because neighbours in time resemble each other.
_EXCEEDANCES = 20  # A limit is well enough known once so many held-out samples lie beyond it.
_WORST_COLUMN_SHARE = 0.2  # Of the false flags. This test finds a fault in one column among hundreds.
_PRIOR_SAMPLES = 5  # A cluster's mean is taken as if it also had so many average samples, which steadies a small one.
_LEAST_LIMIT = 1e-3  # In a table whose rows are all equal, anything less is rounding.
_MOST_OTHER_CLUSTERS = 20
_FAULT_COST = 4.0  # For each unit of the logarithm of its square, as if faults had a heavy-tailed distribution.


class Scores(NamedTuple):
    novelty: HostArray  # 1 at the threshold.
    column: HostArray  # The one most to blame.
    cost: HostArray  # Of putting the sample down to a fault in that column: what is left over, and the fault's size.

    def of(self, positions: HostArray) -> "Scores":
        return Scores(*(each[positions] for each in self))

    def improve(self, positions: HostArray, other: "Scores") -> HostArray:
        """Takes the other novelty of these samples where it is lower, and the other column where that costs less.

        Returns the positions whose column was taken.
        """
        self.novelty[positions] = np.fmin(self.novelty[positions], other.novelty)
        is_cheaper = other.cost < self.cost[positions]
        self.column[positions[is_cheaper]] = other.column[is_cheaper]
        self.cost[positions[is_cheaper]] = other.cost[is_cheaper]
        return positions[is_cheaper]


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
            correlations = _correlations_of(values, spread, values)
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
        limits = np.maximum(limits * threshold, _LEAST_LIMIT)
        return Novelty(spread, correlations, limits, float(np.median(novelty) / threshold))

    def apply(self, evidence: Evidence) -> tuple[Scores, HostArray]:
        """Each sample's scores, and the cluster in which a fault in one column explains it best.

        A sample that is novel for its own cluster is also tried in the others, and keeps its lowest score. The score
        then does not jump when a growing fault moves the sample to another cluster.
        """
        labels, sizes = evidence.labels, self.spread.counts.max(axis=1)
        largest = np.argsort(-sizes, kind="stable")[: min(max(np.count_nonzero(sizes), 1), _MOST_OTHER_CLUSTERS)]
        result = Scores(np.full(len(labels), np.inf), np.zeros(len(labels), np.int32), np.full(len(labels), np.inf))
        best = np.full(len(labels), largest[0], labels.dtype)

        def try_in(clusters: dict[int, HostArray]) -> None:
            step = block_rows(evidence.matrix, 4 * evidence.width) + 64
            tasks = [(label, own[span]) for label, own in clusters.items() for span in spans(len(own), step)]
            n_samples = sum(map(len, clusters.values()))
            parts = evidence.each(lambda task: self.of(evidence.values(task[1]), task[0]), tasks, n_samples)
            for (label, positions), scores in zip(tasks, parts, strict=True):
                best[result.improve(positions, scores)] = label

        try_in(dict(enumerate(members(labels, len(sizes)))))
        novel = np.flatnonzero(result.novelty > 1)
        try_in({label: novel[labels[novel] != label] for label in largest.tolist()})
        return result, best

    def of(self, values: Array, label: int) -> Scores:
        """The scores of these samples in one cluster."""
        scores = self.spread.scores(values, label)
        total, worst, column = self.correlations.precision(label, values).deviations(scores)
        rest = np.maximum(total**2 - worst**2, 0)
        if (has_several := rest > np.maximum(self.limits[0, label] ** 2, 1e-3 * worst**2)).any():
            # If several readings are off together, a healthy one is what disagrees with them. It must not be blamed.
            column = np.where(has_several, to_host(namespace(scores).argmax(abs(filled(scores)), axis=1)), column)
        cost = rest + _FAULT_COST * np.log1p(worst**2)
        return Scores(np.maximum(total / self.limits[0, label], worst / self.limits[1, label]), column, cost)

    def validate_state(self, check: StateCheck) -> None:
        k, d = check.of_type("spread", Spread).means.shape
        check.require(
            "correlations", check.of_type("correlations", Correlations).matrices.shape[:2] in ((1, d), (k, d))
        )
        check.require("limits", check.array("limits", FLOAT64, 2, k).min() > 0)
        check.require("median", 0 <= check.of_type("median", float) < np.inf)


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
    # This is the predictive quantile, which allows for how uncertain the tail's own scale is.
    reach = len(tail) * ((len(tail) / len(values) / rate) ** (1 / len(tail)) - 1)
    return max(quantile, start + (np.mean(tail) - start) * reach)


def _spread_of(clusters: list[Array]) -> Spread:
    return Spread.learn(*map(np.stack, zip(*map(_moments, clusters), strict=True)))


def _correlations_of(parts: list[Array], spread: Spread, clusters: list[Array]) -> Correlations:
    """Learned from a part of each cluster."""
    sizes = np.array([cluster.shape[0] for cluster in clusters])
    return Correlations.learn([spread.scores(part, label) for label, part in enumerate(parts)], sizes)


def _moments(values: Array) -> list[HostArray]:
    """Each column's count, mean and variance, without the missing values."""
    xp = namespace(values)
    is_missing = xp.isnan(values)
    counts = values.shape[0] - xp.sum(xp.astype(is_missing, values.dtype), axis=0, dtype=xp.float64)
    means = xp.sum(filled(values), axis=0, dtype=xp.float64) / counts
    gaps = filled(values - xp.astype(means, values.dtype))
    return fetch(counts, means, xp.sum(gaps * gaps, axis=0, dtype=xp.float64) / counts)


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
    correlations = _correlations_of(rest, spread, clusters)
    results = []
    for label, (part, is_held) in enumerate(zip(clusters, masks, strict=True)):
        if is_held.any():
            held = spread.scores(_taken(part, is_held), label)
            total, worst, _ = correlations.precision(label, held).deviations(held)
            results.append((np.full(len(total), label), total, worst))
    return results
