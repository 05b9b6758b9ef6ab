"""The few heavy operations, in three implementations that give the same answers."""

import warnings
from functools import cache

from xpcluster.backend.arrays import Place
from xpcluster.engine.portable import PortableEngine
from xpcluster.engine.protocol import Engine


def engine_for(place: Place, portable: bool = False) -> Engine:
    """The fastest engine for arrays in `place`, which must be active."""
    if place.is_host and not portable:
        from xpcluster.engine.cpu import CpuEngine

        return CpuEngine()
    if place.is_cupy and not portable:
        return _gpu_engine(place.device.id)
    return PortableEngine()


@cache
def _gpu_engine(index: int) -> Engine:
    try:
        from xpcluster.engine.gpu import GpuEngine

        GpuEngine.try_out(Place.gpu(index))
    except Exception as error:  # Triton fails in many ways: not installed, no C compiler, an old GPU
        warnings.warn(
            f"Triton cannot run on GPU {index} ({type(error).__name__}: {error}); using the slower portable "
            "engine. Triton needs Linux, a C compiler and the Python headers.",
            RuntimeWarning,
            stacklevel=2,
        )
        return PortableEngine()
    return GpuEngine()
