"""How rows lie in time: recordings, gaps, the sampling rate, and durations."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HOST, HostArray, Place, to_host
from xpcluster.backend.checks import MAX_ROWS, positive_count, real_number, require_one_each
from xpcluster.runtime.memory import require_memory

GAP_STEPS = 5  # A pause of more usual steps than this is a gap. A few lost samples are not.
RATE_TOLERANCE = 0.2
LEAST_STEPS_OF_A_RATE = 20


def on_host(values: Any) -> Any:
    """A device's array is copied to the host. Anything else comes back as it is."""
    return values if Place.of(values).is_host else to_host(values)


def checked_lengths(lengths: Any, n_rows: int) -> HostArray:
    """The number of rows in each recording. None means that all rows are one recording."""
    if lengths is None:
        return np.array([n_rows], np.int64)
    counts = np.asarray(on_host(lengths))
    if counts.ndim != 1 or counts.dtype.kind not in "iu" or (counts < 1).any():
        raise ValueError(f"lengths must be a list of whole numbers of at least 1; got {lengths!r}.")
    if (total := counts.sum(dtype=np.float64)) != n_rows:  # A sum of integers could wrap round.
        raise ValueError(f"lengths add up to {total:,.0f}, but there are {n_rows:,} rows.")
    return counts.astype(np.int64)


def first_rows(lengths: HostArray) -> HostArray:
    """Where each of several consecutive spans of these lengths begins."""
    return np.cumsum(lengths) - lengths


def positions_within(lengths: HostArray) -> HostArray:
    """For each row, its number within its own span."""
    return np.arange(lengths.sum()) - np.repeat(first_rows(lengths), lengths)


def checked_times(times: Any, n_rows: int) -> pd.Index:
    """One time for each row: timestamps, durations, or numbers of seconds."""
    values = on_host(times)
    require_one_each(np.shape(values), n_rows, "times")
    index = pd.Index(values)
    if index.dtype.kind not in "Mmiuf":
        raise ValueError(f"times must be timestamps or numbers of seconds; their type is {index.dtype}.")
    for row in np.flatnonzero(index.isna())[:1]:
        raise ValueError(f"times has a missing value at row {row}.")
    return index


class Timeline:
    """Splits rows into stretches, which are the parts of recordings that have no gap in time.

    `lengths` has the rows of each stretch. `rate` is in Hz, or None if the times do not tell it.
    """

    def __init__(self, n_rows: int, lengths: Any = None, times: Any = None) -> None:
        self.lengths = checked_lengths(lengths, n_rows)
        self.rate: float | None = None
        self._rates_by_first_row: dict[int, float] = {}  # Of the recordings, if there are several.
        if times is not None:
            self._split_at_gaps(checked_times(times, n_rows))

    def given_or_measured(self, rate: Any) -> float | None:
        """The rate that the user gave, or else that of the times."""
        return self.rate if rate is None else real_number(rate, "rate", positive=True)

    def require_rate(self, fitted: float | None) -> None:
        """Windows are counted in rows, so at another rate their features would mean something else.

        The recordings must agree with each other, and with the fitted rate if there is one.
        """
        rates = self._rates_by_first_row
        if rates and max(rates.values()) > (1 + RATE_TOLERANCE) * min(rates.values()):
            fast, slow = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
            raise ValueError(
                f"The recordings have different sampling rates: {rates[fast]:.4g} Hz from row {fast:,}, but "
                f"{rates[slow]:.4g} Hz from row {slow:,}. Their windows would not be alike, so resample them to one "
                "rate, or fit them separately."
            )
        if self.rate and fitted and abs(self.rate / fitted - 1) > RATE_TOLERANCE:
            raise ValueError(
                f"The times show a sampling rate of {self.rate:.4g} Hz, but the model was fitted at {fitted:.4g} Hz. "
                "Resample the signal, or fit a model at this rate."
            )

    def _split_at_gaps(self, times: pd.Index) -> None:
        if times.dtype.kind in "Mm":
            steps = np.diff(times.values) / np.timedelta64(1, "s")
        else:
            steps = np.diff(times.to_numpy(np.float64))
        is_break = np.zeros(len(steps), bool)
        is_break[first_rows(self.lengths)[1:] - 1] = True
        forward = steps[~is_break & (steps > 0)]
        backward = np.flatnonzero(~is_break & (steps < 0))
        # A clock may be set back now and then, but not at every tenth step.
        if len(backward) > 1 + len(forward) / 10:
            raise ValueError(
                f"The rows must be in time order, but times go backwards at {len(backward):,} rows, first at row "
                f"{backward[0] + 1}. Sort the rows, or pass lengths if they are several recordings."
            )
        if len(self.lengths) > 1:
            self._measure_recordings(steps)
        is_break[backward] = True
        if len(forward):
            is_break |= steps > GAP_STEPS * np.median(forward)
            # The mean step is right also where a coarse clock gives many rows the same time.
            self.rate = float(1 / steps[~is_break].mean())
        self.lengths = np.diff(np.flatnonzero(np.concatenate([[True], is_break, [True]])))

    def _measure_recordings(self, steps: HostArray) -> None:
        is_long = self.lengths > LEAST_STEPS_OF_A_RATE
        for first, length in zip(first_rows(self.lengths)[is_long], self.lengths[is_long], strict=True):
            own = steps[first : first + length - 1]
            if len(forward := own[own > 0]) >= LEAST_STEPS_OF_A_RATE:
                # A coarse clock gives several rows for each of its steps.
                self._rates_by_first_row[int(first)] = len(own) / len(forward) / float(np.median(forward))


