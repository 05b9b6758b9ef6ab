"""Sending a host matrix to a cluster for one job."""

import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from itertools import cycle
from typing import Any, TypeVar

import dask.array as da
from distributed import KilledWorker

from xpcluster.backend.arrays import HostArray, cdiv, spans, to_host
from xpcluster.runtime import scratch

T = TypeVar("T")

_CHUNK_BYTES, _LEAST_CHUNKS, _LEAST_CHUNK_BYTES = 1 << 27, 16, 1 << 22
_ATTEMPTS, _SECONDS_FOR_A_WORKER = 3, 60


def on_cluster(client: Any, matrix: HostArray, job: Callable[[Any], T]) -> T:
    """Calls `job` with the matrix as a Dask array. If a worker dies its rows are lost, and the job starts again."""
    for _ in range(_ATTEMPTS):
        try:
            with client.as_current():
                return job(_scattered(matrix, client))
        except (CancelledError, KilledWorker) as error:
            cause = error
    raise ConnectionError(f"The cluster lost its rows {_ATTEMPTS} times; its workers may lack memory. {cause}")


def _scattered(matrix: HostArray, client: Any) -> Any:
    """The chunks depend only on the matrix, so the result's last bits do not depend on the cluster."""
    if not client.nthreads():
        warnings.warn(f"The scheduler has no workers; waiting up to {_SECONDS_FOR_A_WORKER} s for one.", stacklevel=2)
    try:
        client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise ConnectionError("The scheduler has no workers: start some with `dask worker ADDRESS`.") from None
    count = max(cdiv(matrix.nbytes, _CHUNK_BYTES), min(_LEAST_CHUNKS, cdiv(matrix.nbytes, _LEAST_CHUNK_BYTES)))
    threads = sorted((turn, address) for address, n_threads in client.nthreads().items() for turn in range(n_threads))
    parts = []
    for span, (_, address) in zip(spans(len(matrix), cdiv(len(matrix), count)), cycle(threads)):
        (chunk,) = client.scatter([matrix[span]], workers=[address], hash=False)
        parts.append(da.from_delayed(chunk, matrix[span].shape, matrix.dtype))
    return da.concatenate(parts)


def gathered(array: Any) -> HostArray:
    result = scratch.Stack(array.shape[1], array.dtype)
    for block in array.blocks:
        result.add(to_host(block))
    return result.array()
