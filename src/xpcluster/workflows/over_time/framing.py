"""Frames, which are what gets a state first: either the windows of a signal, or single rows."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where, round_up
from xpcluster.rows import Rows
from xpcluster.runtime.memory import require_memory
from xpcluster.signals.dropouts import require_no_infinity
from xpcluster.signals.extraction import Extractor
from xpcluster.signals.timeline import first_rows, positions_within, window_counts

_STEPS_PER_WINDOW = 8
_FEATURE_COPIES = 4
_BYTES_PER_STATE = 44  # For each frame: the state's costs, and the path that the search keeps for each K.


class Frames:
    """The frames of some stretches of rows. A stretch that is shorter than a window has one frame all the same.

    `counts` has the number of frames in each stretch, and `starts` the first row of each frame.
    """

    def __init__(self, lengths: HostArray, window: int | None) -> None:
        self.lengths = lengths
        self.window = window or 1
        self.step = max(self.window // _STEPS_PER_WINDOW, 1)
        self.lag = round(self.window / self.step)  # Frames this far apart hardly overlap.
        self.counts = np.maximum(window_counts(lengths, self.window, self.step), 1)
        self.starts = np.repeat(first_rows(lengths), self.counts) + self.step * positions_within(self.counts)

    def first_rows(self) -> HostArray:
        """Each row belongs to the frame whose middle is nearest. This gives the first row that belongs to each."""
        firsts = self.starts + (self.window - self.step) // 2
        firsts[first_rows(self.counts)] = first_rows(self.lengths)
        return firsts

    def is_whole(self) -> HostArray:
        """For each frame, whether its stretch holds a whole window."""
        return np.repeat(self.lengths >= self.window, self.counts)

    def features(self, rows: Rows, extractor: Extractor | None, n_states: int) -> Array:
        """A float64 row for each frame, once it is known that there is also room to decode so many states."""
        width = rows.n_columns if extractor is None else extractor.checked_width(rows.n_columns)
        n_bytes = len(self.starts) * (8 * width * _FEATURE_COPIES + _BYTES_PER_STATE * round_up(n_states, 8))
        require_memory(rows.place, n_bytes, "Finding states over time", "Use a longer window, or fewer rows or states.")
        xp = rows.place.xp
        if extractor is None:
            values = as_float64(rows.whole())
            require_no_infinity(values)
            return values
        is_whole = self.is_whole()
        parts = list(extractor.parts(rows, self.starts[is_whole]))
        if is_whole.all():
            return self._without_edges_of_dropouts(rows, xp.concat(parts))
        # A short stretch is read forwards and backwards in turn, until it fills a window.
        short = self.lengths[self.lengths < self.window, None]
        turns = np.arange(self.window) % (2 * short)
        parts.append(extractor.at_rows(rows, self.starts[~is_whole, None] + np.minimum(turns, 2 * short - 1 - turns)))
        features = rows.engine.take(xp.concat(parts), np.argsort(np.argsort(~is_whole, kind="stable")))
        return self._without_edges_of_dropouts(rows, features)

    def _without_edges_of_dropouts(self, rows: Rows, features: Array) -> Array:
        """Up to half of a window beside a long dropout is interpolated. Its features would pass for a new state."""
        xp = rows.place.xp
        is_missing = xp.isnan(features)
        if not bool(xp.any(is_missing)):
            return features
        first = np.repeat(first_rows(self.counts), self.counts)
        last = first + np.repeat(self.counts, self.counts) - 1
        is_near = is_missing
        for shift in range(-(self.lag // 2), self.lag // 2 + 1):
            neighbors = np.clip(np.arange(len(first)) + shift, first, last)
            is_near = is_near | xp.take(is_missing, rows.place.put(neighbors), axis=0)
        return fill_where(features, is_near, np.nan)
