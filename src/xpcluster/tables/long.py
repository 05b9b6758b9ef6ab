"""Pivoting a long table, with a line for each reading, into one with a row for each time and a column for each tag."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime import scratch
from xpcluster.tables.quality import bad_lines
from xpcluster.tables.shape import TIME_NAME, TIME_STAMP
from xpcluster.tables.skipped import some_of
from xpcluster.tables.table import Table, unique_names

_TAG_NAME = re.compile(
    r"(?i)(?<![a-z])(tag|point|field|key)|sensor|channel|signal|variable|param|metric|name|messstelle"
)
VALUE_NAME = re.compile(
    r"(?i)_?((sensor|tag|var|variable|point|real|float|raw)[ _]?)?(val|value|reading|measurement|result|(mess)?wert)"
)
_UNIT_NAME = re.compile(r"(?i)((eng)[ _.]?)?units?|uom|einheit")
_MOST_LONE_SHARE = 0.02
_MOST_COLUMNS, _LEAST_DISTINCT_SHARE, _LEAST_FILLED_SHARE = 10, 0.9, 0.2


def pivoted(
    table: Table, long: str | Sequence[str] | None = "auto", missing: Collection[str] = (), needed: Collection[str] = ()
) -> Table:
    """A long table with a column for each tag; any other table as it is.

    `long` is "auto", None, or names: the columns that identify a row, then the tag, then the value. A table that
    has the `needed` columns of a fitted model is never pivoted.
    """
    if long is None or (needed and set(needed) <= set(table.names)):
        return table
    if not isinstance(long, str):
        if len(set(long)) != len(long) or len(long) < 3 or not set(long) <= set(table.names):
            known = some_of([repr(name) for name in table.names])
            raise ValueError(f"--long takes three or more columns, as TIME,TAG,VALUE. The table has {known}.")
        return _pivot(table, list(long[:-2]), long[-2], long[-1], missing)
    if len(table.names) > _MOST_COLUMNS:
        return table
    guess = _guess(table, needed)
    return table if guess is None else _pivot(table, *guess, missing)


def _guess(table: Table, needed: Collection[str]) -> tuple[list[str], str, str] | None:
    """The time, tag and value columns. A table that looks long, but not in one clear way, is refused."""
    times = [name for name in table.names if name != table.source and _is_time(table, name)]
    rest = [name for name in table.names if name not in times and name != table.source]
    named = [name for name in rest if VALUE_NAME.fullmatch(name)]
    numeric = [name for name in rest if name in table.columns]
    varying = [name for name in numeric if _varies(table, name)]
    # Beside a column of tags, one that takes few values is a quality code, and not a second column of readings.
    has_tag_name = any(_TAG_NAME.search(name) for name in rest if name in table.others)
    values = [name for name in named if name in numeric] or named or (varying if has_tag_name else numeric)
    if not times or len(values) != 1:
        return None
    if not (labels := [name for name in rest if name != values[0] and _may_be_tags(table, name)]):
        return None
    n_times, n_cells = (
        _codes(table, times).max() + 1,
        {name: _codes(table, [*times, name]).max() + 1 for name in labels},
    )
    # Tags tell apart the lines of one time. Failing that, the names of the columns may show a long table.
    fitting = [name for name in labels if n_cells[name] >= max(_LEAST_DISTINCT_SHARE * len(table), 1.5 * n_times)]
    more = [name for name in varying if name not in (*labels, *values)]
    repeating = [name for name in labels if named and not more and 2 * table.column(name).nunique() <= len(table)]
    likely = [name for name in labels if _TAG_NAME.search(name) and name in (*fitting, *repeating)]
    tags = [name for name in labels if needed and table.column(name).isin(needed).any()] or likely or fitting
    if not tags:
        return None
    tag, value = tags[0], values[0]
    if len(tags) > 1:
        doubt = f"any of {some_of(list(map(repr, tags)))} could name the sensors"
    elif n_cells[tag] < n_times * max(1.5, _LEAST_FILLED_SHARE * table.column(tag).nunique()):
        doubt = "its tags seldom share a time, so most cells would be empty"
    elif tag not in fitting:
        doubt = "a tag has several values at one time"
        times += [name for name in labels if name != tag and n_cells[name] > n_times]
    elif table.has_names and not (named or likely or needed):
        doubt = f"{tag!r} may name machines rather than sensors"
    elif more:
        doubt = f"{some_of(list(map(repr, more)))} may hold readings too"
    else:
        return times, tag, value
    shown = [name[:80] for name in (*times, tag, value)]
    raise ValueError(
        f"it looks like a long table, with times in {shown[0]!r}, tags in {shown[-2]!r} and values in {shown[-1]!r}, "
        f"but {doubt[:300]}. Pass --long {','.join(shown)} for a column for each tag, or --no-long to keep a row "
        "for each line."
    )


def _may_be_tags(table: Table, name: str) -> bool:
    """Tags are text, or whole numbers under a name such as "channel"."""
    is_label = name in table.others or (_TAG_NAME.search(name) is not None and table.column(name).dtype.kind == "i")
    return is_label and not _UNIT_NAME.fullmatch(name) and table.column(name).nunique() > 1


def _is_time(table: Table, name: str) -> bool:
    if TIME_NAME.search(name) or name.lower() in ("t", "ts", "epoch"):
        return True
    if name not in table.others:
        return False
    column = table.others[name]
    return column.dtype.kind in "mM" or TIME_STAMP.match(str(column.iloc[0])) is not None


def _varies(table: Table, name: str) -> bool:
    """A quality code takes few values, and a row number is no reading."""
    column = table.column(name)
    return column.nunique() > 3 and not (column.dtype.kind == "i" and column.is_monotonic_increasing)


def _codes(table: Table, names: list[str]) -> HostArray:
    """A number for each distinct combination of these columns, in the order of first appearance."""
    frame = pd.DataFrame({name: table.column(name) for name in names})
    return frame.groupby(names, sort=False, dropna=False, observed=True).ngroup().to_numpy()


def _firsts(codes: HostArray) -> HostArray:
    return np.unique(codes, return_index=True)[1]


def _is_set_by(table: Table, name: str, codes: HostArray) -> bool:
    own = _codes(table, [name])
    return bool((own == own[_firsts(codes)][codes]).all())


def _in_time_order(table: Table, keys: list[str]) -> HostArray:
    """Each line's row. A table sorted by tag may show its times out of order; other spellings are not guessed at."""
    rows, time = _codes(table, keys), table.column(keys[0])
    times = time.iloc[_firsts(rows)]
    if times.dtype.kind not in "iufmM":
        numbers = pd.to_numeric(times, errors="coerce")
        times = numbers if numbers.notna().all() else pd.to_datetime(times, errors="coerce", format="ISO8601", utc=True)
    if len(keys) > 1 or times.isna().any():
        return rows
    return times.rank(method="first").to_numpy(np.intp)[rows] - 1


