"""One line of results for each row of a table."""

from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.cleaning import Repairs
from xpcluster.tables.table import Table, unique_names

# Those that only some models give come last, so that the others always have the same place.
_ORDER = "cluster", "distance", "margin", "novel", "filled", "wild", "probability", "novelty", "novel_column", "alarm"
_NO_RESULT = {"i": -1, "f": np.nan, "b": False}  # By the kind of the type.


def for_every_row(values: HostArray, rows: HostArray, n_rows: int) -> HostArray:
    """`values` are those of the given rows. The other rows get −1, NaN or False."""
    if len(rows) == n_rows:
        return values
    result = np.full((n_rows, *values.shape[1:]), _NO_RESULT[values.dtype.kind], values.dtype)
    result[rows] = values
    return result


def row_table(table: Table, used: list[str], results: dict[str, Any], repairs: Repairs) -> pd.DataFrame:
    """The row numbers, the results, and then the columns that are not `used`, under the table's index.

    pandas cannot group or sort by a name that is both a column and a level of the index. So a named level is not
    repeated as a column, and a level that is named like any other column loses its name.
    """
    results = results | {"filled": repairs.missing_by_row, "wild": repairs.outliers_by_row}
    results = {"row": table.first_row + np.arange(len(table))} | {
        name: results[name] for name in _ORDER if name in results
    }
    levels = [] if table.index is None else list(table.index.names)
    omitted = {*used, *(name for name in table.aside if name in levels and name not in results)}
    carried = [name for name in table.names if name not in omitted]
    names = unique_names([*results, *carried])
    frame = pd.DataFrame(dict(zip(names, [*results.values(), *map(table.column, carried)], strict=True)), copy=False)
    if table.index is not None:
        frame.index = table.index.set_names([None if level in names else level for level in levels])
    return frame
