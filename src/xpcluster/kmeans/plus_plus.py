"""Greedy k-means++, several centres to a pass.

Candidates are drawn with chance in proportion to weight × squared distance from the centres so far,
and those that lower the cost most are kept. Their gains are estimated on a sample drawn the same way,
so that all rows are measured only against the centres that are kept.
"""

import math

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, spans, to_host
from xpcluster.progress import Progress
from xpcluster.rows import Block, Column, Rows
from xpcluster.rows.tracker import RowTracker

GROWTH = 4
MOST_PER_PASS = 96
JUDGES = 64
EXTRA = 1
_PAIRS_AT_ONCE = 1 << 22


def plus_plus(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """K centres; with fewer distinct rows than that, some are repeated."""
    trials = 2 + int(math.log(k)) + EXTRA
    chosen = latest = draw_by_weight(rows, rng.random(1))
    closest = None
    while len(chosen) < k:
        progress.show("centres", len(chosen), k)
        closest = come_closer(rows, tracker, closest, latest)
        count = min(1 + len(chosen) // GROWTH, MOST_PER_PASS, k - len(chosen))
        draws = rng.random(count * trials), _evenly_spread(rng, 1024 + JUDGES * len(chosen))
        drawn = rows.sample(rows.column(Block.weighted, closest), np.concatenate(draws))
        if not len(drawn):
            break
        latest = _best_candidates(rows, closest, *np.split(drawn, [count * trials]), count)
        chosen = np.concatenate([chosen, latest])
    return rows.take(np.resize(chosen, k))


def draw_by_weight(rows: Rows, draws: HostArray) -> HostArray:
    if not rows.is_weighted:
        return (draws * rows.n_rows).astype(np.int64)
    return rows.sample(rows.column(lambda block: block.weights), draws)


def come_closer(rows: Rows, tracker: RowTracker, closest: Column | None, new_rows: HostArray) -> Column:
    """Each row's squared distance to its nearest centre, once `new_rows` are centres too."""
    _, distances = tracker.nearest(rows.take(new_rows))
    if closest is None:
        return distances
    return rows.column(lambda _, old, new: rows.place.xp.minimum(old, new), closest, distances)


def _evenly_spread(rng: np.random.Generator, count: int) -> HostArray:
    """One draw in each stratum: less noise than free draws, and rows come out in order."""
    return (np.arange(count) + rng.random(count)) / count


def _best_candidates(rows: Rows, closest: Column, candidates: HostArray, judges: HostArray, count: int) -> HostArray:
    candidates = np.unique(candidates)
    points = rows.take(candidates)
    gains = _gains(rows, closest, points, judges)
    if count == 1:
        return candidates[[_first_best(gains)]]
    # Candidates of one pass compete for the same rows. Being a fair sample themselves, they show how
    # much of each gain the ones already kept have taken.
    before = to_host(rows.take(candidates, closest))
    savings = np.maximum(1 - to_host(rows.engine.pairwise(points, points)) / before[:, None], 0)
    left = savings.sum(axis=0)
    gain_per_saving, kept = gains / left, []
    for _ in range(min(count, len(candidates))):
        best = _first_best(gain_per_saving * left)
        if left[best] < 1e-6:
            break
        kept.append(best)
        served = np.flatnonzero(savings[:, best])
        taken = np.minimum(savings[served], savings[served, best, None])
        savings[served] -= taken
        left -= taken.sum(axis=0)
    return candidates[kept]


def _gains(rows: Rows, closest: Column, points: Array, judges: HostArray) -> HostArray:
    """The fall in cost that each point would bring as a centre, up to a common factor."""
    xp = rows.place.xp
    judges, votes = np.unique(judges, return_counts=True)
    gains = np.zeros(points.shape[0])
    for span in spans(len(judges), _PAIRS_AT_ONCE // max(points.shape)):
        before = rows.take(judges[span], closest)
        after = rows.engine.pairwise(rows.take(judges[span]), points)
        gains += to_host(_saved(xp, before, after, rows.place.put(votes[span], xp.float64)))
    return gains + 1e-3


def _saved(xp, before, after, votes):
    return xp.sum((before[:, None] - xp.minimum(after, before[:, None])) * (votes / before)[:, None], axis=0)


def _first_best(gains: HostArray) -> int:
    """Gains that agree but for rounding count as equal, so that every engine picks the same one."""
    return int(np.argmax(gains >= gains.max() * (1 - 1e-5)))