def as_row_count(value: Any, rate: float | None, name: str) -> int:
    """A number of rows, from that number itself or from a duration such as "2s"."""
    if not isinstance(value, str | timedelta | np.timedelta64):
        return positive_count(value, name, otherwise='a duration such as "2s", or ')
    try:
        seconds = pd.Timedelta(value) / pd.Timedelta(1, "s")
    except ValueError:
        seconds = np.nan
    has_no_unit = isinstance(value, str) and not re.search("[a-zA-Z:]", value)
    if has_no_unit or not seconds > 0:
        raise ValueError(f'{name} must be a number of rows, or a positive duration such as "2s"; got {value!r}.')
    if rate is None:
        raise ValueError(
            f"{name}={value!r} is a duration, but the sampling rate is unknown. "
            f"Give the rate or the rows' times, or give {name} as a number of rows."
        )
    return max(round(min(seconds * rate, MAX_ROWS)), 1)


def window_counts(lengths: HostArray, window: int, step: int) -> HostArray:
    """How many whole windows each stretch holds."""
    return np.maximum((lengths - window) // step + 1, 0)


def window_starts(lengths: HostArray, window: int, step: int) -> HostArray:
    """The first row of each window. No window spans two stretches."""
    counts = window_counts(lengths, window, step)
    n_windows = int(counts.sum())
    require_memory(
        HOST, 24 * n_windows, f"Listing {n_windows:,} windows", "Use a longer step, or fewer rows at a time."
    )
    return np.repeat(first_rows(lengths), counts) + step * positions_within(counts)


def sampled_starts(lengths: HostArray, window: int, most: int) -> HostArray:
    """The first rows of at most `most` windows that are spread evenly over the signal."""
    step = max(window // 8, 1)
    counts = window_counts(lengths, window, step)
    chosen = np.linspace(0, counts.sum() - 1, min(most, counts.sum())).astype(np.int64)
    stretches = np.searchsorted(np.cumsum(counts), chosen, side="right")
    return first_rows(lengths)[stretches] + step * (chosen - first_rows(counts)[stretches])


def typical_length(lengths: HostArray) -> int:
    """Half of all rows lie in stretches at least this long."""
    rising = np.sort(lengths)
    return int(rising[np.searchsorted(np.cumsum(rising), rising.sum() / 2)])
