"""How the rows of a page lie in time, and how the page says when something happened."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.plot.times import time_writer
from xpcluster.report.wording import counted, short
from xpcluster.workflows.over_time.explanation import duration_text
from xpcluster.workflows.over_time.order import Order


class History:
    """Rows are given by their number in the table. A length is in seconds, or in rows if there are no times."""

    def __init__(self, order: Order, episodes: pd.DataFrame, transitions: pd.DataFrame) -> None:
        self.order = order
        self.transitions = transitions
        durations = episodes["duration"]
        self.episodes = episodes.assign(
            length=durations.dt.total_seconds() if durations.dtype.kind == "m" else durations
        )
        self.has_times = order.times is not None
        self.has_recordings = len(order.lengths) > 1
        self._times: Any = order.times
        self._recording_ends = np.cumsum(order.lengths)

    @cached_property
    def lengths_by_state(self) -> dict[int, dict[str, float]]:
        """For each state that occurs: the count, the median, the max and the sum of its episodes' lengths."""
        return self.episodes.groupby("state")["length"].agg(["count", "median", "max", "sum"]).to_dict("index")

    @cached_property
    def positions(self) -> HostArray:
        """Where each row of the table lies in time order."""
        return self.order.as_given(np.arange(len(self.order.rows)))

    def recording_at(self, position: int) -> slice:
        """The positions of the recording that holds this position."""
        number = self._recording_number(position)
        end = int(self._recording_ends[number])
        return slice(end - int(self.order.lengths[number]), end)

    def length_text(self, length: float | pd.Timedelta) -> str:
        if not self.has_times:
            return counted(round(length), "row")
        return duration_text(length.total_seconds() if isinstance(length, pd.Timedelta) else length)

    def when(self, row: int) -> str:
        """The time of a row, or its number if there are no times."""
        return self._write_time(self._times[self.positions[row]]) if self.has_times else f"row {row:,}"

    def recording(self, row: int) -> str:
        number = self._recording_number(int(self.positions[row]))
        return str(number) if self.order.names is None else short(self.order.names[number])

    def place(self, row: int) -> str:
        """When a row was recorded, and in which recording if there are several."""
        return self.when(row) + (f" in recording {self.recording(row)}" if self.has_recordings else "")

    def span_text(self) -> str:
        """From the earliest time to the latest."""
        text = f"from {self._write_time(self._times.min())} to {self._write_time(self._times.max())}"
        zone = getattr(self._times, "tz", None)
        return text if zone is None else f"{text} ({zone})"

    def _recording_number(self, position: int) -> int:
        return int(np.searchsorted(self._recording_ends, position, side="right"))

    @cached_property
    def _write_time(self) -> Callable[[Any], str]:
        return time_writer(self._times)
