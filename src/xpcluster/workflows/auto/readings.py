"""The first step: choosing the columns to cluster on, and finding their codes for "no reading"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.checks import matching_names
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.tables.roles import EMPTY, true_false_as_numbers
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.codes import Findings, find_codes
from xpcluster.workflows.auto.columns import (
    ALL_CODE,
    column_named,
    columns_named,
    matched,
    require_same_units,
    require_some_column,
)
from xpcluster.workflows.auto.extremes import Extremes
from xpcluster.workflows.auto.notes import category_notes, far_value_notes, flag_notes, state_code_notes

Codes = dict[str, list[float]]


class Chosen(NamedTuple):
    """The readings that are clustered on."""

    readings: Readings
    names: list[str]  # How this table spells the name of each column.
    groups: pd.Series | None  # Each row's group, if groups are scaled separately.
    extremes: Extremes | None = None  # Known already if the table was searched for codes.


@saveable
@dataclass
class ColumnChoice(Saveable):
    """Which columns are clustered on, and how to find them in another table."""

    columns: list[str]
    left_out: dict[str, str]  # The reason for each other column.
    codes: Codes
    input_columns: list[str]  # All columns of the fitted table, without its index.
    had_names: bool
    units: dict[str, str] = field(default_factory=dict)  # Of those of `columns` whose header gave one.

    @staticmethod
    def fit(
        table: Table,
        left_out: dict[str, str],
        missing: Sequence[str] = (),
        codes: Codes | None = None,
        within: Any = None,
        backend: str = "auto",
    ) -> tuple["ColumnChoice", Chosen, list[str]]:
        """The step, the table's readings, and notes on what may have been misjudged.

        `codes` are the user's, and all other columns are searched for theirs. With None, no column is searched.
        """
        names = [name for name in table.names if name not in left_out]
        given = {column_named(table.names, name): values for name, values in (codes or {}).items()}
        readings = _readings_of(table, names, missing, [given.get(name, []) for name in names])
        extremes = Extremes.of(readings, backend)
        found = Findings({}, {}, {})
        if codes is not None:
            found = find_codes(readings, extremes, np.array([name not in given for name in names]))
        if found.codes:
            readings = _with_codes(readings, [found.codes.get(j, []) for j in range(len(names))])
            extremes = Extremes.of(readings, backend)
        all_codes = {name: values for j, name in enumerate(names) if (values := given.get(name) or found.codes.get(j))}

        empty = [names[j] for j in np.flatnonzero(extremes.counts == 0)]
        reasons = left_out | {name: ALL_CODE if name in all_codes else EMPTY for name in empty}
        left_out = {name: reasons[name] for name in table.names if name in reasons}
        require_some_column(table, left_out)
        notes = flag_notes(left_out) + category_notes(readings, names) + far_value_notes(found.far_values, names)
        notes += state_code_notes(found.state_codes, names)

        used = np.flatnonzero(extremes.counts)
        input_columns = [name for name in table.names if name not in table.aside]
        columns = [names[j] for j in used]
        units = {name: table.units[name] for name in columns if table.units.get(name)}
        step = ColumnChoice(columns, left_out, all_codes, input_columns, table.has_names, units)
        groups = step._groups(table, within, {})
        return step, Chosen(readings.select(used), step.columns, groups, extremes.select(used)), notes

    def apply(self, table: Table, missing: Sequence[str] = (), within: Any = None) -> Chosen:
        spellings = matched(table, self.columns, self.input_columns, self.had_names)
        require_same_units(table, self.units, spellings)
        names = [spellings[name] for name in self.columns]
        readings = _readings_of(table, names, missing, [self.codes.get(name, ()) for name in self.columns])
        return Chosen(readings, names, self._groups(table, within, spellings))

    def validate_state(self, check: StateCheck) -> None:
        check.require("columns", set(check.names("columns")) <= set(check.names("input_columns")))
        check.of_type("left_out", dict)
        check.of_type("had_names", bool)
        for name, unit in check.of_type("units", dict).items():
            check.require("units", name in self.columns and isinstance(unit, str))
        for values in check.of_type("codes", dict).values():
            check.require("codes", isinstance(values, list) and all(isinstance(value, float) for value in values))

    def _groups(self, table: Table, within: Any, spellings: dict[str, str]) -> pd.Series | None:
        if within is None or not (found := columns_named(list(self.left_out), within)):
            return None
        name = spellings.get(found[0]) or matching_names(found[:1], table.names).get(found[0])
        if name is None:
            raise ValueError(f"Columns that the model needs are missing: {found[0]!r}, which names the groups.")
        return table.column(name)


def _readings_of(table: Table, names: Sequence[str], missing: Sequence[str], codes: list[Sequence[float]]) -> Readings:
    """`missing` applies to every column, and `codes` has a list for each of `names`."""
    flags = {name: true_false_as_numbers(table.others[name]) for name in names if name in table.others}
    values, columns = replace(table, others=table.others | flags).matrix(names, missing)
    readings = Readings(values, columns, np.empty((0, len(names))))
    numbers = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna().tolist() if missing else []
    return _with_codes(readings, [[*numbers, *own] for own in codes]) if numbers or any(codes) else readings


def _with_codes(readings: Readings, codes: list[list[float]]) -> Readings:
    """A code also matches its nearest float32, because a table may have passed through that type."""
    exact = np.full((max(map(len, codes)), len(codes)), np.nan)
    for j, values in enumerate(codes):
        exact[: len(values), j] = values
    with np.errstate(over="ignore"):
        narrow = exact.astype(np.float32).astype(np.float64)
    differs = ((narrow != exact) & ~np.isnan(exact)).any(axis=1)
    return readings._replace(codes=np.concatenate([readings.codes, exact, narrow[differs]]))


def checked_codes(codes: object) -> Codes | None:
    """The parameter `codes` as `ColumnChoice.fit` takes it."""
    if codes is None or (isinstance(codes, str) and codes == "auto"):
        return None if codes is None else {}
    if not isinstance(codes, Mapping):
        raise ValueError(f"codes must be 'auto', None, or a dict such as {{'temp': [-999]}}; got {codes!r}.")
    checked = {}
    for name, values in codes.items():
        try:
            numbers = np.array(list(values) if isinstance(values, set | frozenset) else values, np.float64).ravel()
        except (TypeError, ValueError):
            numbers = np.array([np.nan])
        if not np.isfinite(numbers).all():
            raise ValueError(
                f"The codes of column {name!r} must be finite numbers, or an empty list; got {values!r}. "
                "Give words with the option missing (--missing)."
            )
        checked[" ".join(str(name).split())] = numbers.tolist()
    return checked
