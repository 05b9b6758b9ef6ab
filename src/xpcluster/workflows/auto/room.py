"""Readings can lie in files, but what is found for each row stays in memory."""

import warnings
from collections.abc import Iterator
from contextvars import Context

from xpcluster.backend.arrays import HOST, spans
from xpcluster.runtime.memory import has_memory, require_memory
from xpcluster.tables.table import Table

_BYTES_PER_ROW = 250
_CELLS_PER_PIECE, _RESULT_CELLS = 1 << 23, 32


def require_memory_for_results(n_rows: int) -> None:
    n_bytes, purpose = n_rows * _BYTES_PER_ROW, f"Describing {n_rows:,} rows"
    way_round = "Fit on some of the rows: `xpcluster predict` then labels any number."
    Context().run(require_memory, HOST, n_bytes, purpose, way_round)  # where no limit is set
    if not has_memory(HOST, n_bytes):
        warnings.warn(
            f"{purpose} takes about {n_bytes / 1e6:,.0f} MB, more than the limit leaves. {way_round}", stacklevel=3
        )


def pieces(table: Table, in_groups: bool) -> Iterator[Table]:
    """Parts to assess one by one. A new group is scaled by all its rows, so a table in groups stays whole."""
    step = len(table) if in_groups else _CELLS_PER_PIECE // (len(table.names) + _RESULT_CELLS)
    return map(table.rows, spans(len(table), step))