def _tag_codes(table: Table, tag: str, rows: HostArray) -> HostArray:
    """Each line's column. Spellings that differ only in case or Unicode form are one tag, unless they share a row."""
    exact = _codes(table, [tag])
    spellings = table.column(tag).iloc[_firsts(exact)].astype("string").fillna("")
    loose = pd.factorize(spellings.str.normalize("NFKC").str.casefold().str.strip(" ."))[0][exact]
    n_exact, n_loose = (len(np.unique(rows * len(spellings) + codes)) for codes in (exact, loose))
    return loose if n_exact == n_loose else exact


def _without_lone_tags(table: Table, keys: list[str], tag: str) -> Table:
    """A tag on one line, at a time of its own, is the historian's remark that logging has stopped, or the like."""
    times, tags = _codes(table, keys), _codes(table, [tag])
    is_lone = (np.bincount(tags)[tags] == 1) & (np.bincount(times)[times] == 1)
    if not 0 < np.count_nonzero(is_lone) <= _MOST_LONE_SHARE * len(table):
        return table
    kept, shown = np.flatnonzero(~is_lone), some_of([repr(str(name)) for name in table.column(tag)[is_lone]])
    return replace(
        table,
        values=scratch.taken(table.values, kept),
        others={name: column.iloc[kept].reset_index(drop=True) for name, column in table.others.items()},
        lines=None if table.lines is None else table.lines[kept],
        skipped=[*table.skipped, f"the lines of {shown}: each is the only one of its tag and of its time"],
    )


