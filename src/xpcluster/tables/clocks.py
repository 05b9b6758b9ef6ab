"""Recognising clocks, counters, the parts of a date and unit numbers by their values."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from xpcluster.backend.arrays import HostArray

LEAST_ROWS = 20
_LEAST_RISES, _LEAST_RISES_OF_A_NAMED_METER = 20, 5

# The least and greatest value of each part of a date, and its usual names.
_PARTS = {
    "year": (1900, 2100, "year|yr|y{2,4}|jahr"),
    "short year": (0, 99, "year|yr|yy"),
    "month": (1, 12, "month|mon?|mm|monat"),
    "day": (1, 31, "day|dd|dy|da|tag"),
    "day of year": (1, 366, "doy|j?day|dayofyear|julianday"),
    "hour": (0, 24, "hour|hr|hh?|stunde"),
    "hhmm": (0, 2400, "hhmm|hourminute|time"),
    "minute": (0, 59, "minute|min?|mm|mn"),
    "second": (0, 60, "second|sec|ss"),
}
_TIME_OF_DAY = "hour", "minute", "second"
# The parts that must stand side by side, and those that may follow them.
_LAYOUTS = (
    (("year", "month", "day"), _TIME_OF_DAY),
    (("day", "month", "year"), _TIME_OF_DAY),
    (("month", "day", "year"), _TIME_OF_DAY),
    (("year", "day of year", "hour"), ("minute", "second")),
    (("year", "day of year", "hhmm"), ("second",)),
    (("year", "month"), ()),
    (("year", "day of year"), ()),
    (("short year", "month", "day", "hour"), ("minute", "second")),
    (_TIME_OF_DAY, ()),
)


def is_whole(values: HostArray) -> HostArray:
    """Whether each column holds only whole numbers and gaps."""
    return ((values == np.rint(values)) | np.isnan(values)).all(axis=0)


def runs_one_way(steps: HostArray) -> HostArray:
    """Whether nine in ten of each column's moves go in the same direction."""
    ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (np.maximum(ups, downs) >= 9 * np.minimum(ups, downs)) & (ups + downs > 0)


def is_counter(values: HostArray, is_first: bool) -> bool:
    """Whether the values count up or down, perhaps with restarts. `is_first` is for a table's first column."""
    steps, whole = np.diff(values), bool(is_whole(values))
    if len(values) < LEAST_ROWS:
        return whole and len(values) > 3 and bool((steps == 1).all())
    if whole and runs_one_way(steps) and _keeps_pace_over_stretches(values):
        return True
    if (step := np.quantile(steps, 0.5, method="higher")) == 0:
        return False
    ratios = steps / step
    if np.mean(np.abs(ratios - 1) <= 0.02) >= (0.8 if whole else 0.95):
        return True
    if whole:
        takes_turns = np.ptp(values) > 1 and ((steps == 1) | (steps == -np.ptp(values))).all()
        only_restarts = np.mean(ratios > 0) >= 0.95 and (ratios[ratios <= 0] < -5).all()
        if takes_turns or only_restarts:
            return True
    # A smooth sensor can also rise in every row, so jitter needs more evidence, and the pace must not drift.
    keeps_pace = all(abs(np.median(part) - 1) <= 0.25 for part in np.array_split(ratios, 3))
    return bool((whole or is_first) and keeps_pace and np.mean(np.abs(ratios - 1) <= 0.6) >= 0.9)


