"""From checked input to `Rows` on the right device."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from xpcluster.backend import memory
from xpcluster.backend.arrays import Array, Place
from xpcluster.backend.checks import as_weights
from xpcluster.backend.choice import Backend
from xpcluster.engine import engine_for
from xpcluster.rows.base import Rows
from xpcluster.rows.faults import naming_faults
from xpcluster.rows.sources import Source, is_dask
from xpcluster.rows.streamed import ROOM_TO_WORK, STATE_BYTES, StreamedRows


@contextmanager
def open_rows(X: Any, sample_weight: Any, backend: str, work: float, name: str = "X") -> Iterator[Rows]:
    """The rows of what `as_rows` gave, with their device active. `work` is the job's multiply-adds for each value."""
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
    weights, place = as_weights(sample_weight, X.shape[0]), choice.place_for(X, work)
    with place.active(), np.errstate(all="ignore"):
        engine, weights = engine_for(place, choice.portable), None if weights is None else place.put(weights)
        if isinstance(X, Source) or overflows(X, place):
            rows: Rows = StreamedRows(X if isinstance(X, Source) else Source(X), place, engine, weights)
        else:
            rows = Rows(split(engine.in_row_order(place.put(X))), engine, weights)
        with naming_faults(rows, name):
            yield rows


def split(X: Array) -> list[Array]:
    """An array in memory is one block."""
    return [X]


def overflows(X: Array, place: Place) -> bool:
    """Whether host rows must be streamed to the device."""
    is_copied = isinstance(X, np.ndarray) and not place.is_host
    return is_copied and not memory.has_room(place, ROOM_TO_WORK * X.nbytes + STATE_BYTES * len(X))