def _readings(
    table: Table, value: str, columns: HostArray, missing: Collection[str], is_bad: HostArray
) -> tuple[HostArray, HostArray]:
    """Each line's number, or NaN if it is bad; and which tags hold only words, such as Running and Stopped."""
    n_tags = columns.max() + 1
    if value not in table.others:
        return np.where(is_bad, np.nan, table.values[:, table.columns[value]]), np.zeros(n_tags, bool)
    numbers, is_word = table.numbers_in(value, missing)
    numbers[is_bad] = np.nan
    is_word &= ~is_bad
    has_numbers = np.bincount(columns, ~np.isnan(numbers), n_tags) > 0
    for line in (strays := np.flatnonzero(is_word & has_numbers[columns]))[:1]:
        words = [repr(word[:40]) for word in table.others[value].iloc[strays].astype(str).unique()]
        raise ValueError(
            f"{table.place(line, value)}: {words[0]} is not a number, and its tag has numbers. Such cells hold "
            f"{some_of(words)}. Correct them, or name each that means no reading with the option missing (--missing)."
        )
    return numbers, ~has_numbers & (np.bincount(columns, is_word, n_tags) > 0)


def _pivot(table: Table, keys: list[str], tag: str, value: str, missing: Collection[str]) -> Table:
    table = _without_lone_tags(table, keys, tag)
    rows = _in_time_order(table, keys)
    columns = _tag_codes(table, tag, rows)
    first_of_row, first_of_column = _firsts(rows), _firsts(columns)
    rest = [name for name in table.names if name not in (*keys, tag, value)]
    is_bad, quality_notes = bad_lines(table, rest)
    readings, is_text_tag = _readings(table, value, columns, missing, is_bad)
    values = scratch.empty((len(first_of_row), len(first_of_column)), readings.dtype)
    values[:] = np.nan
    filled = np.flatnonzero(~np.isnan(readings))
    values[rows[filled], columns[filled]] = readings[filled]
    for line in filled[values[rows[filled], columns[filled]] != readings[filled]][:1]:
        raise ValueError(
            f"{table.place(line, value)}: {table.column(tag).iloc[line]} has another value at the same {keys[0]!r}. "
            f"Delete one, or name the column that tells them apart, as in --long {keys[0]},MACHINE,{tag},{value}; "
            "--no-long keeps a row for each line."
        )

    unit = next((name for name in rest if _UNIT_NAME.fullmatch(name) and _is_set_by(table, name, columns)), None)
    rest = [name for name in rest if name != unit]
    carried = [*keys, *(name for name in rest if _is_set_by(table, name, rows))]
    tags = table.column(tag).iloc[first_of_column].astype("string").fillna("")
    names = unique_names([*carried, *tags])
    units = table.column(unit).iloc[first_of_column].astype("string").fillna("") if unit else []
    dropped = [f"column {name!r}: it has several values in one pivoted row" for name in rest if name not in carried]
    note = f"Pivoted {len(table):,} lines into {len(values):,} rows, with a column for each {tag!r}."
    others = {name: table.column(name).iloc[first_of_row].reset_index(drop=True) for name in carried}
    for place in np.flatnonzero(is_text_tag):
        lines = np.flatnonzero((columns == place) & ~is_bad)
        texts = table.column(value).iloc[lines].groupby(rows[lines]).last()
        others[names[len(carried) + place]] = texts.reindex(range(len(values)))
    return Table(
        names,
        values,
        {name: place for place, name in enumerate(names[len(carried) :]) if not is_text_tag[place]},
        others,
        aside=carried,
        notes=[*table.notes, note, *quality_notes],
        units={name: unit for name, unit in zip(names[len(carried) :], units, strict=False) if unit},
        skipped=table.skipped + dropped,
        source=table.source if table.source in carried else None,
    )
