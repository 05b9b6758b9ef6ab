"""A limit on the host memory that jobs plan with."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

import psutil

from xpcluster.runtime import memory, scratch

_SIZE = re.compile(r"\s*(?P<number>\d+\.?\d*)\s*(?:(?P<prefix>[kmgt])(?P<binary>i)?)?b?\s*", re.IGNORECASE)
_LEAST_BYTES, _WATCH_SECONDS = 100_000_000, 0.005


@contextmanager
def memory_limit(size: float | str | None) -> Iterator[None]:
    """Limit the main memory that xpcluster plans to use within a `with` block.

    By default a job plans with all the memory that is free. Set a limit to leave room for other programs, or to stay
    within what a job scheduler allows. Large arrays then go to temporary files, and a job that cannot work within the
    limit is refused with a `MemoryError`.

    The limit applies to the calls of the current thread. It is not enforced by the operating system, so a peak can pass
    it briefly. It does not cover the memory of a GPU.

    Parameters
    ----------
    size : int, float, str or None
        How much memory may be used, beyond what the process already holds. Give a number of bytes, or text such as
        "500MB" or "8 GiB". The least is 100 MB. None sets no limit.

    Returns
    -------
    context manager
        The limit holds until its block ends.

    See Also
    --------
    stream : Reads a file in blocks.

    Examples
    --------
    >>> import xpcluster as xc
    >>> with xc.memory_limit("2GB"):
    ...     scaled = xc.StandardScaler().fit_transform([[1.0], [3.0]])
    >>> scaled.round(2).tolist()
    [[-1.0], [1.0]]
    """
    if size is None:
        yield
        return
    allowed, process, is_over = bytes_in(size), psutil.Process(), threading.Event()
    most_resident = process.memory_info().rss + allowed

    def watch() -> None:
        # Mapped pages cost the system nothing that it cannot take back, but job schedulers count them.
        while not is_over.wait(_WATCH_SECONDS):
            if process.memory_info().rss > most_resident - allowed // 4:
                scratch.drop_pages()

    token = memory.ceiling.set(memory.own_bytes() + allowed)
    threading.Thread(target=watch, name="xpcluster-memory", daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
        memory.ceiling.reset(token)


def bytes_in(size: float | str) -> int:
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        power = " kmgt".index((match["prefix"] or " ").lower())
        count = float(match["number"]) * (1024 if match["binary"] else 1000) ** power
    else:
        count = float(size) if isinstance(size, Real) else 0
    if not _LEAST_BYTES <= count < 2**63:
        raise ValueError(f"A memory limit is a size of at least 100MB, such as 4GB or 512MiB; got {size!r}.")
    return int(count)
