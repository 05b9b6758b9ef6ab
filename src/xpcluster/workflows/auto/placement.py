"""The device and the engine that the steps run on, and the memory that their results need."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import replace

import numpy as np

from xpcluster.backend.arrays import HOST, Array, Place
from xpcluster.backend.choice import Backend
from xpcluster.distances import Distance
from xpcluster.engine import engine_for
from xpcluster.engine.protocols import Engine
from xpcluster.rows import measuring
from xpcluster.rows.placement import placed
from xpcluster.runtime.memory import has_memory, require_memory
from xpcluster.tables.table import Table

RESULT_BYTES_PER_ROW = 250


@contextmanager
def on_its_device(table: Table, distance: Distance, backend: str) -> Iterator[Table]:
    """The table where it is cleaned and scaled, with that device active.

    A host table stays on the host, because a few passes would not repay a copy. A device array stays on its device,
    unless `backend` names another. Within the context, NumPy does not warn of NaN, which stands for "no reading".
    """
    choice = Backend.parse(backend)
    with np.errstate(all="ignore"):
        if Place.of(table.values).is_host:
            yield table
            return
        with placed(choice, table.values, measuring.workload(distance, 0)) as place:
            yield replace(table, values=engine_for(place, choice.portable).in_row_order(place.put(table.values)))


def engine_of(array: Array, backend: str) -> Engine:
    """The engine that works on the array where it lies."""
    return engine_for(Place.of(array), Backend.parse(backend).portable)


def backend_for(place: Place, backend: str) -> str:
    """The ``backend=`` that makes an estimator work in this place. Other libraries' arrays stay put under "auto"."""
    name = place.name if place.is_host or place.is_cupy else "auto"
    return name + "+portable" if Backend.parse(backend).portable else name


def require_memory_for_results(n_rows: int) -> None:
    """Readings can lie in temporary files, but the results for each row stay in memory."""
    n_bytes = n_rows * RESULT_BYTES_PER_ROW
    purpose = f"Describing {n_rows:,} rows"
    way_round = "Fit on some of the rows: `xpcluster predict` then labels any number."
    # In a fresh context `memory_limit` does not apply. Exceeding only that limit is worth no more than a warning.
    Context().run(require_memory, HOST, n_bytes, purpose, way_round)
    if not has_memory(HOST, n_bytes):
        warnings.warn(
            f"{purpose} takes about {n_bytes / 1e6:,.0f} MB, more than the limit leaves. {way_round}", stacklevel=3
        )
