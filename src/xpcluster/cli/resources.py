"""The memory and the Dask cluster that the command may use."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from xpcluster.cli.reading import import_jobs
from xpcluster.runtime.limit import bytes_in, memory_limit

_SECONDS_TO_CONNECT = 10


def within_limit(size: str | None) -> AbstractContextManager[None]:
    """The limit applies to the data, so the program is imported before it takes effect."""
    if size is not None:
        bytes_in(size)  # A bad size is reported before the slow imports.
        import_jobs()
    return memory_limit(size)


def dask_client(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: in the xpcluster folder, run `pip install '.[dask]'`.") from None
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from None
