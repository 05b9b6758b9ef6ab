"""Greedy k-means++.

Candidates are drawn with a probability in proportion to their weight times their cost at the nearest centre so far.
For k-means that cost is the squared distance. The candidates that lower the total cost most become centres.

With few rows, each pass adds one centre and measures its candidates against all rows. With many rows, a pass adds
several, and estimates their gains on a sample, so that all rows are measured only against the chosen centres.
"""

import math
from collections.abc import Callable

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.kmeans.ties import TOLERANCE, first_best
from xpcluster.rows import Column, Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

_MOST_PER_PASS = 64
_SAMPLE_AT_FIRST, _SAMPLE_PER_CENTER = 512, 16  # The rows on which gains are estimated.
_UNSEEN_GAIN = 1e-3  # A candidate with no sampled row near it still saves its own cost.
_FEW_PRODUCTS = 1 << 21  # Up to this many multiply-adds for all K centres, the rows count as few.
_PAIRS_AT_ONCE = 1 << 22

# Given each row's cost and the number of centres so far: the next centres, or None if no row has any cost left.
_Choice = Callable[[Column, int], Array | None]


def plus_plus(rows: Rows, tracker: RowTracker, k: int, rng: np.random.Generator, progress: Progress) -> Array:
    """K centres. If there are fewer distinct rows than that, some are repeated."""
    if tracker.distance is not SQUARED or rows.n_rows * (rows.n_columns + 2) * k > _FEW_PRODUCTS:
        return more_centers(rows, tracker, rows.take(draw_by_weight(rows, rng.random(1))), k, rng, progress)
    few, draws = rows.in_one_block(), rng.random((k, _trials(k)))
    chosen = few.engine.small_seeding(few.whole(), few.whole_weights(), draws, TOLERANCE)
    return one_at_a_time(few, draws) if chosen is None else few.take(np.resize(chosen, k))


def one_at_a_time(rows: Rows, draws: HostArray) -> Array:
    """A centre for each line of uniform `draws`: the best of the candidates that the line picks.

    The rows are in one block. An engine's `small_seeding` is the fast path.
    """
    xp, X, weights = rows.place.xp, rows.whole(), rows.whole_weights()

    def choose(closest: Column, n_chosen: int) -> Array | None:
        candidates = rows.sample(rows.weighted(closest), draws[n_chosen])
        if not len(candidates):
            return None
        points = rows.take(candidates)
        costs = xp.minimum(rows.engine.distances(SQUARED, X, points), rows.joined(closest)[:, None])
        best = first_best(to_host(xp.sum(costs if weights is None else costs * weights[:, None], axis=0)))
        return points[best : best + 1, :]

    first = rows.take(draw_by_weight(rows, draws[0, :1]))
    return _add_centers(rows, rows.tracker(), first, len(draws), choose, Progress())


def more_centers(
    rows: Rows, tracker: RowTracker, given: Array, k: int, rng: np.random.Generator, progress: Progress
) -> Array:
    """The given centres and others up to K, which are added several to a pass."""

    def choose(closest: Column, n_chosen: int) -> Array | None:
        count = min(1 + n_chosen // 2, _MOST_PER_PASS, k - n_chosen)
        n_candidates = count * _trials(k)
        draws = rng.random(n_candidates), evenly_spread(rng, _SAMPLE_AT_FIRST + _SAMPLE_PER_CENTER * n_chosen)
        drawn = rows.sample(rows.weighted(closest), np.concatenate(draws))
        if not len(drawn):
            return None
        return _best_candidates(rows, tracker.distance, closest, drawn[:n_candidates], drawn[n_candidates:], count)

    return _add_centers(rows, tracker, given, k, choose, progress)


def _add_centers(rows: Rows, tracker: RowTracker, given: Array, k: int, choose: _Choice, progress: Progress) -> Array:
    """The loop of k-means++: update each row's cost for the latest centres, and choose the next by those costs."""
    xp, chosen, n_chosen = rows.place.xp, [given], given.shape[0]
    closest = None
    while n_chosen < k:
        progress.show("centres", n_chosen, k)
        closest = come_closer(rows, tracker, closest, chosen[-1])
        if (new := choose(closest, n_chosen)) is None:
            break
        chosen.append(new)
        n_chosen += new.shape[0]
    return xp.take(xp.concat(chosen), rows.place.put(np.arange(k) % n_chosen), axis=0)


def _trials(k: int) -> int:
    """The number of candidates for each centre."""
    return 5 + int(math.log(k))


def draw_by_weight(rows: Rows, draws: HostArray) -> HostArray:
    """A row number for each uniform draw, with a probability in proportion to the row's weight."""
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
    """Stratified uniform draws. They are less noisy than independent ones, and pick rows in order."""
    return (np.arange(count) + rng.random(count)) / count


def _best_candidates(
    rows: Rows, distance: Distance, closest: Column, candidates: HostArray, sample: HostArray, count: int
) -> Array:
    """Up to `count` candidates that save the most cost on the sample. Both were drawn in proportion to cost."""
    candidates = np.unique(candidates)
    sample, repeats = np.unique(sample, return_counts=True)
    points, gains = rows.take(candidates), np.full(len(candidates), _UNSEEN_GAIN)
    for span in spans(len(sample), _PAIRS_AT_ONCE // max(points.shape)):
        savings = _savings(rows, distance, rows.take(sample[span]), rows.take(sample[span], closest), points)
        gains += to_host(rows.place.xp.sum(savings * rows.place.put(repeats[span, None] * 1.0), axis=0))
    if count == 1:
        return rows.engine.take(points, np.array([first_best(-gains)]))
    savings = to_host(_savings(rows, distance, points, rows.take(candidates, closest), points))
    return rows.engine.take(points, np.array(_best_together(gains, savings, count)))


def _savings(rows: Rows, distance: Distance, sample: Array, costs: Array, points: Array) -> Array:
    """The share of each sampled row's cost that each point would save as a centre."""
    xp = rows.place.xp
    savings = 1 - rows.engine.distances(distance, sample, points, precise=False) / costs[:, None]
    return xp.maximum(savings, xp.zeros_like(savings[:1, :1]))


def _best_together(gains: HostArray, savings: HostArray, count: int) -> list[int]:
    """Chooses candidates one by one, and after each lowers the gains of those that compete for the same rows.

    The candidates are themselves a fair sample of the rows. So their `savings` for each other show how much of
    each gain is left.
    """
    left = savings.sum(axis=0)
    gain_per_saving, chosen = gains / left, []
    for _ in range(count):
        best = first_best(-gain_per_saving * left)
        if left[best] < 1e-9:
            break
        chosen.append(best)
        served = np.flatnonzero(savings[:, best])
        taken = np.minimum(savings[served], savings[served, best, None])
        savings[served] -= taken
        left -= taken.sum(axis=0)
    return chosen or [0]  # A user's distance need not be 0 from a row to itself, so a row may save nothing.
