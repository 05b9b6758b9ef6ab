"""Greedy k-means++, several centres to a pass.

Candidates are drawn with chance in proportion to weight × cost (for k-means, squared distance) from the centres
so far, and those that lower the cost most are kept. Their gains are estimated on a sample drawn
the same way, so that all rows are measured only against the centres that are kept.
"""

import math

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.host.few_rows import greedy_rows
from xpcluster.rows import Column, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

_MOST_PER_PASS = 64
_JUDGES_AT_FIRST, _JUDGES_PER_CENTER = 512, 16
_UNSEEN_GAIN = 1e-3  # for a candidate with no judge near it: it still saves its own cost
_FEW_PRODUCTS = 1 << 21
_PAIRS_AT_ONCE = 1 << 22


def plus_plus(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """K centres; with fewer distinct rows than that, some are repeated."""
    if tracker.distance is SQUARED and rows.n_rows * (rows.n_columns + 2) * k <= _FEW_PRODUCTS:
        chosen = greedy_rows(to_host(rows.whole()), rows.host_weights(), rng.random((k, _trials(k))))
        return rows.take(np.resize(chosen, k))
    return more_centers(rows, tracker, rows.take(draw_by_weight(rows, rng.random(1))), k, rng, progress)


def more_centers(
    rows: Rows, tracker: RowTracker, given: Array, k: int, rng: np.random.Generator, progress: Progress
) -> Array:
    """The given centres, and others up to K."""
    xp, trials, chosen, closest, total = rows.place.xp, _trials(k), [given], None, given.shape[0]
    while total < k:
        progress.show("centres", total, k)
        closest, count = come_closer(rows, tracker, closest, chosen[-1]), min(1 + total // 2, _MOST_PER_PASS, k - total)
        draws = rng.random(count * trials), evenly_spread(rng, _JUDGES_AT_FIRST + _JUDGES_PER_CENTER * total)
        drawn = rows.sample(rows.weighted(closest), np.concatenate(draws))
        if not len(drawn):
            break
        best = _best_candidates(
            rows, tracker.distance, closest, drawn[: count * trials], drawn[count * trials :], count
        )
        chosen, total = [*chosen, best], total + best.shape[0]
    return xp.take(xp.concat(chosen), rows.place.put(np.arange(k) % total), axis=0)


def _trials(k: int) -> int:
    return 5 + int(math.log(k))


def draw_by_weight(rows: Rows, draws: HostArray) -> HostArray:
    if not rows.is_weighted:
        return (draws * rows.n_rows).astype(np.int64)
    return rows.sample(rows.weights(), draws)


def come_closer(rows: Rows, tracker: RowTracker, closest: Column | None, new: Array) -> Column:
    """Each row's cost at its nearest centre, once `new` are centres too."""
    distances = tracker.least_distances(new)
    if closest is None:
        return distances
    return rows.column(lambda block, *both: block.place.xp.minimum(*both), closest, distances)


def evenly_spread(rng: np.random.Generator, count: int) -> HostArray:
    """One draw in each stratum: less noise than free draws, and rows come out in order."""
    return (np.arange(count) + rng.random(count)) / count


def _best_candidates(
    rows: Rows, distance: Distance, closest: Column, candidates: HostArray, judges: HostArray, count: int
) -> Array:
    candidates, (judges, votes) = np.unique(candidates), np.unique(judges, return_counts=True)
    points, gains = rows.take(candidates), np.full(len(candidates), _UNSEEN_GAIN)
    for span in spans(len(judges), _PAIRS_AT_ONCE // max(points.shape)):
        savings = _savings(rows, distance, rows.take(judges[span]), rows.take(judges[span], closest), points)
        gains += to_host(rows.place.xp.sum(savings * rows.place.put(votes[span, None] * 1.0), axis=0))
    if count == 1:
        return rows.engine.take(points, np.array([_first_best(gains)]))
    savings = to_host(_savings(rows, distance, points, rows.take(candidates, closest), points))
    return rows.engine.take(points, np.array(_best_together(gains, savings, count)))


def _savings(rows: Rows, distance: Distance, sample: Array, costs: Array, points: Array) -> Array:
    """The share of each sampled row's cost that each point would save as a centre."""
    xp = rows.place.xp
    savings = 1 - rows.engine.distances(distance, sample, points, precise=False) / costs[:, None]
    return xp.maximum(savings, xp.zeros_like(savings[:1, :1]))


def _best_together(gains: HostArray, savings: HostArray, count: int) -> list[int]:
    """Candidates of one pass compete for the same rows. Being a fair sample of those rows themselves,
    their `savings` for each other show how much of each gain is left by the ones already kept."""
    left = savings.sum(axis=0)
    gain_per_saving, kept = gains / left, []
    for _ in range(count):
        best = _first_best(gain_per_saving * left)
        if left[best] < 1e-9:
            break
        kept.append(best)
        served = np.flatnonzero(savings[:, best])
        taken = np.minimum(savings[served], savings[served, best, None])
        savings[served] -= taken
        left -= taken.sum(axis=0)
    return kept or [0]  # a distance need not be 0 from a row to itself


def _first_best(gains: HostArray) -> int:
    """Gains that agree but for rounding count as equal, so that every engine picks the same one."""
    return int(np.argmax(gains >= gains.max() * (1 - 1e-5)))
