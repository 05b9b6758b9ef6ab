"""Times as a figure reads them, and as a figure or a page writes them."""

from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import MINUTELY, SECONDLY, AutoDateLocator, ConciseDateFormatter

from xpcluster.plot.style import letters_across
from xpcluster.tables.roles import epoch_unit

MIDNIGHT = pd.Timestamp(0)
_ONE_DAY = pd.Timedelta(days=1)
_SAMPLED_TIMES = 1000
# For ticks that are years, months, days, hours, minutes and seconds apart.
_TICK_FORMATS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S.%f"]
_FORMATS_AT_ZERO = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S.%f"]


def drawable_times(column: pd.Series) -> pd.Series | None:
    """The column as dates or numbers, or None if it holds neither.

    Placeholders such as 9999-12-31 are blanked out. They are not real times, and Matplotlib cannot draw them.
    """
    times = _as_times(column)
    if times is None:
        return None
    is_real = times.between("1678", "2262") if times.dtype.kind == "M" else times.abs() < 1e150
    return times.where(is_real) if is_real.any() else None


def label_dates(ax: Axes, zone: tzinfo | None = None, *, has_days: bool = True) -> None:
    """Put dates on the x axis, as many as fit. Without `has_days` they are times of day."""
    locator = AutoDateLocator(zone, minticks=2, maxticks=max(letters_across(ax) // 12, 5))
    locator.intervald[MINUTELY] = locator.intervald[SECONDLY] = [1, 2, 5, 10, 15, 30]
    at_zero = _FORMATS_AT_ZERO if has_days else _TICK_FORMATS
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone, _TICK_FORMATS, None, at_zero, show_offset=False))


def are_times_of_day(times: pd.Index) -> bool:
    return times.dtype.kind == "m" and pd.Timedelta(0) <= times.min() and times.max() < _ONE_DAY


def time_writer(times: pd.Index) -> Callable[[Any], str]:
    """A function that writes any one of these times, with just the digits that tell neighbouring rows apart."""
    if times.dtype.kind not in "Mm":
        return lambda seconds: f"{round(seconds, 6):,.12g} s"
    first = times[:_SAMPLED_TIMES]
    precision = _precision(first.tz_localize(None) if times.dtype.kind == "M" else MIDNIGHT + first)
    if times.dtype.kind == "M":
        return lambda time: _date_text(time, precision)

    def clock_text(elapsed: pd.Timedelta) -> str:
        clock = (MIDNIGHT + elapsed).time().isoformat(precision or "minutes")
        return f"day {elapsed.days + 1}, {clock}" if elapsed.days else clock

    return clock_text


def _date_text(time: pd.Timestamp, precision: str | None) -> str:
    date = f"{time.year:04}-{time.month:02}-{time.day:02}"
    return date if precision is None else f"{date} {time.time().isoformat(precision)}"


def _precision(times: pd.DatetimeIndex) -> str | None:
    """The smallest unit worth writing, as `isoformat` names it. It is None if the date is enough."""
    steps = times[1:] - times[:-1]
    step = steps[steps > pd.Timedelta(0)].median()
    if step < pd.Timedelta(seconds=1):
        return "microseconds" if step < pd.Timedelta(milliseconds=1) else "milliseconds"
    if times.second.to_numpy().any():
        return "seconds"
    return None if times.is_normalized else "minutes"


def _as_times(column: pd.Series) -> pd.Series | None:
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if column.dtype.kind != "M" and (numbers := _parsed(column, pd.to_numeric)) is not None:
        numbers = numbers.astype(np.float64).where(np.isfinite)
        unit = epoch_unit(numbers.min(), numbers.max())
        return pd.to_datetime(numbers, unit=unit) if unit else numbers
    dates = _parsed(column, partial(pd.to_datetime, format="ISO8601", utc=True))
    return None if dates is None else dates.dt.tz_localize(None)


def _parsed(column: pd.Series, parse: Callable[..., pd.Series]) -> pd.Series | None:
    """The whole column is parsed only if most of its first values can be."""
    return parse(column, errors="coerce") if parse(column[:100], errors="coerce").notna().mean() > 0.5 else None
