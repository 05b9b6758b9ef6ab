"""The order of a table's rows in time: its recordings, and the episodes that labels form in them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.signals.timeline import GAP_STEPS, LEAST_STEPS_OF_A_RATE, RATE_TOLERANCE, first_rows
from xpcluster.states.episodes import episodes, transitions
from xpcluster.tables.table import Table
from xpcluster.workflows.over_time.times import WAY_ROUND, in_seconds, read_times

_SEAMS_PER_STEP_BACK = 4
_MOST_INTERLEAVED = 1000


class Order(NamedTuple):
    """Rows in time order, one recording after the other."""

    rows: HostArray  # The table's row number at each position.
    lengths: HostArray  # Of the recordings.
    times: pd.Index | None  # At each position.
    names: list[str] | None  # Of the recordings, if files or a column name them.
    notes: list[str]

    @property
    def is_as_given(self) -> bool:
        return bool((np.diff(self.rows) == 1).all())

    def as_given(self, values: HostArray) -> HostArray:
        """Values in time order, put back in the table's order."""
        result = np.empty_like(values)
        result[self.rows] = values
        return result

    def times_as_given(self) -> pd.Series | None:
        return None if self.times is None else pd.Series(self.times[self.as_given(np.arange(len(self.rows)))])

    def episodes(self, labels: HostArray) -> pd.DataFrame:
        """`labels` are in the table's order, and so are the row numbers of the result."""
        frame = episodes(labels[self.rows], self.times, self.lengths)
        firsts = frame["first_row"].to_numpy()
        if self.times is None:
            frame["start"] = self.rows[firsts]
            frame["end"] = self.rows[firsts + frame["n_rows"].to_numpy() - 1] + 1
        frame["first_row"] = self.rows[firsts]
        if self.names is not None:
            frame["recording"] = np.array(self.names, object)[frame["recording"].to_numpy()]
        return frame

    def transitions(self, labels: HostArray) -> pd.DataFrame:
        return transitions(labels[self.rows], self.times, self.lengths)


def order_of(
    table: Table,
    clock: Sequence[str] = (),
    recording: str | None = None,
    missing: Collection[str] = (),
    keys: Sequence[str] = (),
) -> Order:
    """Each file is a recording, and so is each value of the column `recording`. `clock` has the time's columns.

    `keys` are columns of names. One of them may show that the rows of several recordings take turns.
    """
    rows, lengths, names = _recordings(table, recording)
    if not clock:
        return Order(rows, lengths, None, names, [])
    times, notes = read_times(table, clock, missing)
    seconds = in_seconds(times)
    is_untimed = np.isnan(seconds)
    parts, donors, events = [], [], Counter[str]()
    for part in np.split(rows, first_rows(lengths)[1:]):
        if is_untimed[part].all():
            raise ValueError(f"{table.place(part[0], clock[0])}: this recording has no times. Add them. {WAY_ROUND}")
        part, event = _in_order(table, clock[0], part, seconds, times.dtype.kind == "M")
        events[event] += 1
        parts.append(part)
        # A row without a time stays where it is, and takes the time of the row before it.
        timed = np.flatnonzero(~is_untimed[part])
        donors.append(part[timed[np.maximum(np.searchsorted(timed, np.arange(len(part)), "right") - 1, 0)]])
    rows, timed_rows = np.concatenate(parts), np.concatenate(donors)

    steps = np.diff(seconds[timed_rows])
    steps[first_rows(lengths)[1:] - 1] = np.nan
    repeats = np.flatnonzero((steps == 0) & ~is_untimed[rows[1:]] & ~is_untimed[rows[:-1]])
    if 3 * len(repeats) > len(steps):
        _require_one_recording(table, keys, rows[repeats], rows[repeats + 1])
    jumps = np.flatnonzero(steps < 0) + 1
    notes += _rate_notes(table, clock[0], rows, lengths, steps)
    if events["reversed"]:
        notes.append("Rows that came newest first were read from the last to the first.")
    if events["sorted"]:
        notes.append("The rows were not in time order, so they were read in the order of their times.")
    if len(jumps):
        notes.append(
            f"The clock jumps back at {table.place(rows[jumps[0]], clock[0])}"
            f"{f', and at {len(jumps) - 1:,} more rows' * (len(jumps) > 1)}. A new recording starts there."
        )
    if len(repeats):
        notes.append(f"Rows with the same time as the row before ({len(repeats):,}) keep their order.")
    if is_untimed.any():
        notes.append(f"Rows without a time ({np.count_nonzero(is_untimed):,}) keep their place.")

    starts = np.union1d(first_rows(lengths), jumps)
    if names is not None:
        names = _numbered_repeats([names[i] for i in np.searchsorted(np.cumsum(lengths), starts, "right")])
    return Order(rows, np.diff(starts, append=len(rows)), times[timed_rows], names, notes)


