"""Splitting a table, so that the results for any number of new rows take bounded memory."""

from collections.abc import Iterator

from xpcluster.backend.arrays import spans
from xpcluster.tables.table import Table

_CELLS_PER_PIECE = 1 << 23
_RESULT_CELLS = 32  # A row's results take as much memory as so many readings.


def pieces(table: Table, whole: bool) -> Iterator[Table]:
    """Parts to assess one by one. A table stays `whole` if a row's result depends on other rows."""
    step = len(table) if whole else _CELLS_PER_PIECE // (len(table.names) + _RESULT_CELLS)
    return map(table.rows, spans(len(table), step))
