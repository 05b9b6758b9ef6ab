"""Splitting a table, so that the results for any number of new rows take bounded memory."""

from collections.abc import Iterator

from xpcluster.backend.arrays import spans
from xpcluster.tables.table import Table

_CELLS_PER_PIECE = 1 << 23
_RESULT_CELLS = 32  # A row's results take as much memory as so many readings.


def pieces(table: Table, in_groups: bool) -> Iterator[Table]:
    """Parts to assess one by one. A new group is scaled by all its rows, so a table in groups stays whole."""
    step = len(table) if in_groups else _CELLS_PER_PIECE // (len(table.names) + _RESULT_CELLS)
    return map(table.rows, spans(len(table), step))