def _recordings(table: Table, recording: str | None) -> tuple[HostArray, HostArray, list[str] | None]:
    """The rows of one recording after the other, and the recordings' lengths and names, as they first appear."""
    columns = [table.column(name) for name in dict.fromkeys([table.source, recording]) if name is not None]
    if not columns:
        return np.arange(len(table)), np.array([len(table)]), None
    numbers = np.zeros(len(table), np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(distinct) + codes)[0]
    rows, lengths = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    firsts = [column.iloc[rows[first_rows(lengths)]] for column in columns]
    return rows, lengths, [": ".join(map(str, values)) for values in zip(*firsts, strict=True)]


def _in_order(table: Table, name: str, rows: HostArray, seconds: HostArray, has_dates: bool) -> tuple[HostArray, str]:
    """One recording's rows in time order, and what was done. A few steps back may be left: there the clock was set."""
    times = seconds[rows]
    is_timed = ~np.isnan(times)
    steps = np.diff(times[is_timed])
    n_forward, n_back = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    if not n_back:
        return rows, "kept"
    event = "kept"
    if n_back > n_forward and _are_few(n_forward, n_back):
        rows, times, event = rows[::-1], times[::-1], "reversed"
        n_forward, n_back = n_back, n_forward
    is_nearly_in_order = _are_few(n_back, n_forward)
    # A count of seconds that starts again does not say which part came first, but a date does.
    if n_back and is_timed.all() and (has_dates or not is_nearly_in_order):
        by_time = np.argsort(times, kind="stable")
        # Where a clock was set back, sorting would mix two spans row by row. That makes many seams for one step back.
        n_seams = np.count_nonzero(np.diff(by_time) != 1)
        if (np.diff(times[by_time]) > 0).all() and n_seams <= _SEAMS_PER_STEP_BACK * n_back:
            return rows[by_time], "sorted"
    if is_nearly_in_order:
        return rows, event
    first = rows[is_timed][np.argmax(steps < 0) + 1]
    raise ValueError(
        f"{table.place(first, name)}: the time goes backwards here and at {n_back - 1:,} more rows. Times repeat, "
        "overlap or are missing, so the rows cannot be put in order. Sort them, or name the column that tells the "
        f"recordings apart (recording, --recording). {WAY_ROUND}"
    )


def _are_few(n_against: int, n_along: int) -> bool:
    return n_against <= 1 + n_along / 10


def _require_one_recording(table: Table, keys: Sequence[str], before: HostArray, after: HostArray) -> None:
    """These pairs of rows share their time. That is a coarse clock, unless a name changes within every pair."""
    for name in keys:
        codes, distinct = pd.factorize(table.column(name))
        if len(distinct) <= min(_MOST_INTERLEAVED, len(table) // 4) and (codes[before] != codes[after]).all():
            raise ValueError(
                f"The times repeat, once for each value of column {name!r}, so the rows of several recordings take "
                f"turns. Fit with recording={name!r} (--recording), or give each recording as a file of its own."
            )


def _rate_notes(table: Table, name: str, rows: HostArray, lengths: HostArray, steps: HostArray) -> list[str]:
    """Windows and gaps are judged by one sampling rate, so all recordings should have it."""
    firsts = first_rows(lengths)
    forward = {rows[first]: part[part > 0] for first, part in zip(firsts, np.split(steps, firsts[1:]), strict=True)}
    usual = {row: np.median(part) for row, part in forward.items() if len(part) >= LEAST_STEPS_OF_A_RATE}
    if not usual:
        return []
    fast, slow = min(usual, key=usual.__getitem__), max(usual, key=usual.__getitem__)
    problem = (
        f"The recordings have different sampling rates: time moves in steps of {usual[fast]:.3g} s from "
        f"{table.place(fast, name)}, but of {usual[slow]:.3g} s from {table.place(slow, name)}. Resample them."
    )
    if usual[slow] > GAP_STEPS * usual[fast]:  # Every step of the slow one would count as a gap.
        raise ValueError(f"{problem} {WAY_ROUND}")
    return [problem] if usual[slow] > (1 + RATE_TOLERANCE) * usual[fast] else []


def _numbered_repeats(names: list[str]) -> list[str]:
    """The second recording that has the name "a" is called "a (2)"."""
    seen, result = Counter[str](), []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
