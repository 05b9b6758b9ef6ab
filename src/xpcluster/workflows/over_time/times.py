"""Reading a table's time column as timestamps, times of day, or numbers of seconds."""

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from xpcluster.backend.arrays import HostArray
from xpcluster.signals.timeline import GAP_STEPS
from xpcluster.tables.roles import epoch_unit
from xpcluster.tables.table import MISSING, Table

WAY_ROUND = "Or leave the column out (ignore, --ignore), and rows are taken in the table's order."

_TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_DAY_AND_MONTH = r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?!\d)"
_ZONE = r":\d\d(?:[.,]\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_FIRST_DATE, _LAST_DATE = 1900_01_01, 2100_01_01
_LONGEST_SPAN, _FARTHEST = 9e9, 6e10  # In seconds: 285 years, and 1,900 years from 1970.
# The seconds in each unit, and the words for it.
_UNITS = {
    "nanoseconds": (1e-9, "ns|nanos|nanoseconds?"),
    "microseconds": (1e-6, "[uµμ]s|usecs?|micros|microseconds?"),
    "milliseconds": (1e-3, "ms|msecs?|millis|milliseconds?"),
    "seconds": (1.0, "s|secs?|seconds?"),
    "minutes": (60.0, "mins?|minutes?"),
    "hours": (3600.0, "h|hrs?|hours?"),
    "days": (86400.0, "d|days?"),
}


def clock_columns(table: Table, candidates: Sequence[str]) -> list[str]:
    """The first of these time columns. A date and a time of day that stand in two columns are both taken."""
    pair = list(candidates[:2])
    if len(pair) == 2 and all(name in table.others for name in pair):
        firsts = {name: _first(table.others[name][:100].astype("string")) for name in pair}
        for date, time in (pair, pair[::-1]):
            if ":" not in firsts[date] and re.fullmatch(_TIME_OF_DAY, firsts[time]):
                return [date, time]
    return pair[:1]


def read_times(table: Table, names: Sequence[str], missing: Collection[str] = ()) -> tuple[pd.Index, list[str]]:
    """A time for each row, NaN or NaT where it is missing, and notes on what was assumed."""
    name = names[0]
    column, unit = table.column(name), table.units.get(name, "")
    if column.dtype.kind in "iuf":
        return _from_numbers(column.to_numpy(np.float64, na_value=np.nan), name, unit)
    if len(names) == 1 and column.dtype.kind in "Mm":
        times = pd.Index(column.array if isinstance(column.dtype, pd.DatetimeTZDtype) else column.to_numpy())
        return _within_reach(times, name), []
    text = _as_text(column, missing)
    for other in names[1:]:
        text = text + " " + _as_text(table.others[other], missing)
    if re.fullmatch(r"[-+]?\d*[.,]?\d*(?:[eE][-+]?\d+)?", _first(text)):
        times, notes = _from_numbers(table.numbers_in(name, missing)[0], name, unit)
    else:
        times, notes = _from_text(text, name)
    for row in np.flatnonzero(times.isna() & text.notna().to_numpy())[:1]:
        raise ValueError(
            f"{table.place(row, name)}: {text.iloc[row][:40]!r} cannot be read as a time. "
            f"Write all times alike, such as 2024-02-01 13:00:00. {WAY_ROUND}"
        )
    return _within_reach(times, name), notes


def in_seconds(times: pd.Index) -> HostArray:
    """Seconds from the earliest time."""
    elapsed = (times - times.min()).to_numpy()
    return elapsed / np.timedelta64(1, "s") if times.dtype.kind in "Mm" else elapsed


def _within_reach(times: pd.Index, name: str) -> pd.Index:
    """Refuses times that pandas cannot subtract or write."""
    if times.dtype.kind in "Mm" and times.notna().any():
        seconds = times.dropna().asi8 / (np.timedelta64(1, "s") / np.timedelta64(1, times.unit))
        if np.ptp(seconds) > _LONGEST_SPAN or np.abs(seconds).max() > _FARTHEST:
            raise ValueError(f"Some times in column {name!r} lie centuries apart, or from today. {WAY_ROUND}")
    return times


def _as_text(column: pd.Series, missing: Collection[str]) -> pd.Series:
    text = column.astype("string").str.strip()
    return text.mask(text.str.lower().isin([*MISSING, *(word.lower() for word in missing)]))


def _first(text: pd.Series) -> str:
    present = text.dropna()
    return present.iloc[0].strip() if len(present) else ""


