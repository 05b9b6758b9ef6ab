"""Readings over time, a lane for each column, with the states shaded and the alarms marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from xpcluster.backend.arrays import HostArray
from xpcluster.metrics.labels import ranked
from xpcluster.plot.style import (
    ALARM_COLOR,
    NO_CLUSTER_COLOR,
    Names,
    add_legend,
    axes_or_new,
    colors_of,
    largest,
    letters_across,
    plain,
)
from xpcluster.plot.time_axis import TimeAxis
from xpcluster.signals.timeline import checked_lengths, on_host

MOST_LANES = 12
_MOST_COLORED_STATES = 200
_MOST_NUMBERED_ALARMS = 9
_PIXELS_PER_BIN = 2
_SHADE = 0.2
_STRIP_LEVELS = 16

# The y axis points down, and its unit is the height of a lane. The first lane starts at 0, below the two strips.
_STATE_STRIP = 0.2
_ALARM_STRIP = 0.3
_TRACE_TOP = 0.28  # Within a lane. Its title is above this.
_TRACE_BOTTOM = 0.93


def traces(
    readings: Any,
    labels: Any = None,
    times: Any = None,
    lengths: Any = None,
    *,
    alarms: pd.DataFrame | None = None,
    names: Names = None,
    recordings: Sequence[Any] | None = None,
    first_row: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw readings over time, with the states shaded and the alarms marked.

    This figure shows what each state looks like in the sensors' own units, and what happened during an alarm. Each
    column has a lane with its own scale. Where several rows fall on one pixel, a grey band spans their least and
    greatest readings, and a dark line follows their mean. So a spike of one row stays visible among millions.

    A strip at the top shows each state's share of the rows at each time, and the lanes are shaded by the commonest
    state. A reading so far out that it would flatten the rest is drawn as a triangle at the edge of its lane, and the
    lane's title gives its value.

    Parameters
    ----------
    readings : DataFrame or array of shape (n_rows, n_columns) or (n_rows,)
        The readings in time order, with NaN for a missing one. The first 12 columns are drawn.
    labels : array of shape (n_rows,), optional
        The state of each row.
    times : array of shape (n_rows,), optional
        Timestamps, or numbers of seconds. If recordings overlap in time, or gaps would take most of the axis, the
        rows are drawn side by side instead.
    lengths : list of int, optional
        The number of rows in each recording. Thin white lines part the recordings, if there is room.
    alarms : DataFrame, optional
        The columns `first_row` and `n_rows` say where each alarm lies in `readings`, as in `AutoCluster.alarms_`.
        Alarms are drawn in red, and the first nine are numbered from 1 where there is room.
    names : dict, optional
        What to call each label in the legend, such as `AutoCluster.names_`.
    recordings : list of str, optional
        What to call each recording. By default they are numbered from 0.
    first_row : int, default=0
        The number that the axis gives the first row if there are no times. It helps to draw a part of a table.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. All lanes share them.

    See Also
    --------
    timeline : The states' shares over time, for rows in any order.
    xpcluster.episodes : The same states as a table.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X, states = xc.datasets.make_signal(6000, n_states=2, random_state=0)
    >>> ax = xc.plot.traces(X, states, names={0: "idle", 1: "running"})
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['idle', 'running']
    """
    frame = _checked_readings(readings)
    n_rows, n_lanes = frame.shape
    if recordings is not None and len(recordings) != (n_recordings := len(checked_lengths(lengths, n_rows))):
        raise ValueError(f"recordings must have a name for each of the {n_recordings} lengths; got {len(recordings)}.")
    alarm_starts, alarm_stops = _checked_alarms(alarms, n_rows)
    states = None if labels is None else ranked(labels, n_rows)
    ax = axes_or_new(ax, (10, inches_high(n_lanes)))
    axis = TimeAxis(n_rows, times, lengths, max(int(ax.bbox.width / _PIXELS_PER_BIN), 1))

    top = 0.0
    ticks: dict[float, str] = {}
    if states is not None:
        top -= _STATE_STRIP
        ticks[top / 2] = "State"
        add_legend(ax, states[0], _draw_states(ax, axis, *states, n_lanes), names, above=True)
    is_alarm = _covered(axis.filled_bins_of(alarm_starts), axis.filled_bins_of(alarm_stops - 1), len(axis.firsts))
    if len(alarm_starts):
        _draw_alarms(ax, axis, is_alarm, alarm_starts, top)
        top -= _ALARM_STRIP
        ticks[top + 0.75 * _ALARM_STRIP] = "Alarm"
    for lane, (name, column) in enumerate(frame.items()):
        ticks |= _draw_lane(ax, axis, lane, name, column.to_numpy(np.float64, na_value=np.nan), is_alarm)

    ax.hlines(range(n_lanes), axis.edges[0], axis.edges[-1], color="white", linewidth=2)
    if 1 < len(axis.recording_starts) <= letters_across(ax) / 2:
        ax.vlines(axis.x[axis.recording_starts[1:]], top, n_lanes, color="white", linewidth=0.8, zorder=1)
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set_ylim(n_lanes, top)
    ax.tick_params(labelsize="small")
    ax.spines[["top", "right", "left"]].set_visible(False)
    axis.label(ax, recordings, first_row)
    return ax


