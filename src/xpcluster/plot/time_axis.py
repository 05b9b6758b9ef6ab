"""An x axis for rows in time order, which gathers the rows into bins no narrower than a pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from xpcluster.backend.arrays import HostArray
from xpcluster.plot.style import letters_across, plain
from xpcluster.plot.times import MIDNIGHT, are_times_of_day, label_dates, time_writer
from xpcluster.signals.timeline import Timeline, checked_lengths, checked_times, first_rows

_SECONDS_PER_DAY = 86400
_LEAST_COVERAGE = 0.4  # If the rows cover less of their time span than this, the gaps are left out of the axis.
_LEAST_DISTINCT_TIMES = 300
_LONGEST_RECORDING_NAME = 16


class TimeAxis:
    """The axis shows real time where it can.

    If the rows have no times, recordings overlap in time, or gaps would take most of the room, then the rows are
    drawn side by side instead, and the ticks say where they are from.

    Attributes
    ----------
    x : the position of each row.
    recording_starts : the first row of each recording.
    edges : the positions between the bins.
    firsts : the first row of each bin that holds any. Such a bin is called filled.
    sizes : the number of rows in each filled bin.
    is_after_break : for each filled bin, whether a gap or the end of a recording comes right before it.
    sources : for each bin, the number of the filled bin that it shows, or −1 in a gap.
    """

    def __init__(self, n_rows: int, times: Any, lengths: Any, n_bins: int) -> None:
        self._times = None if times is None else checked_times(times, n_rows)
        self.recording_starts = first_rows(checked_lengths(lengths, n_rows))
        timeline = Timeline(n_rows, lengths, self._times)
        real_time = None if self._times is None else _real_time(self._times, timeline.rate)
        self._is_real_time = real_time is not None
        x, step = real_time or (np.arange(n_rows, dtype=np.float64), 1.0)
        self.x: HostArray = x
        self.edges = np.linspace(self.x[0], self.x[-1] + step, n_bins + 1)

        bounds = np.append(np.searchsorted(self.x, self.edges[:-1]), n_rows)
        is_filled = np.diff(bounds) > 0
        self.firsts = bounds[:-1][is_filled]
        stretch_starts = first_rows(timeline.lengths)
        self.is_after_break = np.isin(self.firsts, stretch_starts)
        # An empty bin shows the row before it, unless that row ended its stretch more than a step ago.
        is_gap = ~is_filled & np.isin(bounds[:-1], stretch_starts) & (self.edges[:-1] > self.x[bounds[:-1] - 1] + step)
        self.sources = np.where(is_gap, -1, np.cumsum(is_filled) - 1)
        self.sizes = np.diff(self.firsts, append=n_rows)

    def filled_bins_of(self, rows: HostArray) -> HostArray:
        return np.searchsorted(self.firsts, rows, side="right") - 1

    def label(self, ax: Axes, recordings: Sequence[Any] | None, first_row: int) -> None:
        """Set the limits, the ticks and the title of the x axis."""
        margin = 0.003 * (self.edges[-1] - self.edges[0])  # Without it, half of a spike in the first row is cut off.
        ax.set_xlim(self.edges[0] - margin, self.edges[-1] + margin)
        times = self._times
        if times is not None and self._is_real_time:
            _label_real_time(ax, times)
        elif len(self.recording_starts) > 1:
            self._label_recordings(ax, range(len(self.recording_starts)) if recordings is None else recordings)
        elif times is not None:
            write = time_writer(times)
            n_ticks = max(letters_across(ax) // (len(write(times[-1])) + 6), 2)
            rows = np.unique(np.arange(n_ticks) * len(times) // n_ticks)
            ax.set_xticks(rows, [write(times[row]) for row in rows], ha="left")
            ax.set_xlabel("Time, with the rows evenly spaced")
        else:
            _label_numbers(ax, "Row", integer=True)
            ax.xaxis.set_major_formatter(lambda x, _: f"{first_row + x:,.0f}")

    def _label_recordings(self, ax: Axes, names: Sequence[Any]) -> None:
        """Name the start of each recording, as far as the names have room."""
        starts = self.recording_starts
        rows_per_letter = len(self.x) / letters_across(ax)
        ticks: list[int] = []
        texts = []
        number = 0
        while number < len(starts):
            text = plain(names[number], _LONGEST_RECORDING_NAME)
            if ticks and starts[number] + len(text) * rows_per_letter > len(self.x):
                break
            ticks.append(starts[number])
            texts.append(text)
            number = int(np.searchsorted(starts, starts[number] + (len(text) + 3) * rows_per_letter))
        ax.set_xticks(ticks, texts, ha="left")
        ax.set_xlabel("Recordings, one after the other")


def _real_time(times: pd.Index, rate: float | None) -> tuple[HostArray, float] | None:
    """The rows' positions and the sampling step in the axis's unit, or None if real time would show them badly."""
    if rate is None or not times.is_monotonic_increasing:
        return None
    if are_times_of_day(times):
        times = MIDNIGHT + times
    step = 1 / rate
    if times.dtype.kind == "M":
        # Matplotlib counts dates in days, and draws only the years 1 to 9999.
        dates = times if times.tz is None else times.tz_convert(None)
        if dates[0].year < 1000 or dates[-1].year > 9000:
            return None
        start = date2num(dates[0].to_datetime64())
        x = start + (dates - dates[0]).to_numpy() / np.timedelta64(1, "D")
        step /= _SECONDS_PER_DAY
    else:
        x = times.total_seconds().to_numpy() if times.dtype.kind == "m" else times.to_numpy(np.float64)
    if max(-x[0], x[-1]) > 1e150:
        return None
    # A coarse clock would pile the rows on a few spots, and so would times too fine for floating-point numbers.
    is_fine = np.count_nonzero(np.diff(x)) >= min(len(x) // 2, _LEAST_DISTINCT_TIMES)
    return (x, step) if is_fine and len(x) * step >= _LEAST_COVERAGE * (x[-1] - x[0]) else None


def _label_real_time(ax: Axes, times: pd.Index) -> None:
    if times.dtype.kind == "M":
        label_dates(ax, times.tz)
        zone = "" if times.tz is None else f" ({plain(times.tz)})"
        ax.set_xlabel(f"Time{zone}, from {times[0]:%Y-%m-%d}")
    elif are_times_of_day(times):
        label_dates(ax, has_days=False)
        ax.set_xlabel("Time")
    else:
        _label_numbers(ax, "Time (s)", integer=False)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))


def _label_numbers(ax: Axes, title: str, *, integer: bool) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(max(letters_across(ax) // 11, 2), steps=[1, 2, 5, 10], integer=integer))
    ax.set_xlabel(title)
