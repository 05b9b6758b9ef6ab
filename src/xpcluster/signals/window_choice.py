"""Choosing the length of a window from the signal itself."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up, to_host
from xpcluster.rows import Rows
from xpcluster.signals.extraction import Extractor
from xpcluster.signals.groups import SHORTEST_WINDOW, default_groups
from xpcluster.signals.timeline import as_row_count, sampled_starts, typical_length

_USUAL_SHORTEST, _LONGEST = 32, 8192
_WINDOWS_PER_STRETCH = 16
_SAMPLED_VALUES = 1 << 20


def checked_window(window: Any, rate: float | None, lengths: HostArray) -> int:
    """The rows in a window, which may be given as a duration. At least one stretch must hold a whole window."""
    n_rows = as_row_count(window, rate, "window")
    if n_rows < SHORTEST_WINDOW:
        raise ValueError(f"A window must hold at least {SHORTEST_WINDOW} rows, but window={window!r} holds {n_rows}.")
    require_one_window(lengths, n_rows)
    return n_rows


def require_one_window(lengths: HostArray, window: int) -> None:
    if lengths.max() < window:
        subject = "The signal" if len(lengths) == 1 else "The longest recording without a gap"
        raise ValueError(
            f"{subject} is shorter than one window: it has {lengths.max():,} rows, and a window has {window:,}. "
            "Give more rows, or fit with a shorter window."
        )


def sample_for(rows: Rows, lengths: HostArray, window: int) -> HostArray:
    """The starts of enough windows to judge a signal by."""
    return sampled_starts(lengths, window, min(max(_SAMPLED_VALUES // (window * rows.n_columns), 64), 512))


def choose_window(rows: Rows, lengths: HostArray, period: int | None, longest: int | None = None) -> int:
    """Of one period, two, four and so on, the length whose features change least from one window to the next.

    Features of too short a window follow the phase of the signal and its noise. Those of too long a window mix states.
    """
    stretch = typical_length(lengths)
    most = max(stretch // _WINDOWS_PER_STRETCH, min(_USUAL_SHORTEST, stretch // 4))
    most = max(min(most, longest or _LONGEST, _LONGEST), SHORTEST_WINDOW)
    shortest = round_up(_USUAL_SHORTEST, period or 1)
    if 2 * shortest > most:
        return min(shortest, most)
    candidates = [shortest << doublings for doublings in range((most // shortest).bit_length())]
    return max(candidates, key=lambda window: _persistence(rows, lengths, window))


def _persistence(rows: Rows, lengths: HostArray, window: int) -> float:
    """The mean, over the features, of the correlation between a window and the one that follows it."""
    starts = sample_for(rows, lengths, 2 * window)
    extractor = Extractor(window, default_groups(rows.n_columns)).with_log_scale(rows, starts)
    numbers = starts[:, None] + np.arange(window)
    earlier = to_host(extractor.at_rows(rows, numbers))
    later = to_host(extractor.at_rows(rows, numbers + window))
    pairs = np.ma.masked_invalid([earlier, later]) - np.nan_to_num(earlier[0])
    correlations = 1 - ((pairs[1] - pairs[0]) ** 2).mean(axis=0) / (2 * pairs.var(axis=(0, 1)))
    return float(np.maximum(np.ma.compressed(correlations), 0).sum() / max(np.ma.count(correlations), 1))
