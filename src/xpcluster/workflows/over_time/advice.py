"""Two cheap signs that a plain fit should have been a fit over time."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, cdiv, to_host
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.rows import as_rows, open_rows
from xpcluster.signals.periods import rhythm_of
from xpcluster.signals.timeline import checked_lengths, on_host
from xpcluster.states.episodes import run_starts

_BRIEF_ROWS = 3
_FEWEST_BLIPS = 20
_BLIP_SHARE = 0.25  # Of all runs.
_SHARE_OF_CHANCE = 0.7
_FEWEST_ROWS_OF_A_SIGNAL = 1024
_SAMPLED_READINGS, _SAMPLED_LABELS, _SAMPLED_COLUMNS = 1 << 15, 1 << 16, 66
_SPANS = 4
_SHARE_OF_A_STEP = 0.9  # Of a column's squared changes from row to row.
_OPTION = "To find states that last, use over_time=True (--over-time)."


def labels_flicker(labels: Any, lengths: Any = None) -> bool:
    """Whether whole-number labels in time order often leave a state for a few rows, only to return to it.

    Labels that switch about as often as shuffled ones do not flicker, because their order means nothing.
    """
    labels = np.asarray(on_host(labels))
    stretches = checked_lengths(lengths, len(labels))
    firsts = run_starts(labels, stretches)
    states = labels[firsts]
    is_blip = (np.diff(firsts)[1:] <= _BRIEF_ROWS) & (states[:-2] == states[2:])
    shares = np.bincount(labels - labels.min()) / len(labels)
    switches_by_chance = (1 - np.sum(shares**2)) * (len(labels) - len(stretches))
    has_order = len(firsts) - len(stretches) < _SHARE_OF_CHANCE * switches_by_chance
    return bool(has_order and is_blip.sum() >= max(_FEWEST_BLIPS, _BLIP_SHARE * len(firsts)))


def looks_like_raw_signal(X: Any, lengths: Any = None, *, backend: str = "auto") -> bool:
    """Whether the rows look like samples of an oscillation, or of noise whose loudness changes.

    It reads a sample of about a million values. `window="auto"` uses windows exactly when this is true.
    """
    with open_rows(as_rows(X), None, backend) as rows:
        return rhythm_of(rows, checked_lengths(lengths, rows.n_rows)).is_raw


def advice(readings: Readings, labels: HostArray, backend: str = "auto") -> list[str]:
    """A note for a plain fit that shows either sign. Only a few spans of rows are read, so it costs next to nothing."""
    n, d = readings.shape
    if n >= _FEWEST_ROWS_OF_A_SIGNAL:
        some_columns = readings.select(np.arange(0, d, cdiv(d, _SAMPLED_COLUMNS)))
        rows, lengths = _spans_of_rows(n, max(_SAMPLED_READINGS // some_columns.shape[1], _FEWEST_ROWS_OF_A_SIGNAL))
        sample = some_columns.rows(rows).dense()
        if looks_like_raw_signal(sample, lengths, backend=backend) and not _steps_between(sample, labels[rows]):
            return [f"The rows look like samples of a raw oscillation, and one sample says little. {_OPTION}"]
    rows, lengths = _spans_of_rows(n, _SAMPLED_LABELS)
    if labels_flicker(labels[rows], lengths):
        return [f"The labels flicker: they often leave a cluster for a few rows, only to return. {_OPTION}"]
    return []


def _steps_between(sample: Array, labels: HostArray) -> bool:
    """Whether the readings step from cluster to cluster and rest in between, as in a short duty cycle."""
    squares = np.nan_to_num(np.diff(to_host(sample), axis=0)) ** 2
    is_switch = labels[1:] != labels[:-1]
    moves_at_switches = squares[is_switch].sum(axis=0) >= _SHARE_OF_A_STEP * squares.sum(axis=0)
    return bool(is_switch.mean() < 1 / _BRIEF_ROWS and moves_at_switches[squares.any(axis=0)].mean() > 0.5)


def _spans_of_rows(n: int, most: int) -> tuple[HostArray, HostArray]:
    """The numbers of at most `most` rows that lie in a few evenly spread spans, and the lengths of those."""
    if n <= most:
        return np.arange(n), np.array([n])
    length = most // _SPANS
    starts = np.linspace(0, n - length, _SPANS).astype(np.intp)
    return (starts[:, None] + np.arange(length)).ravel(), np.full(_SPANS, length)
