"""Telling readings from times, counters, ids and text."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.table import Table, looks_numeric

TIME, COUNTER, ID, TEXT, EMPTY = "a time", "a counter", "an id or label", "text", "empty"

_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "unixtime", "elapsed", "zeit", "datum"}
_ID_WORDS = {"id", "uid", "uuid", "idx", "serial", "sn", "label", "class", "subject", "batch", "counter", "seq"}
_ID_NAMES = {
    *("index", "row", "#", "nr", "sample", "record", "sequence", "target", "activity", "category", "cluster"),
    *("machine", "device", "sensor", "unit", "user", "run", "trial", "session", "group", "state", "gas", "lot"),
    *("station", "site", "asset", "node", "shift", "fault", "imei", "patient", "operator", "plant", "experiment"),
}
_GLUED_ID = re.compile(rf"(?i)^({'|'.join(sorted(_ID_NAMES | _ID_WORDS))})(id|no|nr)$")
_WITH_UNIT = r"[-+]?\d+[.,]\d+ ?[^\d\s]{1,6}"
_LOOKS_LIKE_TIME = (
    r"\s*(?:\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?(?:$|[ T,])|\d\d?:\d\d|\d\d?[- ][A-Za-z]{3}[- ]\d)"
)
_HEAD, _LEAST_ROWS, _MOST_CLASSES, _MOST_WORDS = 1000, 20, 32, 3


def _words(name: str) -> list[str]:
    name = _GLUED_ID.sub(r"\1 \2", name)
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_as_key(name: str) -> bool:
    """For a column of whole numbers."""
    words = _words(name)
    if name.startswith("Unnamed: 0") or not words or any(map(str.isdigit, name)):
        return name.startswith("Unnamed: 0")
    is_numbered = (
        len(words) == 2 and words[0] in _ID_NAMES | _ID_WORDS and words[1] in ("no", "nr", "num", "number", "index")
    )
    return words[-1] in _ID_WORDS or words[0] == "id" or is_numbered or (len(words) == 1 and words[0] in _ID_NAMES)


def epoch_unit(least: float, greatest: float) -> str | None:
    """That in which these are times since 1970, in the years 1995 to 2065."""
    units = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
    return next(
        (name for name, per_second in units.items() if 8e8 < least / per_second <= greatest / per_second < 3e9), None
    )


def guess_roles(table: Table, names: list[str], missing: Collection[str]) -> dict[str, str]:
    """Why each of these columns is no reading; readings are not listed."""
    is_odd, roles = _need_a_closer_look(table.values[:_HEAD]), {}
    for name in names:
        if name in table.others:
            roles[name] = _role_of_other(table, name, missing)
        elif is_odd[table.columns[name]] or _is_named_as_time(name) or is_named_as_key(name) or name == "y":
            roles[name] = _role_of_numbers(table.values[:, table.columns[name]], name, table.names)
    roles = {name: "" if role == ID and f"{name}.1" in table.columns else role for name, role in roles.items()}
    if all(roles.get(name) for name in names):  # a ramp may be all there is to cluster
        roles = {name: role for name, role in roles.items() if role != COUNTER}
    return {name: role for name, role in roles.items() if role}


def _need_a_closer_look(head: HostArray) -> HostArray:
    """Columns that start empty, rising, in even steps, or as whole numbers that never repeat."""
    with np.errstate(all="ignore"):
        steps = np.diff(head, axis=0)
        is_even = (steps[1:] != 0) & (np.abs(np.diff(steps, axis=0)) <= 0.05 * np.abs(steps[1:]))
        is_distinct = (head == np.rint(head)).all(axis=0) & (np.diff(np.sort(head, axis=0), axis=0) != 0).all(axis=0)
    rises = 9 * (steps < 0).sum(axis=0) < (steps > 0).sum(axis=0)
    return ~np.isfinite(head).any(axis=0) | rises | (2 * is_even.sum(axis=0) > len(is_even)) | is_distinct


def _is_named_as_time(name: str) -> bool:
    return bool(_TIME_WORDS & set(_words(name))) or re.fullmatch(r"t(\W.*|_m?s)?", name) is not None


def _role_of_other(table: Table, name: str, missing: Collection[str]) -> str:
    column = table.others[name]
    if name in table.aside and column.dtype.kind in "iuf":
        return _role_of_numbers(column.to_numpy(np.float64, na_value=np.nan), name, []) or ID
    if column.dtype.kind in "mM":
        return TIME
    if column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return ID
    numbers, is_word = table.numbers_in(name, missing)
    words, n_numbers = column[is_word].astype("string"), np.count_nonzero(~np.isnan(numbers))
    if words.empty:
        has_leading_zeros = column[:_HEAD].astype("string").str.fullmatch(r"0\d+").any()
        return _role_of_numbers(numbers, name, table.names) or ID * bool(has_leading_zeros)
    if words[:_HEAD].str.match(_LOOKS_LIKE_TIME).mean() > 0.5:
        return TIME
    if is_named_as_key(name) or name in table.aside:
        return ID
    if words[:_HEAD].str.fullmatch(_WITH_UNIT).mean() > 0.9:
        return "text: numbers with a unit, which must be removed first"
    # Words among readings are a fault for the user to settle, however many they are.
    has_readings = len(np.unique(numbers[~np.isnan(numbers)])) > _MOST_WORDS >= words.nunique()
    return "" if n_numbers > len(words) or has_readings or all(map(looks_numeric, words[:_HEAD])) else TEXT


def _role_of_numbers(column: HostArray, name: str, all_names: list[str]) -> str:
    values, words = column[np.isfinite(column)].astype(np.float64), _words(name)
    if not len(values):
        return EMPTY
    steps, is_whole, span = np.diff(values), bool((values == np.rint(values)).all()), np.ptp(values)
    is_epoch = epoch_unit(values.min(), values.max()) is not None
    rises = span > 0 and np.count_nonzero(steps < 0) <= 0.1 * np.count_nonzero(steps)
    if (rises and is_epoch) or (_is_named_as_time(name) and (is_epoch or rises or words in (["timestamp"], ["date"]))):
        return TIME
    is_class = name == "y" and not {"x", "X"} & set(all_names) and len(np.unique(values)) <= _MOST_CLASSES
    if is_whole and (is_named_as_key(name) or is_class):
        return ID
    if len(values) >= _LEAST_ROWS or (is_whole and len(values) > 3 and (steps == 1).all()):
        step = np.median(steps)
        is_steady = step != 0 and np.mean(np.abs(steps - step) <= 0.02 * abs(step)) >= (0.8 if is_whole else 0.95)
        if is_steady or (is_whole and (steps > 0).all()):
            return COUNTER
        if is_whole and span == len(values) - 1 and len(np.unique(values)) == len(values):
            return ID
    return ""
