"""The few heavy operations, in three implementations that give the same answers."""

from functools import cache

from xpcluster.backend.arrays import Place
from xpcluster.backend.warning import warn
from xpcluster.engine import gpu_start
from xpcluster.engine.portable import PortableEngine
from xpcluster.engine.protocols import Engine


def engine_for(place: Place, portable: bool = False) -> Engine:
    """The fastest engine for arrays in `place`."""
    if place.is_host and not portable:
        from xpcluster.engine.cpu import CpuEngine

        return CpuEngine()
    if place.is_cupy and not portable:
        if not (obstacle := gpu_start.obstacle(place.device.id)):
            from xpcluster.engine.gpu import GpuEngine

            return GpuEngine()
        _warn_once(f"The tuned engine cannot start on {place.name}, so the slower portable engine runs. {obstacle}")
    return PortableEngine()


@cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