def _from_numbers(values: HostArray, name: str, stated_unit: str) -> tuple[pd.Index, list[str]]:
    """Unix times and dates such as 20240201 are timestamps. Other numbers have the header's unit, or are seconds."""
    numbers = pd.Index(np.where(np.isfinite(values), values, np.nan), np.float64)
    if unit := epoch_unit(numbers.min(), numbers.max()):
        return pd.to_datetime(numbers, unit=unit).round("us"), []
    if numbers.min() >= _FIRST_DATE and numbers.max() <= _LAST_DATE:
        dates = _parsed(pd.Series(numbers).astype("string").str.removesuffix(".0"), "%Y%m%d")
        if (dates.isna() == numbers.isna()).all():
            return dates, []
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{name} {stated_unit}").lower())
    for word in reversed(words):
        for unit, (seconds, spellings) in _UNITS.items():
            if re.fullmatch(spellings, word):
                notes = [f"The numbers in {name} were read as {unit}."] if seconds != 1 else []
                return pd.Index(np.round(numbers.to_numpy() * seconds, 9)), notes
    note = f"The numbers in {name} were read as seconds. For another unit, put it in the name, as in {name}_ms."
    return numbers, [note]


def _from_text(text: pd.Series, name: str) -> tuple[pd.Index, list[str]]:
    first = _first(text)
    if re.fullmatch(r"\d\d?:\d\d[.,]\d+", first):  # Minutes and seconds, as a stopwatch shows them.
        return _from_text("0:" + text, name)
    if re.fullmatch(_TIME_OF_DAY, first):
        with_seconds = text.str.replace(",", ".").str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        return pd.Index(pd.to_timedelta(with_seconds, errors="coerce")), []
    if date := re.match(_DAY_AND_MONTH, first):
        return _from_day_and_month(text, name, date[1], "%Y" if len(date[2]) == 4 else "%y")
    times = _parsed(text, "ISO8601")
    if times.isna().all():
        with warnings.catch_warnings(action="ignore"):
            times = _parsed(text, guess_datetime_format(first) or "ISO8601")
    return times, []


def _parsed(text: pd.Series, layout: str) -> pd.DatetimeIndex:
    """Times that name their zone are given in UTC, so that daylight saving makes no jump."""
    times = pd.DatetimeIndex(pd.to_datetime(text, format=layout, errors="coerce", utc=True))
    return times if re.search(_ZONE, _first(text)) else times.tz_localize(None)


def _from_day_and_month(text: pd.Series, name: str, mark: str, year: str) -> tuple[pd.Index, list[str]]:
    """01/02/2024 can be read in two ways. The one that suits all rows is taken, or else the one with fewer jumps."""
    parts = text.str.extract(r"^([^ T,]*)[ T,]*(.*)$")
    clock = parts[1].mask(parts[1] == "", "0:00").str.replace(",", ".")
    # On a fixed date, the time of day can be read whatever its form, also with AM and PM.
    codes, distinct = pd.factorize(clock, use_na_sentinel=False)
    on_one_day = _parsed("2000-01-01 " + pd.Series(distinct, dtype="string"), "mixed").tz_localize(None)
    time_of_day = (on_one_day - pd.Timestamp("2000-01-01"))[codes]
    day_first, month_first = (
        _parsed(parts[0], mark.join([*order, year])) + time_of_day for order in (("%d", "%m"), ("%m", "%d"))
    )
    best, other = sorted([day_first, month_first], key=lambda times: (times.isna().sum(), _count_jumps(times)))
    if best.isna().sum() > text.isna().sum():
        return best, []  # The caller names the first time that cannot be read.
    if best.isna().sum() < other.isna().sum() or best.equals(other):
        return best, []
    if mark == ".":
        return day_first, []  # Dates with dots put the day first wherever they are in use.
    if parts[0].nunique() == 1:
        return time_of_day, [f"The date in {name} can be read in two ways, so only the time of day is used."]
    if time_of_day.nunique() > 1 and _count_jumps(best) < _count_jumps(other):
        order = "day" if best is day_first else "month"
        return best, [f"The dates in {name} were read with the {order} first, which leaves fewer jumps in time."]
    raise ValueError(
        f"The dates in column {name!r}, such as {_first(text)!r}, are ambiguous: the day or the month may come first. "
        f"Write them as 2024-02-01. {WAY_ROUND}"
    )


def _count_jumps(times: pd.Index) -> int:
    steps = np.abs(np.diff(in_seconds(times.dropna())))
    steps = steps[steps > 0]
    return int(np.count_nonzero(steps > GAP_STEPS * np.median(steps))) if len(steps) else 0
