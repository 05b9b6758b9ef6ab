"""Filling dropouts, taming wild readings, and scaling."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.engine.host.cells import (
    FACTOR,
    FILL,
    HIGH_LIMIT,
    LOW_LIMIT,
    SHIFT,
    Cells,
    Rules,
    cleaned,
    moments_by_label,
)
from xpcluster.estimator import (
    FLOAT64,
    FLOATS,
    Saveable,
    StateCheck,
    saveable,
)
from xpcluster.runtime.threads import run_all
from xpcluster.workflows.auto.extremes import Extremes

_WILD_SPANS = 3.0  # beyond the range of a column's other readings, in lengths of that range
_LEAST_ROWS_OF_A_NEW_GROUP = 10
_FARTHEST = 1e100  # in scaled units; the squares of such values do not overflow
_FLOAT32_FROM = 1 << 22  # cells; once scaled, they keep seven digits of their column's spread
_NORMAL_QUARTILES = 1.349  # standard deviations between them


class Cleaned(NamedTuple):
    matrix: HostArray
    is_blank: HostArray  # rows with no reading at all, whose cells are not counted below
    by_row: HostArray  # (2, N): cells filled, and wild cells
    by_column: HostArray
    rules: Rules
    new_groups: list[str]
    cells: Cells

    def untamed(self, rows: HostArray) -> HostArray:
        """These rows filled and scaled in float64, with their wild readings left where they are."""
        tables = self.rules.tables.copy()
        tables[:, LOW_LIMIT], tables[:, HIGH_LIMIT] = -np.inf, np.inf
        cells = self.cells.rows(rows)
        matrix, _, _ = cleaned(cells, Rules(tables, self.rules.groups[rows]), "float64")
        return np.where(np.isnan(cells.dense()), self.matrix[rows], np.clip(matrix, -_FARTHEST, _FARTHEST))


@saveable
@dataclass
class Cleaning(Saveable):
    scale: str
    dtype: str
    tables: HostArray  # as in `Rules`: for all rows, and then for each group
    groups: list[str]

    @staticmethod
    def fit(cells: Cells, extremes: Extremes, scale: str, distance: Distance, groups: pd.Series | None) -> "Cleaning":
        overall = _table(cells, scale, None, extremes)
        if not distance.has_mean:  # angles are filled with their mean direction
            for j, angles in enumerate(cells.each_column()):
                transformed = distance.transformed(angles[:, None])
                overall[FILL, j] = distance.restored(np.nanmean(transformed, axis=0, keepdims=True))[0, 0]
        members = {} if groups is None else _members(_keys(groups))
        own = [_table(cells.rows(rows), scale, overall) for rows in members.values()]
        is_large = scale != "none" and len(cells.values) * len(cells.columns) >= _FLOAT32_FROM
        return Cleaning(
            scale, "float32" if is_large else cells.values.dtype.name, np.array([overall, *own]), list(members)
        )

    def validate_state(self, check: StateCheck) -> None:
        check.require("scale", check.of_type("scale", str) in ("standard", "robust", "none"))
        check.require("dtype", check.of_type("dtype", str) in FLOATS)
        check.array("tables", FLOAT64, 1 + len(check.names("groups")), 7, None, finite=False)

    def apply(self, cells: Cells, groups: pd.Series | None) -> Cleaned:
        """A group that the fit did not see is scaled by its own rows."""
        numbers, tables, new = np.zeros(len(cells.values), np.intp), list(self.tables), {}
        if groups is not None:
            numbers = pd.Index(self.groups).get_indexer(keys := _keys(groups)) + 1
            new = _members(keys.where(numbers == 0))
        for name, rows in new.items():
            if len(rows) < _LEAST_ROWS_OF_A_NEW_GROUP:
                raise ValueError(
                    f"Group {name!r} is new, so it must be scaled by its own rows, but has only {len(rows)} of the "
                    f"{_LEAST_ROWS_OF_A_NEW_GROUP} that takes."
                )
            numbers[rows] = len(tables)
            tables.append(_table(cells.rows(rows), self.scale, tables[0]))
        matrix, by_row, by_column = cleaned(cells, rules := Rules(np.array(tables), numbers), self.dtype)
        is_blank = by_row[0] == len(cells.columns)
        by_row[0, is_blank] = 0
        by_column[0] -= np.count_nonzero(is_blank)
        return Cleaned(matrix, is_blank, by_row, by_column, rules, list(new), cells)


def _keys(groups: pd.Series) -> pd.Series:
    """As text, so that a group is the same in a file and in a data frame."""
    return groups.astype("string").fillna("").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _members(keys: pd.Series) -> dict[str, HostArray]:
    return keys.groupby(keys).indices


def _table(cells: Cells, scale: str, overall: HostArray | None, extremes: Extremes | None = None) -> HostArray:
    """The rules of these rows. Where they have no value or no spread, the whole table's serve."""
    bounds, zeros = (extremes or Extremes.of(cells)).bounds(), np.zeros(len(cells.values), np.intp)
    limits = bounds + np.array([[-_WILD_SPANS], [_WILD_SPANS]]) * (bounds[1] - bounds[0])
    table = np.concatenate([limits, bounds, np.zeros_like(bounds), np.ones_like(bounds[:1])])
    _, (middles,), (spreads,) = moments_by_label(cells, Rules(table[None], zeros), zeros, 1)
    spreads[spreads <= 2.0**-50 * np.abs(middles)] = np.nan

    def use_quartiles(first: int, slab: Cells, j: int) -> None:
        if not np.isnan(middles[first + j]):
            low, middles[first + j], high = np.nanquantile(slab.column(j), [0.25, 0.5, 0.75])
            spreads[first + j] = (high - low) / _NORMAL_QUARTILES or spreads[first + j]

    for first, slab in cells.slabs() if scale == "robust" else ():
        run_all(partial(use_quartiles, first, slab), range(len(slab.columns)))
    learned = table.copy()
    learned[FILL] = middles
    if scale != "none":
        learned[SHIFT], learned[FACTOR] = middles, 1 / spreads
    return np.where(np.isnan(learned), table if overall is None else overall, learned)
