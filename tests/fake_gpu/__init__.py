"""Two imitation GPUs behind CuPy's and Triton's own names, so that all GPU code runs on any machine.

Arrays are NumPy's underneath, and kernels run in Triton's interpreter. The imitation refuses what CuPy refuses,
and counts waits, uploads and memory. It cannot show races within a kernel, or speed.
"""

import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from unittest.mock import patch

from fake_gpu import cuda, functions
from fake_gpu.machine import machine
from xpcluster.backend import devices
from xpcluster.engine import gpu_start

__all__ = ["HAS_TRITON", "install", "machine", "plugged_in"]

HAS_TRITON = find_spec("triton") is not None


def install():
    """From now on `import cupy` gives the imitation. It has no GPU until one is plugged in."""
    os.environ["TRITON_INTERPRET"] = "1"
    sys.modules.update(functions.modules(cuda.modules()))
    _forget_devices()


@contextmanager
def plugged_in(**properties):
    """Two GPUs with fresh counts. `properties` replace those of `Machine`."""
    if HAS_TRITON:
        from fake_gpu import kernels

        kernels.install()
    with patch.multiple(machine, **{"n_gpus": 2, **properties}):
        machine.reset_counts()
        _forget_devices()
        try:
            yield machine
        finally:
            _forget_devices()


def _forget_devices():
    devices.probe.cache_clear()
    devices.gpu_attributes.cache_clear()
    gpu_start.obstacle.cache_clear()
