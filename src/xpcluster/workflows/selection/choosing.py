"""From curves of scores to a choice."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.workflows.selection.scoring import Trials

_SIGNIFICANT = 3.0  # standard errors; many values of K are tried
_LEAST_SHARE = 0.1  # of what structureless rows gain: mere shapes, such as a disc, differ by less
_SHARP = 2.5  # how much faster the error falls before a sharp bend than after it
_MOST_RANKED = 4
_PERFECT = 1e-12  # of the error at K = 1; less is rounding


class Curve(NamedTuple):
    """Higher is better. `versions` are the curve's jackknife copies, scaled so that they scatter as its error does."""

    values: HostArray
    versions: HostArray

    @staticmethod
    def of(trials: HostArray) -> "Curve":
        counts = np.maximum(np.count_nonzero(~np.isnan(trials), axis=0), 1)
        mean = np.where(np.isnan(trials).all(axis=0), np.nan, np.nansum(trials, axis=0) / counts)
        return Curve(
            mean, np.nan_to_num((trials - mean) / np.sqrt(np.maximum(counts * (counts - 1), 1)), posinf=0, neginf=0)
        )

    def spread(self) -> HostArray:
        """The standard error of each value."""
        return np.sqrt((self.versions**2).sum(axis=0))


class Choice(NamedTuple):
    ranking: list[int]  # places among the Ks, the best first
    rule: str  # "peak"; or, for a curve with none, "bend" or "end"


def gap_curve(trials: Trials) -> Curve:
    """How much more the logarithm of the held-out error has fallen since K = 1 than it does without structure."""
    data, reference = _gain(trials.errors * trials.sizes[:, None]), _gain(trials.references)
    return Curve(data.values - reference.values, np.concatenate([data.versions, reference.versions]))


def has_structure(trials: Trials) -> bool:
    gap = gap_curve(trials)
    return bool(
        (gap.values > _SIGNIFICANT * gap.spread() + _LEAST_SHARE * _gain(trials.references).values.clip(0, 1)).any()
    )


def _gain(errors: HostArray) -> Curve:
    def gain(totals: HostArray) -> HostArray:
        return -np.log(np.maximum(totals / np.maximum(totals[..., :1], 1e-300), _PERFECT))

    count = len(errors)
    without = gain(np.array([np.delete(errors, one, axis=0).sum(axis=0) for one in range(count)]))
    return Curve(gain(errors.sum(axis=0)), (without - without.mean(axis=0)) * np.sqrt((count - 1) / count))


def by_gap(trials: Trials, ks: HostArray, is_wanted: HostArray) -> Choice:
    """`ks` go on a little past the wanted ones, to tell a peak at the end from a curve that is still rising."""
    gap = gap_curve(trials)
    peak, sharpness = by_peak(gap, is_wanted), _sharpness(_gain(trials.errors * trials.sizes[:, None]).values, ks)
    best, earlier = peak.ranking[0], max(len(ks) - 5, 0)
    # On a plateau some point is highest by chance. A peak falls well away, or the error bends sharply there.
    fall, noise = gap.values[best] - gap.values[-1], gap.spread()[best]
    is_clear = fall > noise + _LEAST_SHARE * min(abs(gap.values[best]), 1)
    if is_clear or best == len(ks) - 1 or (fall > -noise and sharpness[best] >= _SHARP):
        return peak
    slopes = (gap.values[-1] - gap.values[[0, earlier]]) / (ks[-1] - ks[[0, earlier]])
    if sharpness[is_wanted].max() < _SHARP and slopes[1] > slopes[0] / 2:
        return Choice(_peaks(gap.values, is_wanted, int(np.flatnonzero(is_wanted)[-1])), "end")
    return Choice(_peaks(sharpness, is_wanted), "bend")


def by_peak(curve: Curve, is_wanted: HostArray, prefer_large: bool = False) -> Choice:
    """The first peak (or the largest K) that is within two standard errors of the best."""
    values = np.where(np.isnan(curve.values), -np.inf, curve.values)
    best = _peaks(values, is_wanted)[0]
    is_close = values >= values[best] - 2 * curve.spread()[best]
    close = np.flatnonzero(is_wanted & is_close & (_is_peak(np.where(is_wanted, values, -np.inf)) | prefer_large))
    return Choice(_peaks(values, is_wanted, int(close[-1] if prefer_large else close[0])), "peak")


def by_bend(falling: HostArray, ks: HostArray, is_wanted: HostArray) -> Choice:
    """For a score that is 1 at K = 1, and falls with K on any data."""
    falling = np.where(ks == 1, 1, falling)
    return Choice(_peaks(_sharpness(-np.log(np.maximum(falling, _PERFECT)), ks), is_wanted), "bend")


def _sharpness(gains: HostArray, ks: HostArray) -> HostArray:
    """The slope before each K over that of the next three steps; a floor keeps noise from counting."""
    before = np.diff(gains, prepend=np.nan) / np.diff(ks, prepend=0)
    ahead = np.minimum(np.arange(len(ks)) + 3, len(ks) - 1)
    after, floor = (gains[ahead] - gains) / (ks[ahead] - ks), 0.1 * np.nansum(np.abs(before)) / len(ks)
    return np.nan_to_num(before / (np.maximum(after, 0) + floor), nan=0)


def _is_peak(values: HostArray) -> HostArray:
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    return (values >= padded[:-2]) & (values >= padded[2:])


def _peaks(values: HostArray, is_wanted: HostArray, first: int | None = None) -> list[int]:
    """After `first`, the local maxima by height, and then the rest."""
    is_peak, places = _is_peak(values), np.flatnonzero(is_wanted)
    first = int(places[values[places].argmax()]) if first is None else first
    ranking = places[np.lexsort((-values[places], ~is_peak[places]))].tolist()
    return [first, *(place for place in ranking if place != first and values[place] > -np.inf)][:_MOST_RANKED]
