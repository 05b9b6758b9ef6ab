"""The memory and the cluster that the command may use."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from xpcluster.cli.reading import load_the_rest
from xpcluster.runtime.limit import bytes_in, memory_limit

_SECONDS_TO_CONNECT = 10


def within_limit(options: Namespace) -> AbstractContextManager[None]:
    """The limit is for the data, so the program loads first."""
    if options.memory_limit is not None:
        bytes_in(options.memory_limit)
        load_the_rest()
    return memory_limit(options.memory_limit)


def joined_cluster(options: Namespace) -> AbstractContextManager[Any]:
    if (address := getattr(options, "scheduler", None)) is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: in the xpcluster folder, run `pip install '.[dask]'`.") from None
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}: {error}") from None
