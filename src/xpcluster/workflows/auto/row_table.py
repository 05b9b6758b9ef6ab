"""One line of results for each row of a table."""

from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.table import Table, unique_names
from xpcluster.workflows.auto.cleaning import Cleaned
from xpcluster.workflows.auto.space import Measures


def row_table(
    table: Table,
    used: list[str],
    cleaned: Cleaned,
    kept: HostArray,
    clusters: HostArray,
    measures: Measures,
    is_novel: HostArray,
) -> pd.DataFrame:
    """The last three arguments are for the `kept` rows, which have a cluster. Columns that are not `used` follow."""

    def spread_out(values: HostArray, otherwise: Any) -> HostArray:
        result = np.full(len(table), otherwise, values.dtype)
        result[kept] = values
        return result

    own = {
        "row": table.first_row + np.arange(len(table)),
        "cluster": spread_out(clusters, -1),
        "distance": spread_out(measures.distance, np.nan),
        "margin": spread_out(measures.margin, np.nan),
        "novel": spread_out(is_novel, False),
        "filled": cleaned.by_row[0],
        "wild": cleaned.by_row[1],
    }
    is_used = set(used)
    carried = [name for name in table.names if name not in is_used]
    columns = [*own.values(), *map(table.column, carried)]
    frame = pd.DataFrame(dict(zip(unique_names([*own, *carried]), columns, strict=True)), copy=False)
    if table.index is not None:
        frame.index = table.index
    return frame
