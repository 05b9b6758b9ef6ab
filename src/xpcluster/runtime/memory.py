"""How much memory is left, so that a job which cannot fit is streamed or refused before it starts."""

from contextvars import ContextVar
from pathlib import Path

import psutil

from xpcluster.backend.arrays import Place

# Each cgroup version's folder, its files for the limit and the use, and the entries for cache that can be dropped.
_CGROUPS = (
    ("/sys/fs/cgroup", "memory.max", "memory.current", ("inactive_file", "active_file")),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_cache",)),
)
_ALWAYS_THERE = 1 << 26  # So many bytes are assumed free: asking would take longer than such a job.

# What `own_bytes` may rise to.
ceiling: ContextVar[int | None] = ContextVar("ceiling", default=None)


def has_memory(place: Place, n_bytes: float) -> bool:
    return n_bytes <= _ALWAYS_THERE or n_bytes <= free_bytes(place)


def require_memory(place: Place, n_bytes: int, purpose: str, way_round: str) -> None:
    if not has_memory(place, n_bytes):
        raise MemoryError(
            f"{purpose} needs {n_bytes:,} bytes ({n_bytes / 1e9:,.1f} GB), but {place.name} has "
            f"{free_bytes(place) / 1e9:,.1f} GB of memory free. {way_round}"
        )


def free_bytes(place: Place) -> int:
    if place.is_cupy:
        import cupy

        with place.active():
            pool = cupy.get_default_memory_pool()
            free = place.device.mem_info[0] + pool.free_bytes()
            return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free
    if getattr(place.device, "type", None) == "cuda":  # PyTorch, which keeps freed memory as CuPy's pool does.
        cuda, device = place.xp.cuda, place.device
        return cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)
    limits = [
        psutil.virtual_memory().available,
        *(_left_in_container(*names) for names in _CGROUPS),
        free_addresses(),
        _left_under("RLIMIT_DATA", "data"),
        None if (most := ceiling.get()) is None else most - own_bytes(),
    ]
    return max(min(limit for limit in limits if limit is not None), 0)


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """CuPy's pool, CUDA's libraries and Triton each have their own error for it."""
    text = f"{type(error).__name__} {error}" if isinstance(error, MemoryError | RuntimeError) else ""
    return any(sign in text for sign in ("OutOfMemoryError", "out of memory", "_ALLOC_FAILED"))


def own_bytes() -> int:
    """The process's memory, without the pages of mapped files."""
    use = psutil.Process().memory_info()
    return use.rss - getattr(use, "shared", 0)


def free_addresses() -> int | None:
    """Under `ulimit -v`, mapped files count too."""
    return _left_under("RLIMIT_AS", "vms")


def _left_under(limit: str, use: str) -> int | None:
    if hasattr(psutil, limit) and (cap := psutil.Process().rlimit(getattr(psutil, limit))[0]) > 0:
        return cap - getattr(psutil.Process().memory_info(), use)
    return None


def _left_in_container(folder: str, limit: str, used: str, caches: tuple[str, ...]) -> int | None:
    try:
        entries = dict(line.split() for line in Path(folder, "memory.stat").read_text().splitlines())
        cached = sum(int(entries[name]) for name in caches)
        return int(Path(folder, limit).read_text()) - int(Path(folder, used).read_text()) + cached
    except (OSError, ValueError, KeyError):  # no such cgroup, or no limit
        return None
