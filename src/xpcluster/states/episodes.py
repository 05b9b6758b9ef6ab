"""Episodes, which are runs of rows with one label, and the transitions between them."""

from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.runtime.memory import require_memory
from xpcluster.signals.timeline import Timeline, checked_lengths, checked_times, first_rows, on_host


def episodes(labels: Any, times: Any = None, lengths: Any = None) -> pd.DataFrame:
    """List the episodes in a sequence of labels.

    An episode is a run of rows with one label, so the list tells when each state began and how long it lasted. An
    episode also ends with its recording, and at a gap in time. The labels may come from any model.

    Parameters
    ----------
    labels : array of shape (N,)
        Numbers or names, in time order. Missing labels count as one state.
    times : array of shape (N,), optional
        A timestamp, or a number of seconds, for each row. A step back, or a pause of more than five usual steps, is a
        gap.
    lengths : list of int, optional
        The number of rows in each recording. By default all rows are one recording.

    Returns
    -------
    episodes : pandas.DataFrame
        A row for each episode, with the columns `state`, `start`, `end`, `duration`, `first_row` and `n_rows`. With
        `lengths` there is also `recording`, which counts from 0. Without `times`, starts and ends are row numbers. An
        episode ends where the next one starts, or one sampling step after its last row if a gap or the end of the
        recording follows.

    See Also
    --------
    transitions : Counts which state follows which.

    Examples
    --------
    >>> import xpcluster as xc
    >>> found = xc.episodes(["idle", "idle", "run", "idle"], times=[0, 10, 20, 30])
    >>> found[["state", "start", "duration"]].to_numpy().tolist()
    [['idle', 0, 20.0], ['run', 20, 10.0], ['idle', 30, 10.0]]
    """
    values, codes = _checked_labels(labels)
    clock = None if times is None else checked_times(times, len(codes))
    timeline = Timeline(len(codes), lengths, clock)
    firsts = run_starts(codes, timeline.lengths)
    stops = np.append(firsts[1:], len(codes))
    start: Any = firsts
    end: Any = stops
    if clock is not None:
        seconds = 1 / timeline.rate if timeline.rate else 0.0
        after_last = clock[stops - 1] + (pd.Timedelta(seconds=seconds) if clock.dtype.kind in "Mm" else seconds)
        start = clock[firsts]
        end = after_last.where(np.isin(stops, np.cumsum(timeline.lengths)), clock[stops % len(codes)])
    columns = {"state": values[firsts], "start": start, "end": end, "duration": end - start}
    columns |= {"first_row": firsts, "n_rows": stops - firsts}
    if lengths is not None:
        columns["recording"] = np.searchsorted(np.cumsum(checked_lengths(lengths, len(codes))), firsts, side="right")
    return pd.DataFrame(columns, copy=False)


def transitions(labels: Any, times: Any = None, lengths: Any = None) -> pd.DataFrame:
    """Count how often each state is directly followed by each other state.

    The counts show the usual order of a machine's states, and the switches that are rare. Nothing is counted across the
    end of a recording or a gap in time.

    Parameters
    ----------
    labels : array of shape (N,)
        Numbers or names, in time order. Missing labels count as one state.
    times : array of shape (N,), optional
        A timestamp, or a number of seconds, for each row. A step back, or a pause of more than five usual steps, is a
        gap.
    lengths : list of int, optional
        The number of rows in each recording. By default all rows are one recording.

    Returns
    -------
    counts : pandas.DataFrame of shape (K, K)
        A row for the state before, and a column for the state after. The diagonal is 0. If there are so many distinct
        labels that the table would not fit in memory, the call is refused.

    See Also
    --------
    episodes : Lists the runs themselves.

    Examples
    --------
    >>> import xpcluster as xc
    >>> counts = xc.transitions(["idle", "run", "run", "idle", "run", "stop"])
    >>> counts.loc["idle"].to_dict()
    {'idle': 0, 'run': 2, 'stop': 0}
    """
    values, codes = _checked_labels(labels)
    stretches = Timeline(len(codes), lengths, times).lengths
    switches = np.setdiff1d(run_starts(codes, stretches), first_rows(stretches), assume_unique=True)
    states = values[np.unique(codes, return_index=True)[1]]
    purpose = f"Counting the transitions between {len(states):,} distinct labels"
    require_memory(HOST, 16 * len(states) ** 2, purpose, "Pass the labels of clusters, and not readings or ids.")
    counts = np.zeros((len(states), len(states)), np.int64)
    np.add.at(counts, (codes[switches - 1], codes[switches]), 1)
    return pd.DataFrame(counts, states.rename("from"), states.rename("to"))


def run_starts(codes: HostArray, lengths: HostArray) -> HostArray:
    """The first row of each run of equal numbers within stretches of these lengths."""
    is_first = np.append(True, codes[1:] != codes[:-1])
    is_first[first_rows(lengths)] = True
    return np.flatnonzero(is_first)


def _checked_labels(labels: Any) -> tuple[pd.Index, HostArray]:
    """The labels, and the rank of each among the distinct ones. Missing labels count as one state."""
    labels = on_host(labels)
    if np.ndim(labels) != 1 or not len(labels):
        raise ValueError(f"labels must have one value for each row, and at least one; got shape {np.shape(labels)}.")
    values = pd.Index(labels)
    return values, pd.factorize(values, sort=True, use_na_sentinel=False)[0]
