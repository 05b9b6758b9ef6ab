"""Two cheap signs that a plain fit should have been a fit over time."""

from typing import Any

import numpy as np

from xpcluster.rows import as_rows, open_rows
from xpcluster.signals.periods import rhythm_of
from xpcluster.signals.timeline import checked_lengths, on_host
from xpcluster.states.episodes import run_starts

_BRIEF_ROWS = 3
_FEWEST_BLIPS = 20
_BLIP_SHARE = 0.25  # Of all runs.
_SHARE_OF_CHANCE = 0.7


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
