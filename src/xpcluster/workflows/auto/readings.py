"""The cells that are clustered on: the chosen columns, with their codes for "no reading" marked as missing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.engine.host.cells import Cells
from xpcluster.tables.roles import EMPTY, true_false_as_numbers
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.codes import Findings, find_codes
from xpcluster.workflows.auto.columns import ALL_CODE, column_named, require_some_column
from xpcluster.workflows.auto.doubts import doubts
from xpcluster.workflows.auto.extremes import Extremes

Codes = dict[str, list[float]]


class Readings(NamedTuple):
    columns: list[str]
    left_out: dict[str, str]  # the reason for each other column
    codes: Codes
    cells: Cells
    extremes: Extremes
    notes: list[str]


def find_readings(table: Table, left_out: dict[str, str], missing: list[str], codes: Codes | None) -> Readings:
    """`codes` are the user's, and those of all other columns are searched for. With None, nothing is searched."""
    names = [name for name in table.names if name not in left_out]
    given = {column_named(table.names, name): values for name, values in (codes or {}).items()}
    cells = cells_of(table, names, missing, [given.get(name, []) for name in names])
    extremes, found = Extremes.of(cells), Findings({}, {})
    if codes is not None:
        found = find_codes(cells, extremes, np.array([name not in given for name in names]))
    if found.codes:
        cells = _with_codes(cells, [found.codes.get(j, []) for j in range(len(names))])
        extremes = Extremes.of(cells)
    all_codes = {name: values for j, name in enumerate(names) if (values := given.get(name) or found.codes.get(j))}
    notes = doubts(cells, names, found.far_readings)

    empty = [names[j] for j in np.flatnonzero(extremes.counts == 0)]
    reasons = left_out | {name: ALL_CODE if name in all_codes else EMPTY for name in empty}
    left_out = {name: reasons[name] for name in table.names if name in reasons}
    require_some_column(table, left_out)
    kept = np.flatnonzero(extremes.counts)
    return Readings([names[j] for j in kept], left_out, all_codes, cells.select(kept), extremes.select(kept), notes)


def cells_of(table: Table, names: Sequence[str], missing: list[str], codes: list[list[float]]) -> Cells:
    """`missing` applies to every column, and `codes` has a list for each of `names`."""
    flags = {name: true_false_as_numbers(table.others[name]) for name in names if name in table.others}
    values, columns = replace(table, others=table.others | flags).matrix(names, missing)
    cells = Cells(values, columns, np.empty((0, len(names))))
    numbers = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna().tolist() if missing else []
    return _with_codes(cells, [numbers + own for own in codes])


def _with_codes(cells: Cells, codes: list[list[float]]) -> Cells:
    """A code also matches its nearest float32, because a table may have passed through that type."""
    exact = np.full((max(map(len, codes)), len(codes)), np.nan)
    for j, values in enumerate(codes):
        exact[: len(values), j] = values
    with np.errstate(over="ignore"):
        narrow = exact.astype(np.float32).astype(np.float64)
    differs = ((narrow != exact) & ~np.isnan(exact)).any(axis=1)
    return cells._replace(sentinels=np.concatenate([cells.sentinels, exact, narrow[differs]]))


def checked_codes(codes: object) -> Codes | None:
    """The parameter `codes` as `find_readings` takes it."""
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
