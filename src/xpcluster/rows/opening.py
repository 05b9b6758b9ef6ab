"""From checked input to `Rows` on the right device."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array
from xpcluster.backend.checks import as_weights
from xpcluster.backend.choice import Backend
from xpcluster.engine import engine_for
from xpcluster.rows.base import Rows
from xpcluster.rows.faults import naming_faults
from xpcluster.rows.placement import must_stream, placed
from xpcluster.rows.sources import Source, is_dask
from xpcluster.rows.streamed import StreamedRows
from xpcluster.runtime.workload import LIGHT, Workload


@contextmanager
def open_rows(X: Any, sample_weight: Any, backend: str, workload: Workload = LIGHT, name: str = "X") -> Iterator[Rows]:
    """The rows of what `as_rows` gave, with their device active."""
    choice = Backend.parse(backend)
    if is_dask(X):
        from xpcluster.rows.dask.rows import DaskRows

        with (
            closing(DaskRows(X, sample_weight, choice)) as spread,
            np.errstate(all="ignore"),
            naming_faults(spread, name),
        ):
            yield spread
        return
    weights = as_weights(sample_weight, X.shape[0])
    with placed(choice, X, workload) as place, np.errstate(all="ignore"):
        engine, weights = engine_for(place, choice.portable), None if weights is None else place.put(weights)
        if isinstance(X, Source) or must_stream(X, place, workload):
            source = X if isinstance(X, Source) else Source(X)
            rows: Rows = StreamedRows(source, place, engine, weights, workload)
        else:
            rows = Rows(split(engine.in_row_order(place.put(X))), engine, weights)
        with naming_faults(rows, name):
            yield rows if workload.streams else rows.in_memory()


def split(X: Array) -> list[Array]:
    """An array in memory is one block."""
    return [X]