def inches_high(n_lanes: int) -> float:
    """A good height for a figure of so many lanes."""
    return 1.4 + 0.85 * min(n_lanes, MOST_LANES)


def _checked_readings(readings: Any) -> pd.DataFrame:
    if isinstance(readings, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(readings)
    else:
        values = np.asarray(on_host(readings))
        if values.ndim not in (1, 2):
            raise ValueError(f"readings must have one or two dimensions; got shape {values.shape}.")
        frame = pd.DataFrame(values, copy=False).add_prefix("x")
    if frame.empty:
        raise ValueError(f"readings must have at least one row and one column; got shape {frame.shape}.")
    frame = frame.iloc[:, :MOST_LANES]
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"readings must be numbers, but column {name!r} has the type {dtype}.")
    return frame


def _checked_alarms(alarms: pd.DataFrame | None, n_rows: int) -> tuple[HostArray, HostArray]:
    """The first row of each alarm, and the row after its last."""
    if alarms is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if not isinstance(alarms, pd.DataFrame) or not {"first_row", "n_rows"} <= set(alarms.columns):
        raise ValueError("alarms must be a DataFrame with the columns first_row and n_rows, as alarms_ is.")
    starts = alarms["first_row"].to_numpy(np.int64)
    stops = starts + alarms["n_rows"].to_numpy(np.int64)
    for number in np.flatnonzero((starts < 0) | (stops <= starts) | (stops > n_rows))[:1]:
        span = f"rows {starts[number]:,} to {stops[number] - 1:,}"
        raise ValueError(f"An alarm covers {span}, but readings has the rows 0 to {n_rows - 1:,}.")
    return starts, stops


def _covered(firsts: HostArray, lasts: HostArray, n_bins: int) -> HostArray:
    """Which bins lie in any of these spans."""
    changes = np.bincount(firsts, minlength=n_bins + 1) - np.bincount(lasts + 1, minlength=n_bins + 1)
    return np.cumsum(changes)[:-1] > 0


def _draw_states(ax: Axes, axis: TimeAxis, labels: HostArray, ranks: HostArray, n_lanes: int) -> HostArray:
    """Draw the strip of shares and shade the lanes. Returns the number of rows in each state."""
    sizes = np.bincount(ranks)
    colored = largest(sizes, _MOST_COLORED_STATES)
    # The states that are too small for a colour share one slot. A last slot is the white of a gap.
    palette = np.vstack([colors_of(labels)[colored], NO_CLUSTER_COLOR, (1, 1, 1)])
    n_slots = len(palette)
    slots = np.full(len(labels), len(colored))
    slots[colored] = np.arange(len(colored))
    n_filled = len(axis.firsts)
    cells = np.repeat(np.arange(n_filled) * n_slots, axis.sizes) + slots[ranks]
    counts = np.bincount(cells, minlength=n_filled * n_slots)

    # With each bin's rows sorted by state, the strip shows the states of evenly spaced rows from top to bottom.
    levels = (np.arange(_STRIP_LEVELS)[:, None] + 0.5) / _STRIP_LEVELS
    stacked = np.searchsorted(np.cumsum(counts), axis.firsts + levels * axis.sizes) % n_slots
    strip = palette[np.where(axis.sources < 0, -1, stacked[:, axis.sources])]
    ax.imshow(strip, extent=(axis.edges[0], axis.edges[-1], 0, -_STATE_STRIP), aspect="auto", interpolation="nearest")

    commonest = counts.reshape(n_filled, n_slots).argmax(axis=1)
    starts, stops, shades = _runs(np.where(axis.sources < 0, -1, commonest[axis.sources]))
    boxes = _boxes(axis.edges[starts], axis.edges[stops], 0, n_lanes)
    colors = 1 - _SHADE * (1 - palette[shades])
    ax.add_collection(PolyCollection(boxes, facecolors=colors, linewidths=0, antialiaseds=False, zorder=0))
    return sizes


def _draw_alarms(ax: Axes, axis: TimeAxis, is_alarm: HostArray, first_rows: HostArray, bottom: float) -> None:
    starts, stops, is_on = _runs(is_alarm[axis.sources] & (axis.sources >= 0))
    middle = bottom - 0.45 * _ALARM_STRIP
    boxes = _boxes(axis.edges[starts[is_on]], axis.edges[stops[is_on]], middle, bottom - 0.15 * _ALARM_STRIP)
    # The outline keeps the shortest alarm a few pixels wide.
    ax.add_collection(PolyCollection(boxes, color=ALARM_COLOR, linewidths=1.5, joinstyle="miter", gid="alarms"))
    room = 1.5 * (axis.edges[-1] - axis.edges[0]) / letters_across(ax)
    taken: list[float] = []
    for number, x in enumerate(axis.x[first_rows[:_MOST_NUMBERED_ALARMS]], 1):
        if all(abs(x - other) > room for other in taken):
            ax.text(x, middle, str(number), ha="center", va="bottom", color=ALARM_COLOR, size="small", weight="bold")
            taken.append(x)


