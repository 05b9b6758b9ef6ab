"""Curves of scores against K, and the rules that read one curve: its peak, its sharpest bend, or the gap."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.selection.scoring import Trials

SHARP = 2.5  # how much faster the error falls before a sharp bend than after it
MOST_RANKED = 4
_SIGNIFICANT = 3.0  # standard errors; it is more than the usual two because many values of K are tried
_LEAST_SHARE = 0.1  # of what structureless rows gain; other shapes with no clusters, such as a disc, differ by less
_PERFECT = 1e-12  # of the error at K = 1; a smaller error is rounding


class Curve(NamedTuple):
    """A score for each K. The squares of each column of `deviations` add up to the variance of that score."""

    values: HostArray
    deviations: HostArray

    @staticmethod
    def of(trials: HostArray) -> "Curve":
        """The mean of the rows of `trials`, without their NaNs."""
        counts = np.maximum(np.count_nonzero(~np.isnan(trials), axis=0), 1)
        mean = np.where(np.isnan(trials).all(axis=0), np.nan, np.nansum(trials, axis=0) / counts)
        deviations = (trials - mean) / np.sqrt(np.maximum(counts * (counts - 1), 1))
        return Curve(mean, np.nan_to_num(deviations, posinf=0, neginf=0))

    def spread(self) -> HostArray:
        """The standard error of each value."""
        return np.sqrt((self.deviations**2).sum(axis=0))


class Choice(NamedTuple):
    ranking: list[int]  # positions in the list of Ks, the best first
    rule: str  # the name of the rule that decided


def gap_curve(trials: Trials) -> Curve:
    """How much more the data gains since K = 1 than structureless rows do."""
    data, reference = _data_gain(trials), _reference_gain(trials)
    return Curve(data.values - reference.values, np.concatenate([data.deviations, reference.deviations]))


def has_significant_gap(trials: Trials) -> bool:
    gap = gap_curve(trials)
    least = _SIGNIFICANT * gap.spread() + _LEAST_SHARE * _reference_gain(trials).values.clip(0, 1)
    return bool((gap.values > least).any())


def error_bends(trials: Trials, ks: HostArray) -> HostArray:
    """How sharply the held-out error bends at each K."""
    return _sharpness(_data_gain(trials).values, ks)


def by_gap(trials: Trials, ks: HostArray, is_wanted: HostArray) -> Choice:
    """`ks` go on a little past the wanted ones, to tell a peak at the end from a curve that is still rising."""
    gap, bends = gap_curve(trials), error_bends(trials, ks)
    peak = by_peak(gap, is_wanted)
    best = peak.ranking[0]
    # On a plateau some point is highest by chance. After a real peak the gap falls, or the error bends sharply there.
    fall, noise = gap.values[best] - gap.values[-1], gap.spread()[best]
    is_clear = fall > noise + _LEAST_SHARE * min(abs(gap.values[best]), 1)
    if is_clear or best == len(ks) - 1 or (fall > -noise and bends[best] >= SHARP):
        return peak
    starts = [0, max(len(ks) - 5, 0)]
    overall_slope, last_slope = (gap.values[-1] - gap.values[starts]) / (ks[-1] - ks[starts])
    if bends[is_wanted].max() < SHARP and last_slope > overall_slope / 2:
        return Choice(_ranking(gap.values, is_wanted, int(np.flatnonzero(is_wanted)[-1])), "end")
    return Choice(_ranking(bends, is_wanted), "bend")


def by_peak(curve: Curve, is_wanted: HostArray, prefer_large: bool = False) -> Choice:
    """The first peak, or with `prefer_large` the largest K, that is within two standard errors of the best."""
    values = np.where(np.isnan(curve.values), -np.inf, curve.values)
    best = _ranking(values, is_wanted)[0]
    is_close = is_wanted & (values >= values[best] - 2 * curve.spread()[best])
    if prefer_large:
        chosen = np.flatnonzero(is_close)[-1]
    else:
        chosen = np.flatnonzero(is_close & is_peak(np.where(is_wanted, values, -np.inf)))[0]
    return Choice(_ranking(values, is_wanted, int(chosen)), "peak")


def by_bend(falling: HostArray, ks: HostArray, is_wanted: HostArray) -> Choice:
    """For a score that is 1 at K = 1, and falls with K on any data."""
    gains = -np.log(np.maximum(np.where(ks == 1, 1, falling), _PERFECT))
    return Choice(_ranking(_sharpness(gains, ks), is_wanted), "bend")


def is_peak(values: HostArray) -> HostArray:
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    return (values >= padded[:-2]) & (values >= padded[2:])


def _data_gain(trials: Trials) -> Curve:
    return _gain(trials.errors, trials.sizes, trials.is_likelihood)


def _reference_gain(trials: Trials) -> Curve:
    return _gain(trials.references, np.ones(len(trials.references)), trials.is_likelihood)


def _gain(errors: HostArray, sizes: HostArray, is_likelihood: bool) -> Curve:
    """How far the logarithm of the error has fallen since K = 1, with its jackknife error over the splits.

    A negative log-likelihood is a logarithm already.
    """

    def gain(splits: HostArray) -> HostArray:
        means = np.average(errors[splits], axis=0, weights=sizes[splits])
        if is_likelihood:
            return means[0] - means
        return -np.log(np.maximum(means / max(means[0], 1e-300), _PERFECT))

    splits = np.arange(len(errors))
    without_one = np.array([gain(np.delete(splits, one)) for one in splits])
    return Curve(gain(splits), (without_one - without_one.mean(axis=0)) * np.sqrt(1 - 1 / len(splits)))


def _sharpness(gains: HostArray, ks: HostArray) -> HostArray:
    """The slope before each K, divided by the slope over the next three. A floor keeps noise from counting."""
    before = np.diff(gains, prepend=np.nan) / np.diff(ks, prepend=0)
    ahead = np.minimum(np.arange(len(ks)) + 3, len(ks) - 1)
    floor = 0.1 * np.nansum(np.abs(before)) / len(ks)
    with np.errstate(invalid="ignore"):  # The last K has no slope after it.
        after = (gains[ahead] - gains) / (ks[ahead] - ks)
        return np.nan_to_num(before / (np.maximum(after, 0) + floor), nan=0)


def _ranking(values: HostArray, is_wanted: HostArray, first: int | None = None) -> list[int]:
    """Positions: `first` (by default the highest), then the peaks by height, and then the rest."""
    wanted = np.flatnonzero(is_wanted)
    first = int(wanted[values[wanted].argmax()]) if first is None else first
    order = wanted[np.lexsort((-values[wanted], ~is_peak(values)[wanted]))].tolist()
    return [first, *(position for position in order if position != first and values[position] > -np.inf)][:MOST_RANKED]
