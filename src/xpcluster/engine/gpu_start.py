"""Whether the tuned GPU engine can start on a GPU, and if not, why."""

import os
import platform
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from xpcluster.backend.arrays import Place
from xpcluster.backend.devices import INSTALL_HINT
from xpcluster.runtime.memory import is_out_of_gpu_memory

_LEAST_COMPUTE_CAPABILITY = 80
_TESTED_TRITON = (3, 6), (3, 9)
_FIRST_TRITON_WITHOUT_PYTORCH = 3, 8


@cache
def obstacle(index: int) -> str:
    """A sentence that names the cause and its remedy, or "" if a kernel has just run correctly on that GPU."""
    place = Place.gpu(index)
    if (capability := int(place.device.compute_capability)) < _LEAST_COMPUTE_CAPABILITY:
        return f"Its kernels need compute capability 8.0 or later, and this GPU has {capability / 10}."
    try:
        from xpcluster.engine.gpu import GpuEngine

        with place.active():
            GpuEngine.try_out(place)
    except Exception as error:  # Triton raises many kinds.
        if is_out_of_gpu_memory(error):
            raise  # That may pass, so it must not be remembered.
        return _cause_of(error)
    return ""


def _cause_of(error: Exception) -> str:
    """A missing tool is blamed only if the error itself points to it."""
    text, missing = str(error), error.name if isinstance(error, ModuleNotFoundError) else None
    reported = f"{type(error).__name__}: {' '.join(text.split())[:400]}"
    if (triton := sys.modules.get("triton")) is None:
        if missing != "triton":
            return f"Triton does not load ({reported})."
        if sys.platform != "linux":
            return f"It needs Triton, which has no release for {platform.system()}."
        return f"Triton is not installed: {INSTALL_HINT}."
    version = tuple(map(int, triton.__version__.split(".")[:2]))
    if missing == "torch" and version < _FIRST_TRITON_WITHOUT_PYTORCH:
        return f"Triton {triton.__version__} needs PyTorch to launch kernels. For a newer Triton, {INSTALL_HINT}."
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or "gcc"
    if ("C compiler" in text or compiler in text) and not shutil.which(compiler):
        return f"Triton needs a C compiler at first use, and finds no {compiler}: install one, or set CC."
    if compiler in text and not Path(sysconfig.get_paths()["include"], "Python.h").exists():
        return "Triton needs Python's C headers at first use: install them (python3-dev on Debian and Ubuntu)."
    if "libcuda.so" in text and isinstance(error, AssertionError):
        return "Triton cannot find the driver's libcuda.so.1: run ldconfig, or set TRITON_LIBCUDA_PATH to its folder."
    if not _TESTED_TRITON[0] <= version <= _TESTED_TRITON[1]:
        return f"Triton {triton.__version__} is untested, and fails ({reported}). For a tested one, {INSTALL_HINT}."
    return f"Triton fails ({reported})."
