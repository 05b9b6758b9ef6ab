"""How much memory is left, so that a job which cannot fit is refused before it starts."""

from pathlib import Path

import psutil

from xpcluster.backend.arrays import Place

# Each cgroup version's folder, its files for the limit and the use, and the entry for cache that can be dropped.
_CGROUPS = (
    ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_ALWAYS_THERE = 1 << 26  # asking takes longer than a job this small


def has_room(place: Place, n_bytes: int) -> bool:
    return n_bytes <= _ALWAYS_THERE or n_bytes <= free_bytes(place)


def require_room(place: Place, n_bytes: int, purpose: str, way_round: str) -> None:
    if not has_room(place, n_bytes):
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
    limits = [psutil.virtual_memory().available, *(_left_in_container(*names) for names in _CGROUPS)]
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - psutil.Process().memory_info().vms)
    return max(min(limit for limit in limits if limit is not None), 0)


def _left_in_container(folder: str, limit: str, used: str, cache: str) -> int | None:
    try:
        entries = dict(line.split() for line in Path(folder, "memory.stat").read_text().splitlines())
        return int(Path(folder, limit).read_text()) - int(Path(folder, used).read_text()) + int(entries[cache])
    except (OSError, ValueError, KeyError):  # no such cgroup, or no limit
        return None
