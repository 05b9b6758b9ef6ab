"""The few heavy operations, in three implementations that give the same answers."""

from functools import cache
from importlib import import_module

from xpcluster.backend.arrays import Place
from xpcluster.backend.warning import warn
from xpcluster.engine import gpu_start
from xpcluster.engine.portable import PortableEngine
from xpcluster.engine.protocols import Engine


def engine_for(place: Place, portable: bool = False) -> Engine:
    """The fastest engine for arrays in `place`."""
    if place.is_host and not portable:
        if not (obstacle := _cpu_obstacle()):
            from xpcluster.engine.cpu import CpuEngine

            return CpuEngine()
        _warn_once(f"The tuned engine cannot start on the CPU, so the slower portable engine runs. {obstacle}")
    if place.is_cupy and not portable:
        if not (obstacle := gpu_start.obstacle(place.device.id)):
            from xpcluster.engine.gpu import GpuEngine

            return GpuEngine()
        _warn_once(f"The tuned engine cannot start on {place.name}, so the slower portable engine runs. {obstacle}")
    return PortableEngine()


@cache
def _cpu_obstacle() -> str:
    """A sentence that says why the tuned CPU engine cannot start, or "" if it can."""
    try:
        import_module("numba")
    except ImportError as error:
        return f"Numba does not load ({error}): run `pip install numba`, or add '+portable' to the backend."
    return ""


@cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
