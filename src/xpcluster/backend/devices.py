"""What this machine can compute on, and what to install for more."""

import os
import platform
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

INSTALL_HINT = "in the xpcluster folder, run `pip install '.[cuda13]'` (`'.[cuda12]'` if nvidia-smi shows CUDA 12)"
_CUDA_INITIALIZATION_ERROR = 3


@dataclass(frozen=True)
class Device:
    """One place to compute. `backend` is the value of ``backend=`` that selects it."""

    backend: str
    name: str
    available: bool
    note: str = ""


class GpuUnavailableError(RuntimeError):
    """The GPU that was asked for cannot be used."""


def devices() -> list[Device]:
    """List the CPU and each CUDA GPU that this machine can compute on.

    Use it to find the values that `backend` can take, or to learn why a GPU is not used. If no GPU works, one entry
    that is not available says why, and what to install.

    Returns
    -------
    list of Device
        The CPU first, and then the GPUs. Each entry has these attributes:

        - `backend` is the value that selects the device, such as "numpy" or "cupy:0".
        - `name` describes the hardware.
        - `available` says whether the device can be used.
        - `note` says what is missing, and is empty if nothing is.

    Examples
    --------
    >>> import xpcluster as xc
    >>> cpu = xc.devices()[0]
    >>> cpu.backend, cpu.available
    ('numpy', True)
    """
    found = [Device("numpy", f"{platform.machine()} CPU", True)]
    try:
        names = gpu_names()
    except GpuUnavailableError as error:
        return [*found, Device("cupy", "CUDA GPU", False, str(error))]
    note = ""
    if find_spec("triton") is None:
        note = "Triton is missing, so the slower portable engine runs"
        note += f": {INSTALL_HINT}." if sys.platform == "linux" else "."
    return found + [Device(f"cupy:{index}", name, True, note) for index, name in enumerate(names)]


def gpu_names() -> tuple[str, ...]:
    """The name of each GPU, by its number. Raises `GpuUnavailableError` if there is none."""
    names, problem = probe(os.getpid())
    if problem:
        raise GpuUnavailableError(problem)
    return names


def has_gpu() -> bool:
    return not probe(os.getpid())[1]


@cache
def gpu_attributes(index: int) -> dict[str, int]:
    """CUDA's attributes of that GPU, by CuPy's names."""
    from cupy.cuda import Device

    return Device(index).attributes


@cache
def probe(process: int) -> tuple[tuple[str, ...], str]:
    """Cached by process, because a forked child cannot use its parent's GPU."""
    try:
        from cupy.cuda import runtime
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else f"does not load ({error.__cause__ or error})"
        return (), f"CuPy {state}. With an NVIDIA GPU: {INSTALL_HINT}."
    try:
        count = runtime.getDeviceCount()
        runtime.memGetInfo()  # unlike the count, this needs a working context
        return tuple(runtime.getDeviceProperties(index)["name"].decode() for index in range(count)), ""
    except runtime.CUDARuntimeError as error:
        if error.status == _CUDA_INITIALIZATION_ERROR:
            return (), "CUDA does not survive a fork: start worker processes with the 'spawn' method."
        return (), f"CuPy finds no usable GPU ({error}). Install an NVIDIA driver that nvidia-smi can reach."
