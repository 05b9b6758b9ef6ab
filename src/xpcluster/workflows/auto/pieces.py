"""Assessing a table in pieces, so that the results for any number of new rows take bounded memory."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import pandas as pd

from xpcluster.backend.arrays import HOST, spans
from xpcluster.runtime.memory import has_memory
from xpcluster.runtime.progress import Progress
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.estimator import AutoCluster
from xpcluster.workflows.auto.placement import RESULT_BYTES_PER_ROW
from xpcluster.workflows.auto.summary import added_summaries, shares, silent_columns

_CELLS_PER_PIECE = 1 << 23
_RESULT_CELLS = 32  # A row's results take as much memory as so many readings.
_DRIFT_ROWS = 10_000


def assess_in_pieces(
    model: AutoCluster, table: Table, take: Callable[[Iterator[pd.DataFrame]], None], progress: Progress
) -> dict[str, Any]:
    """Hands the rows of `model.assess` to `take`, one piece after the other, and returns the summary of them all."""
    step = _CELLS_PER_PIECE // (len(table.names) + _RESULT_CELLS)
    # A new group is scaled by all its rows, and states and alarms are found from the rows around them.
    has_room = has_memory(HOST, len(table) * RESULT_BYTES_PER_ROW)
    if model.within is not None or model.over_time or (model.has_order_ and has_room):
        step = len(table)
    summaries = []

    def frames() -> Iterator[pd.DataFrame]:
        for span in spans(len(table), step):
            progress.show("labelling rows", span.start, len(table))
            rows, summary = model.assess(table.rows(span))
            summaries.append(summary)
            yield rows

    take(frames())
    summary = reduce(added_summaries, summaries)
    summary["silent"] = silent_columns(model.summary_, summary)
    if len(summaries) > 1 and "drift" in summary:
        sample = table.rows(slice(0, len(table), max(len(table) // _DRIFT_ROWS, len(summaries))))
        summary["drift"] = model.assess(sample).summary["drift"] | {"shares": shares(model.summary_, summary)}
    if len(summaries) > 1 and summary["has_order"]:
        note = f"To fit in memory, the rows were judged {step:,} at a time. An alarm across such an edge may be split."
        summary["notes"] = [*summary["notes"], note]
    return summary
