"""Telling readings from times, counters, ids, flags and text."""

import re
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.tables import clocks
from xpcluster.tables.table import MISSING, Table, looks_numeric

TIME, COUNTER, ID, TEXT, EMPTY = "a time", "a counter", "an id or label", "text", "empty"
DATE_PART, FLAG = "part of a date", "a flag (0/1 or true/false)"

_TIME_WORDS = {
    *("time", "timestamp", "ts", "date", "datetime", "epoch", "unixtime", "elapsed", "zeit", "datum"),
    *("millis", "micros", "uptime"),
}
_ID_WORDS = {"id", "uid", "uuid", "idx", "serial", "sn", "label", "class", "subject", "batch", "counter", "seq"}
_ID_NAMES = {
    *("index", "row", "#", "nr", "sample", "record", "sequence", "target", "activity", "category", "cluster"),
    *("machine", "device", "sensor", "unit", "user", "run", "trial", "session", "group", "state", "gas", "lot"),
    *("station", "site", "asset", "node", "shift", "fault", "imei", "patient", "operator", "plant", "experiment"),
}
_METER_WORDS = {
    *("total", "totaliser", "totalizer", "cumulative", "meter", "odometer", "hours", "runtime"),
    *("energy", "wh", "kwh", "mwh"),
}
_GLUED_ID = re.compile(rf"(?i)^({'|'.join(sorted(_ID_NAMES | _ID_WORDS))})(id|no|nr)$")
_WITH_UNIT = r"[-+]?\d+[.,]\d+ ?[^\d\s]{1,6}"
_LOOKS_LIKE_TIME = (
    r"\s*(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?(?:$|[ T,])|\d\d?:\d\d|\d\d?[- ][A-Za-z]{3}[- ]\d)"
)
_HEAD, _MOST_CLASSES, _MOST_WORDS = 1000, 32, 3
_MOST_COUNTERS, _LEAST_TICKS = 3, 5
_LEAST_CODE = 99  # in magnitude
_MOST_PLAIN_LABELS = 12  # so few whole numbers never look like readings


def _words(name: str) -> list[str]:
    name = _GLUED_ID.sub(r"\1 \2", name)
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_key(name: str) -> bool:
    """Whether a column of whole numbers with this name is likely to be an id or a label."""
    words = _words(name)
    if name.startswith("Unnamed: 0") or not words or any(map(str.isdigit, name)):
        return name.startswith("Unnamed: 0")
    is_numbered = (
        len(words) == 2 and words[0] in _ID_NAMES | _ID_WORDS and words[1] in ("no", "nr", "num", "number", "index")
    )
    return words[-1] in _ID_WORDS or words[0] == "id" or is_numbered or (len(words) == 1 and words[0] in _ID_NAMES)


def epoch_unit(least: float, greatest: float) -> str | None:
    """The unit in which these numbers, as times since 1970, fall in the years 1995 to 2065; or None."""
    units = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
    return next(
        (name for name, per_second in units.items() if 8e8 < least / per_second <= greatest / per_second < 3e9), None
    )


