"""Joining the tables of several files or sheets, one below the other, with columns matched by name."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.runtime import scratch
from xpcluster.tables.skipped import some_of
from xpcluster.tables.table import Table, unique_names
from xpcluster.tables.units import plain_unit

SOURCE = "source"
_VALUES_AT_ONCE, _MOST_SENTENCES = 1 << 20, 40


def joined(parts: Iterator[tuple[str, Table]], missing: Collection[str], wants_source: bool) -> Table:
    """A column names each row's source. A lone table gets it only if it is wanted, as a model's groups may be."""
    first = next(parts)
    if (second := next(parts, None)) is None:
        name, table = first
        return with_source(table, [name], [len(table)]) if wants_source and SOURCE not in table.names else table
    parts = chain(iter([first, second]), parts)
    del first, second  # so that their numbers are freed once they are stacked
    sources, tables, stacks = _stacked(parts)
    _require_same_units(sources, tables)
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    some_numeric = {name for table in tables for name in table.columns}
    numeric = [name for name in names if name in some_numeric and all(_is_numeric(t, name, missing) for t in tables)]
    columns = {name: place for place, name in enumerate(numeric)}
    decimal_comma = all(table.decimal_comma for table in tables)
    whole = Table(
        names,
        stacks[0] if len(stacks) == 1 and list(tables[0].columns) == numeric else _values(tables, numeric, missing),
        columns,
        {name: _column(tables, name, decimal_comma) for name in names if name not in columns},
        aside=[name for name in names if any(name in table.aside for table in tables)],
        has_names=tables[0].has_names,
        decimal_comma=decimal_comma,
        lines=np.concatenate([np.zeros(len(t), np.int64) if t.lines is None else t.lines for t in tables]),
        notes=_by_source(sources, [[*table.notes, *_absences(table, names)] for table in tables]),
        units={name: unit for table in reversed(tables) for name, unit in table.units.items()},
        skipped=_by_source(sources, [table.skipped for table in tables]),
    )
    return with_source(whole, sources, list(map(len, tables)))


def _stacked(parts: Iterable[tuple[str, Table]]) -> tuple[list[str], list[Table], list[HostArray]]:
    """The numbers of tables with the same columns go into one array as they come, which may lie in a file."""
    sources, tables, spellings = list[str](), list[Table](), dict[str, str]()
    stacks, orders, sizes, rows = dict[Any, scratch.Stack](), dict[Any, list[str]](), Counter[Any](), []
    for source, table in parts:
        table = _respelled(table, spellings)
        if tables:
            _require_alike(source, table, sources[0], tables[0])
        key = frozenset(table.columns), table.values.dtype
        order = orders.setdefault(key, list(table.columns))
        places = [table.columns[name] for name in order]
        stack = stacks.setdefault(key, scratch.Stack(len(places), table.values.dtype))
        for span in spans(len(table), _VALUES_AT_ONCE // max(len(places), 1)):
            stack.add(table.values[span][:, places])
        rows.append((key, slice(sizes[key], sizes[key] + len(table))))
        sizes[key] += len(table)
        sources.append(source)
        tables.append(replace(table, values=np.empty(0), columns={name: place for place, name in enumerate(order)}))
    arrays = {key: stack.array() for key, stack in stacks.items()}
    tables = [replace(table, values=arrays[key][span]) for table, (key, span) in zip(tables, rows, strict=True)]
    return sources, tables, list(arrays.values())


def _respelled(table: Table, spellings: dict[str, str]) -> Table:
    """A name that differs from an earlier table's only in case takes that one's spelling."""
    counts = Counter(map(str.casefold, table.names))
    new = {name: spellings.setdefault(name.casefold(), name) for name in table.names if counts[name.casefold()] == 1}
    return replace(
        table,
        names=[new.get(name, name) for name in table.names],
        columns={new.get(name, name): place for name, place in table.columns.items()},
        others={new.get(name, name): column for name, column in table.others.items()},
        aside=[new.get(name, name) for name in table.aside],
        units={new.get(name, name): unit for name, unit in table.units.items()},
    )


def _require_alike(source: str, table: Table, first_source: str, first: Table) -> None:
    """A sensor may come or go between files, but tables that share few columns are not one table."""
    own, others = set(table.names), set(first.names)
    if table.has_names != first.has_names:
        named, unnamed = (source, first_source) if table.has_names else (first_source, source)
        raise ValueError(f"{named} names its columns and {unnamed} does not. Add the names, or read them separately.")
    readings = set(table.columns) | set(first.columns)
    if own != others and (not table.has_names or 2 * len(readings & own & others) <= len(readings)):
        differing = some_of([repr(name[:40]) for name in sorted(own ^ others)])
        raise ValueError(
            f"{source} and {first_source} differ in their columns: {differing}. Name only the files or the "
            "--sheet that belong together, or give their columns the same names."
        )


def _is_numeric(table: Table, name: str, missing: Collection[str]) -> bool:
    """A column that is empty at the start of a file is held as text. Long or zero-padded digits must stay text."""
    if name not in table.others:
        return True
    keeps_digits = table.others[name].astype("string").str.fullmatch(r"0\d+|\d{16,}").any()
    return not keeps_digits and not table.numbers_in(name, missing)[1].any()


def _values(tables: list[Table], names: list[str], missing: Collection[str]) -> HostArray:
    shape = sum(map(len, tables)), len(names)
    values, start = scratch.empty(shape, np.result_type(*{table.values.dtype for table in tables})), 0
    for table in tables:
        present = {name: place for place, name in enumerate(names) if name in table.columns or name in table.others}
        matrix, places = table.matrix(list(present), missing)
        own, start = values[start : start + len(table)], start + len(table)
        for span in spans(len(table), _VALUES_AT_ONCE // max(len(names), 1)):
            own[span] = np.nan
            own[span, list(present.values())] = matrix[span][:, places]
    return values


def _column(tables: list[Table], name: str, decimal_comma: bool) -> pd.Series:
    parts = [t.column(name) if name in t.names else pd.Series(None, range(len(t)), "string") for t in tables]
    if len({part.dtype for part in parts}) == 1 and len({table.decimal_comma for table in tables}) == 1:
        return pd.concat(parts, ignore_index=True)
    texts = [part.astype("string") for part in parts]
    for place, table in enumerate(tables):  # the whole table has one decimal mark
        own_mark, mark = ".,"[table.decimal_comma and name in table.others], ".,"[decimal_comma]
        texts[place] = texts[place].str.replace(rf"^([-+]?\d+)[{own_mark}](\d+)$", rf"\1{mark}\2", regex=True)
    return pd.concat(texts, ignore_index=True)


def _require_same_units(sources: list[str], tables: list[Table]) -> None:
    """Readings in two units would pass for two states. A column without a unit is not checked."""
    first_seen: dict[str, tuple[str, str]] = {}
    for source, table in zip(sources, tables, strict=True):
        for name, unit in table.units.items():
            first_source, first_unit = first_seen.setdefault(name, (source, unit))
            if name in table.columns and plain_unit(unit) != plain_unit(first_unit):
                raise ValueError(
                    f"{name!r} is in {unit[:40]} in {source}, but in {first_unit[:40]} in {first_source}. Convert the "
                    "readings. If it is the same unit, spell it alike in both headers."
                )


def _absences(table: Table, names: list[str]) -> list[str]:
    own = set(table.names)
    absent = [repr(name) for name in names if name not in own]
    return [f"there is no {some_of(absent)}, so those cells are missing."] * bool(absent)


def _by_source(sources: list[str], sentences: list[list[str]]) -> list[str]:
    """A sentence that holds for several sources is said once."""
    holders: dict[str, list[str]] = {}
    for source, own in zip(sources, sentences, strict=True):
        for sentence in own:
            holders.setdefault(sentence, []).append(source)
    result = [f"{some_of(names)}: {sentence}" for sentence, names in holders.items()]
    if rest := list(dict.fromkeys(name for names in list(holders.values())[_MOST_SENTENCES:] for name in names)):
        result[_MOST_SENTENCES:] = [f"{some_of(rest)}: more of the like, which reading each file alone shows"]
    return result


def with_source(table: Table, sources: list[str], sizes: list[int]) -> Table:
    name = unique_names([*table.names, SOURCE])[-1]
    column = pd.Series(pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), unique_names(sources)))
    others = table.others | {name: column}
    return replace(table, names=[*table.names, name], others=others, aside=[*table.aside, name], source=name)