def _keeps_pace_over_stretches(values: HostArray) -> bool:
    """A clock whose single steps are erratic, or often zero, still gains the same in each thirtieth of the rows.

    Sorted readings do that too. They are told apart by their many steps of several times the mean step.
    """
    stretch = max(len(values) // 30, 4)
    gains = np.diff(values[::stretch])
    usual = np.median(gains)
    has_short_steps = np.mean(np.abs(np.diff(values)) <= max(3 * abs(usual) / stretch, 1)) >= 0.98
    return bool(has_short_steps and abs(usual) >= 4 and np.mean(np.abs(gains - usual) <= 0.25 * abs(usual)) >= 0.8)


def is_meter(values: HostArray, is_named_so: bool) -> bool:
    """Whether the values are a running total, such as an energy meter's, or a clock that is rounded.

    Those never fall, except at a reset. A smooth reading may never fall either, so more evidence is needed.
    """
    steps = np.diff(values)
    rises, falls = steps[steps > 0], -steps[steps < 0]
    if len(rises) < (_LEAST_RISES_OF_A_NAMED_METER if is_named_so else _LEAST_RISES):
        return False
    usual_rise = np.median(rises)
    if 10 * len(falls) > len(rises) or (falls < 5 * usual_rise).any():
        return False
    return is_named_so or _stops_and_goes(steps) or _is_a_rounded_line(steps / usual_rise)


def _stops_and_goes(steps: HostArray) -> bool:
    """Whether the values stall abruptly and then rise again. A reading that levels off slows down gradually."""
    waits = np.diff(np.flatnonzero(steps > 0))
    windows = np.lib.stride_tricks.sliding_window_view(waits, 9)
    is_stall = windows[:, 4] > 5 * np.delete(windows, 4, axis=1).max(axis=1)
    # Sorted readings have a few long ties too, but those hold a small share of the rows.
    return bool(windows[is_stall, 4].sum() >= 0.05 * len(steps))


def _is_a_rounded_line(relative_steps: HostArray) -> bool:
    """Rounding turns even steps into two sizes of step, and the rarer size comes at even intervals."""
    _, kinds, counts = np.unique(relative_steps.round(2), return_inverse=True, return_counts=True)
    commonest = np.argsort(counts)[-2:]
    waits = np.diff(np.flatnonzero(kinds == commonest[0]))
    if counts[commonest].sum() < 0.95 * len(kinds) or len(waits) < 10:
        return False
    return bool(np.ptp(np.quantile(waits, [0.05, 0.95], method="nearest")) <= 1)


def restarts(values: HostArray) -> HostArray:
    """The rows after which a counter starts again."""
    directions = np.sign(np.diff(values))
    return np.flatnonzero(directions * np.nansum(directions) < 0)


def numbers_units(values: HostArray, restart_rows: HostArray | None) -> bool:
    """Whether the values number blocks of rows, one block after the other.

    The blocks must end where a counter restarts. If `restart_rows` is None, they must be numbered from 0 or 1.
    """
    steps = np.diff(values)
    ends = np.flatnonzero(steps)
    if not (len(values) >= LEAST_ROWS and is_whole(values) and len(ends) and np.mean(steps[ends] == 1) >= 0.5):
        return False
    if restart_rows is None:
        return bool(values[0] in (0, 1) and 2 <= len(ends) <= len(values) / 5 and (steps[ends] == 1).all())
    return bool(np.isin(ends, restart_rows).all())


def date_parts(names: Sequence[str], sample: HostArray, column: Callable[[int], HostArray]) -> set[int]:
    """The numbers of the columns that together spell a date or a time of day.

    `sample` holds some rows of all columns, in order, and `column` gives a whole column by its number.
    """
    least, greatest, whole = np.fmin.reduce(sample), np.fmax.reduce(sample), is_whole(sample)
    fits = {part: whole & (least >= low) & (greatest <= high) for part, (low, high, _) in _PARTS.items()}
    with np.errstate(all="ignore"):
        steps = np.diff(sample, axis=0)
    moves_by_one = 2 * (np.abs(steps) == 1).sum(axis=0) >= (np.abs(steps) > 0).sum(axis=0)
    may_lead = (runs_one_way(steps) & moves_by_one) | (least == greatest)
    found: set[int] = set()
    for needed, optional in _LAYOUTS:
        for start in np.flatnonzero(fits[needed[0]]).tolist():
            places = {}
            for j, part in enumerate(needed + optional, start):
                if j == len(names) or j in found or not fits[part][j]:
                    break
                places[part] = j
            if len(places) < len(needed):
                continue
            named = {j for part, j in places.items() if _is_named_as(part, names[j])}
            parts = [places[part] for part in _PARTS if part in places]
            # Without names, a set point beside some dead channels must not pass for a date.
            n_moving = np.count_nonzero(least[parts] < greatest[parts])
            is_evident = n_moving >= 2 or ("year" in needed and len(needed) >= 3)
            if named >= set(parts[: len(needed)]) or (is_evident and may_lead[parts[0]] and len(sample) >= LEAST_ROWS):
                told = _order_the_rows(parts, named, column)
                found.update(told if len(told) >= len(needed) else ())
    return found


def _is_named_as(part: str, name: str) -> bool:
    return re.fullmatch(_PARTS[part][2], re.sub(r"[\W_]", "", name.lower())) is not None


def _order_the_rows(parts: list[int], named: set[int], column: Callable[[int], HostArray]) -> list[int]:
    """The leading columns of `parts`, coarsest first, that put the rows in order of time or are `named` as parts."""
    told, is_tied = [], np.array(True)
    for j in parts:
        steps = np.nan_to_num(np.diff(column(j)))
        # A finer part is judged on the rows that the coarser ones leave tied. If those are few, it must be constant.
        has_ties = is_tied.mean() >= 0.3
        judged = steps * is_tied if has_ties else steps
        if not (j in named or not judged.any() or (has_ties and runs_one_way(judged))):
            break
        told.append(j)
        is_tied = is_tied & (steps == 0)
    return told
