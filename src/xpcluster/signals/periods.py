"""What a signal's autocorrelation tells: its period, and whether its rows are raw samples."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where, to_host
from xpcluster.rows import Rows
from xpcluster.signals.timeline import sampled_starts, typical_length

_SHORTEST_SEGMENT, _LONGEST_SEGMENT = 32, 4096
_SAMPLED_VALUES = 1 << 20
_FAST_PERIOD = 16  # Rows that repeat within this many are an oscillation, never a cycle of states.
_LEAST_REBOUND = 0.1
_LEAST_MOMENTUM = 1.25
_RAW_SHARE = 0.25  # of the channels that vary


class Rhythm(NamedTuple):
    period: int | None  # In rows, or None if the signal does not repeat.
    is_raw: bool


def rhythm_of(rows: Rows, lengths: HostArray) -> Rhythm:
    """Judged on a bounded sample of segments that are spread evenly over the signal."""
    segment = min(max(rows.n_rows // 8, _SHORTEST_SEGMENT), typical_length(lengths), _LONGEST_SEGMENT)
    if segment < _SHORTEST_SEGMENT:
        return Rhythm(None, False)
    count = min(max(_SAMPLED_VALUES // (segment * rows.n_columns), 4), 2 * rows.n_rows // segment)
    starts = sampled_starts(lengths, segment, count)
    xp = rows.place.xp
    sample = as_float64(rows.take((starts[:, None] + np.arange(segment)).ravel()))
    centered = _centered(xp.reshape(sample, (len(starts), segment, rows.n_columns)))
    levels = _autocorrelations(centered)
    loudness = _autocorrelations(_centered(xp.abs(centered)))
    varies = levels[:, 0] > 0
    if not varies.any():
        return Rhythm(None, False)

    chance = 6 / np.sqrt(min(len(starts) * segment, rows.n_rows))
    channels = zip(levels[varies], loudness[varies], strict=True)
    is_raw = [_oscillates(level, chance) or _is_modulated_noise(level, loud, chance) for level, loud in channels]
    return Rhythm(_period(levels[varies].mean(axis=0), chance), bool(np.mean(is_raw) >= _RAW_SHARE))


def _centered(segments: Array) -> Array:
    """Each segment less its mean, with zeros for missing readings. A constant channel gives exact zeros."""
    xp = Place.of(segments).xp
    is_missing = ~xp.isfinite(segments)
    highest = xp.max(fill_where(segments, is_missing, -np.inf), axis=1, keepdims=True)
    shifted = fill_where(segments - highest, is_missing, 0.0)
    count = xp.sum(xp.astype(~is_missing, xp.float64), axis=1, keepdims=True)
    return fill_where(shifted - xp.sum(shifted, axis=1, keepdims=True) / count, is_missing, 0.0)


def _autocorrelations(centered: Array) -> HostArray:
    """A row for each channel, with lags up to half a segment. Quiet segments count as much as loud ones."""
    place = Place.of(centered)
    xp = place.xp
    segment = centered.shape[1]
    tapered = centered * place.put(np.hanning(segment))[:, None]
    energy = xp.sum(tapered * tapered, axis=1, keepdims=True)
    power = xp.abs(xp.fft.rfft(tapered, n=2 * segment, axis=1)) ** 2 / fill_where(energy, energy == 0, 1.0)
    sums = np.fft.irfft(to_host(xp.sum(power, axis=0)).T)[:, : segment // 2]
    return sums / np.where(sums[:, :1] > 0, sums[:, :1], 1)


def _rebounds(correlation: HostArray) -> HostArray:
    """At each lag, how far the autocorrelation has risen again from its lowest value so far."""
    return correlation - np.minimum.accumulate(correlation)


def _period(correlation: HostArray, chance: float) -> int | None:
    """The first peak that rebounds nearly as far as any. Later ones are its multiples."""
    rebounds = _rebounds(correlation)
    if not rebounds.max() > max(chance, _LEAST_REBOUND / 2):
        return None
    is_peak = np.append(correlation[:-1] >= correlation[1:], True)
    return int(np.argmax(is_peak & (rebounds >= 0.9 * rebounds.max())))


def _oscillates(correlation: HostArray, chance: float) -> bool:
    """Whether a channel swings to and fro, as opposed to stepping from level to level, regularly or not.

    The mean squared change over a lag grows at most in proportion to the lag for steps, for noise and for a random
    walk. For a smooth swing it grows faster.
    """
    rebounds = _rebounds(correlation)
    least = _LEAST_REBOUND + chance
    if rebounds[: _FAST_PERIOD + 1].max() > least:
        return True
    lags = 2 ** np.arange(int(np.log2((len(correlation) - 1) / 4)) + 1)
    early = correlation[lags] - correlation[2 * lags]
    late = correlation[2 * lags] - correlation[4 * lags]
    is_first_descent = rebounds[4 * lags] == 0
    has_momentum = is_first_descent & (late > 2 * _LEAST_MOMENTUM * early) & (late > chance)
    return bool(rebounds.max() > least and has_momentum.any())


def _is_modulated_noise(level: HostArray, loudness: HostArray, chance: float) -> bool:
    """Whether a channel has no lasting level, but a loudness that lasts."""
    lags = slice(4, _FAST_PERIOD)
    return bool(loudness[lags].mean() > max(2 * abs(level[lags].mean()), chance / 2))
