"""The default rule: the finest clustering whose clusters are all apart, unless the gap finds more that overlap.

Two kinds of evidence cover each other's blind spots. Valleys in the density are not misled by noise columns or by
clusters of very different spread, but they miss clusters that overlap or are tiny. The gap finds those.
"""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.selection.choosing import (
    MOST_RANKED,
    SHARP,
    Choice,
    Curve,
    by_gap,
    error_bends,
    has_significant_gap,
    is_peak,
)
from xpcluster.workflows.selection.scoring import Trials

STABLE = 0.8  # the adjusted Rand index between splits, from which they have found the same clustering
_VERY_SHARP = 4.0  # Cutting a cloud with one mode makes bends of up to about three.
_MOST_ROUNDING = 0.2  # as a share of the clusters' spread; beyond it, the gap may be counting the steps


_LEAST_SHARE = 0.05  # of the rows, in a second mode; the far tail of one cloud breaks into smaller ones by chance
_LEVEL_RATIO = 1.5  # A level has at least so many times the clusters of the level before it.


class Finding(NamedTuple):
    choice: Choice
    has_structure: bool
    levels: list[int]  # the positions of the Ks at which there is structure


def by_default(trials: Trials, ks: HostArray, is_wanted: HostArray, rounding_variance: float) -> Finding:
    """Without structure, the choice is what the gap would rank first if K = 1 were not allowed."""
    shares = [valleys.mode_shares() for valleys in trials.valleys]
    modes = np.array([len(each) for each in shares])
    spreads = np.array([valleys.mean_squared_error for valleys in trials.valleys])
    is_coarse = (rounding_variance > _MOST_ROUNDING * spreads) & (rounding_variance > 0)
    is_apart = is_wanted & (ks > 1) & (modes == ks)
    is_stable = Curve.of(trials.others["stability"]).values >= STABLE
    has_valley = is_wanted & is_stable & np.array([each[1:].sum() >= _LEAST_SHARE for each in shares])
    gap, bends = by_gap(trials, ks, is_wanted), error_bends(trials, ks)
    proposed = gap.ranking[0]

    finest = int(np.flatnonzero(is_apart)[-1]) if is_apart.any() else 0
    least_bend = SHARP if gap.rule == "peak" and is_stable[proposed] else _VERY_SHARP
    finds_more = proposed > finest and (modes[proposed] > ks[finest] or bends[proposed] >= least_bend)
    # A clusterer may spend clusters on the steps of a column before it has parted all the modes.
    lasting = int(np.median(modes[finest:][is_coarse[finest:]])) if is_coarse[finest:].any() else 0
    if has_significant_gap(trials) and not is_coarse[proposed] and (finds_more or not is_apart.any()):
        best, rule = proposed, gap.rule
    elif lasting > ks[finest] and lasting in ks[is_wanted]:
        best, rule = int(np.searchsorted(ks, lasting)), "lasting"
    elif is_apart.any():
        best, rule = finest, "apart"
    elif has_valley.any():
        n_modes = modes[has_valley.argmax()]
        best, rule = int(np.argmax(is_wanted & (ks >= n_modes))), "valley"
    else:
        return Finding(gap, False, [])

    levels = _levels(ks, best, is_apart & is_peak(bends) & (bends >= SHARP))
    ranking = list(dict.fromkeys([best, *reversed(levels), *gap.ranking]))
    return Finding(Choice(ranking[:MOST_RANKED], rule), True, levels)


def _levels(ks: HostArray, best: int, stands_out: HostArray) -> list[int]:
    """The best K, after the coarser ones that stand out."""
    levels = [best]
    for position in np.flatnonzero(stands_out)[::-1]:
        if ks[position] * _LEVEL_RATIO <= ks[levels[0]]:
            levels.insert(0, int(position))
    return levels