def guess_roles(
    table: Table, names: list[str], missing: Collection[str], is_code: Callable[[float], bool] = lambda _: False
) -> dict[str, str]:
    """The role of each of these columns that does not hold readings, such as a time or an id.

    `is_code` says whether a value means "no reading" in a column that otherwise holds only 0 and 1.
    """
    head = to_host(table.values[: min(_HEAD, len(table)), :])
    sample = head if len(table) < _HEAD else to_host(table.values[:: len(table) // _HEAD + 1, :])
    is_odd = _need_a_closer_look(head, sample)
    roles = {}
    first = next((name for name in table.names if name not in table.aside), None)
    for name in names:
        if name in table.others:
            roles[name] = _role_of_other(table, name, missing)
        elif is_odd[table.columns[name]] or name in (first, "y") or _is_named_as_time(name) or is_named_as_key(name):
            roles[name] = _role_of_numbers(_numbers(table, name), name, table.names, is_first=name == first)
    roles |= {name: FLAG for name in _flags_with_codes(table, names, sample, is_code) if not roles.get(name)}
    roles = {name: "" if role == ID and f"{name}.1" in table.columns else role for name, role in roles.items()}
    roles |= dict.fromkeys(_unit_numbers(table, names, roles), ID)
    roles |= {name: DATE_PART for name in _date_parts(table, sample) if name in names}

    n_readings, n_flags = sum(not roles.get(name) for name in names), sum(role == FLAG for role in roles.values())
    if n_flags >= n_readings:
        roles = {name: role for name, role in roles.items() if role != FLAG}
    if n_flags == n_readings == 0:  # A counter is used if there is nothing else to cluster on.
        roles = {name: role for name, role in roles.items() if role != COUNTER}
    return {name: roles[name] for name in names if roles.get(name)}


def true_false_as_numbers(column: pd.Series) -> pd.Series:
    """A column of true and false as one of 1 and 0. Any other column comes back as it is."""
    if column.dtype.kind == "b":
        return column.astype("Int8")
    for cells in (column[:_HEAD], column):  # the first rows rule out most columns
        words = cells.astype("string").str.strip().str.lower()
        if not (words.isin([*MISSING, "true", "false"]) | words.isna()).all():
            return column
    return words.map({"true": 1, "false": 0}).astype("Int8") if words.isin(["true", "false"]).any() else column


def _numbers(table: Table, name: str) -> HostArray:
    return to_host(table.values[:, table.columns[name]]).astype(np.float64)


def _need_a_closer_look(head: HostArray, sample: HostArray) -> HostArray:
    """Marks the columns that may be empty, flags or counters, by their first rows and a sample of all rows."""
    with np.errstate(all="ignore"):
        steps = np.diff(head, axis=0)
        may_be_meters = clocks.runs_one_way(np.diff(sample, axis=0))  # A meter may stall in all the first rows.
        is_even = (steps[1:] != 0) & (np.abs(np.diff(steps, axis=0)) <= 0.05 * np.abs(steps[1:]))
        is_distinct = (head == np.rint(head)).all(axis=0) & (np.diff(np.sort(head, axis=0), axis=0) != 0).all(axis=0)
    counts = clocks.runs_one_way(steps) | (2 * (is_even | (steps[1:] == 1)).sum(axis=0) > len(is_even))
    may_be_flags = ((sample == 0) | (sample == 1) | np.isnan(sample)).all(axis=0)
    return counts | may_be_meters | is_distinct | may_be_flags | ~np.isfinite(head).any(axis=0)


def _flags_with_codes(
    table: Table, names: list[str], sample: HostArray, is_code: Callable[[float], bool]
) -> Iterator[str]:
    """The columns that hold both 0 and 1, and otherwise only codes."""
    is_binary = (sample == 0) | (sample == 1)
    is_suspect = is_binary.any(axis=0) & (is_binary | np.isnan(sample) | (np.abs(sample) >= _LEAST_CODE)).all(axis=0)
    for name in names:
        if name in table.columns and is_suspect[table.columns[name]]:
            column = _numbers(table, name)
            values = set(np.unique(column[np.isfinite(column)]).tolist())
            if values > {0, 1} and all(map(is_code, values - {0, 1})):
                yield name


def _unit_numbers(table: Table, names: list[str], roles: dict[str, str]) -> Iterator[str]:
    """The columns that step to the next number where a counter restarts, as an engine's number does with its cycle."""
    counters = [name for name, role in roles.items() if role in (COUNTER, TIME) and name in table.columns]
    for counter in counters[:_MOST_COUNTERS]:
        rows = clocks.restarts(_numbers(table, counter))
        before, after = (to_host(take_rows(table.values, rows[:_HEAD] + step)) for step in (0, 1))
        steps_there = (after - before == 1).any(axis=0)
        for name in names:
            is_suspect = name in table.columns and steps_there[table.columns[name]] and not roles.get(name)
            if is_suspect and clocks.numbers_units(_numbers(table, name), rows):
                yield name


def _date_parts(table: Table, sample: HostArray) -> list[str]:
    """The columns that are parts of a date. Text columns count too, since a part such as 03 is kept as text."""
    names = [name for name in table.names if name not in table.aside]
    texts = {name: table.numbers_in(name, ())[0] for name in names if _starts_with_digits(table.others.get(name))}
    if len(texts) + np.count_nonzero(clocks.is_whole(sample[: clocks.LEAST_ROWS])) < 2:
        return []
    numeric = [j for j, name in enumerate(names) if name in table.columns]
    some_rows = np.full((len(sample), len(names)), np.nan)
    some_rows[:, numeric] = sample[:, [table.columns[names[j]] for j in numeric]]
    for name, numbers in texts.items():
        some_rows[:, names.index(name)] = numbers[:: len(table) // _HEAD + 1]

    def column(j: int) -> HostArray:
        return texts[names[j]] if names[j] in texts else _numbers(table, names[j])

    return [names[j] for j in clocks.date_parts(names, some_rows, column)]


def _starts_with_digits(column: pd.Series | None) -> bool:
    return column is not None and re.fullmatch(r"\d{1,4}", str(column.iloc[0])) is not None


def _is_named_as_time(name: str) -> bool:
    if name == "Ts":  # a surface temperature
        return False
    return bool(_TIME_WORDS & set(_words(name))) or re.fullmatch(r"t(\W.*|_m?s)?", name) is not None


def _role_of_other(table: Table, name: str, missing: Collection[str]) -> str:
    column = table.others[name]
    if name in table.aside and column.dtype.kind in "iuf":
        role = _role_of_numbers(column.to_numpy(np.float64, na_value=np.nan), name, [])
        return ID if role in ("", FLAG) else role
    if column.dtype.kind in "mM":
        return TIME
    if isinstance(column.dtype, pd.CategoricalDtype):
        return ID
    if true_false_as_numbers(column) is not column:
        return ID if is_named_as_key(name) or name in table.aside else FLAG
    numbers, is_word = table.numbers_in(name, missing)
    words, n_numbers = column[is_word].astype("string"), np.count_nonzero(~np.isnan(numbers))
    if words.empty:
        has_leading_zeros = column[:_HEAD].astype("string").str.fullmatch(r"0\d+").any()
        return _role_of_numbers(numbers, name, table.names) or ID * bool(has_leading_zeros)
    if words[:_HEAD].str.match(_LOOKS_LIKE_TIME).mean() > 0.5:
        return TIME
    # A column of readings with some words is kept, so that the user gets an error that names the first word.
    readings = numbers[~np.isnan(numbers)]
    has_readings = len(np.unique(readings)) > _MOST_WORDS >= words.nunique()
    if name in table.aside or (is_named_as_key(name) and not (has_readings and _look_like_readings(readings, name))):
        return ID
    if words[:_HEAD].str.fullmatch(_WITH_UNIT).mean() > 0.9:
        return "text: numbers with a unit, which must be removed first"
    return "" if n_numbers > len(words) or has_readings or all(map(looks_numeric, words[:_HEAD])) else TEXT


def _role_of_numbers(column: HostArray, name: str, all_names: list[str], is_first: bool = False) -> str:
    values = column[np.isfinite(column)]
    if not len(values):
        return EMPTY
    with np.errstate(all="ignore"):
        if _is_time(values, name):
            return TIME
        is_whole, span = clocks.is_whole(values), np.ptp(values)
        is_class = name == "y" and not {"x", "X"} & set(all_names) and len(np.unique(values)) <= _MOST_CLASSES
        if is_whole and (is_named_as_key(name) or is_class) and not _look_like_readings(values, name):
            return ID
        if is_whole and span == 1 and values.min() == 0:
            return FLAG
        if clocks.is_counter(values, is_first):
            return COUNTER
        if is_first and clocks.numbers_units(values, None):
            return ID
        if clocks.is_meter(values, is_named_so=bool(_METER_WORDS & set(_words(name)))):
            return COUNTER
    is_a_count = is_whole and len(values) >= clocks.LEAST_ROWS and span == len(values) - 1
    return ID if is_a_count and len(np.unique(values)) == len(values) else ""


def _is_time(values: HostArray, name: str) -> bool:
    steps, is_epoch = np.diff(values), epoch_unit(values.min(), values.max()) is not None
    if not _is_named_as_time(name):
        return is_epoch and bool(clocks.runs_one_way(steps))
    # A duration that is set anew once or twice also moves one way, but a clock keeps moving.
    keeps_moving = np.count_nonzero(steps) >= min(_LEAST_TICKS, len(steps) / 2)
    return is_epoch or _words(name) in (["timestamp"], ["date"]) or bool(keeps_moving and clocks.runs_one_way(steps))


def _look_like_readings(values: HostArray, name: str) -> bool:
    """Whether a column that is named like a key holds readings after all.

    A real key has few values, or its values come in blocks, in turns, or evenly at random.
    """
    if not clocks.is_whole(values):
        return True
    moves = (steps := np.diff(values))[steps != 0]
    if len(np.unique(values)) <= _MOST_PLAIN_LABELS or not 0.25 <= np.mean(moves > 0) <= 0.75:
        return False
    drifts = np.median(np.abs(moves)) < np.ptp(np.quantile(values, [0.25, 0.75])) / 4
    # A common noun such as "gas" says less than "id" does, so an uneven spread of values is enough against it.
    counts = np.histogram(values, 8)[0]
    is_uneven = name.lower() in _ID_NAMES and values.min() > 1 and counts.min() < counts.mean() / 3
    return bool(drifts or is_uneven)