def _runs(values: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The start, the stop and the value of each run of equal values."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.append(starts[1:], len(values)), values[starts]


def _boxes(lefts: HostArray, rights: HostArray, top: float, bottom: float) -> Any:
    x = np.column_stack([lefts, rights, rights, lefts])
    return np.stack([x, np.broadcast_to([top, top, bottom, bottom], x.shape)], axis=2)


def _draw_lane(
    ax: Axes, axis: TimeAxis, lane: int, name: Any, values: HostArray, is_alarm: HostArray
) -> dict[float, str]:
    """Draw one column. Returns its ticks, as a text for each height."""
    lows, means, highs = _envelope(values, axis.firsts)
    if np.isnan(means).all():
        _write_title(ax, axis, lane, name, ": no readings")
        return {}
    low, high = _scale(lows, highs)

    def height(readings: HostArray) -> HostArray:
        share = (np.clip(readings, low, high) - low) / (high - low)
        return lane + _TRACE_BOTTOM - share * (_TRACE_BOTTOM - _TRACE_TOP)

    x = axis.x[axis.firsts]
    band = height(np.column_stack([lows, highs]))
    if axis.sizes.max() > 1:
        _draw_line(ax, axis, band, color="0.55", linewidth=1.2, gid="range")
    _draw_line(ax, axis, height(means)[:, None], color="0.1", linewidth=0.8, gid="mean")
    if is_alarm.any():
        _draw_line(ax, axis, np.where(is_alarm[:, None], band, np.nan), color=ALARM_COLOR, linewidth=1.2, gid="alarm")

    beyond = []
    for extremes, is_beyond, marker in ((lows, lows < low, "v"), (highs, highs > high, "^")):
        if is_beyond.any():
            ax.plot(x[is_beyond], height(extremes[is_beyond]), marker, color="0.1", markersize=4, gid="beyond")
            beyond.append(f"{np.nanmin(extremes) if marker == 'v' else np.nanmax(extremes):.4g}")
    _write_title(ax, axis, lane, name, f", reaches {' and '.join(beyond)}" if beyond else "")

    round_numbers = np.array(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(low, high))
    inside = round_numbers[(round_numbers >= low) & (round_numbers <= high)]
    ticks = np.unique(inside[[0, -1]]) if len(inside) else inside
    return {float(y): f"{tick + 0.0:.10g}" for y, tick in zip(height(ticks), ticks, strict=True)}


def _envelope(values: HostArray, firsts: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The least, the mean and the greatest reading in each filled bin, or NaN if it has none."""
    is_reading = np.abs(values) < 1e150  # Larger numbers would overflow in Matplotlib.
    summed = values
    if not is_reading.all():
        values = np.where(is_reading, values, np.nan)
        summed = np.where(is_reading, values, 0)
    counts = np.add.reduceat(is_reading, firsts, dtype=np.int64)
    means = np.add.reduceat(summed, firsts) / np.where(counts > 0, counts, np.nan)
    return np.fmin.reduceat(values, firsts), means, np.fmax.reduceat(values, firsts)


def _scale(lows: HostArray, highs: HostArray) -> tuple[float, float]:
    """A lane's limits. They hold all readings, unless a few lie so far out that the rest would be a flat line."""
    least, greatest = np.nanmin(lows), np.nanmax(highs)
    low = np.nanquantile(lows, 0.02, method="lower")
    high = np.nanquantile(highs, 0.98, method="higher")
    if (span := high - low) > 0:
        least = least if least >= low - 4 * span else low - span
        greatest = greatest if greatest <= high + 4 * span else high + span
    margin = 0.02 * (greatest - least)
    if margin <= 1e-12 * abs(least):
        margin = 0.05 * abs(least) or 1
    return float(least - margin), float(greatest + margin)


def _draw_line(ax: Axes, axis: TimeAxis, heights: HostArray, **style: Any) -> None:
    """Join the points in `heights`, which has a row for each filled bin. The line stops at each break in time."""
    per_bin = heights.shape[1]
    breaks = np.flatnonzero(axis.is_after_break) * per_bin
    x = np.insert(np.repeat(axis.x[axis.firsts], per_bin), breaks, np.nan)
    y = np.insert(heights.ravel(), breaks, np.nan)
    # A line does not show a reading that has no neighbours, so such a reading gets a dot.
    is_drawn = np.pad(~np.isnan(y), per_bin)
    is_alone = ~np.isnan(y) & ~is_drawn[: -2 * per_bin] & ~is_drawn[2 * per_bin :]
    ax.plot(x, y, marker="o", markersize=2, markeredgewidth=0, markevery=is_alone, **style)


def _write_title(ax: Axes, axis: TimeAxis, lane: int, name: Any, remark: str) -> None:
    room = max(int(0.85 * letters_across(ax)) - len(remark), 10)
    x = axis.edges[0] + 0.005 * (axis.edges[-1] - axis.edges[0])
    ax.text(x, lane + 0.14, plain(name, room) + remark, va="center", size="small", weight="bold", clip_on=True)
