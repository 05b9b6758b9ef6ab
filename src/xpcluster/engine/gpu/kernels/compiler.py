"""Compiling and loading Triton kernels for a CuPy device.

Left alone, Triton imports PyTorch to find its driver and target, and fails if that has no working CUDA. So both
come from here, and every setting of Triton's is put back afterwards.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia import driver as nvidia
from triton.compiler import ASTSource

from xpcluster.backend.devices import gpu_attributes
from xpcluster.distances.formulas import rebound
from xpcluster.engine.gpu.kernels import maths
from xpcluster.runtime.progress import announce_compiling

_WARP_SIZE = 32
_FIRST_CUDA_13_DRIVER = 13_000
_compiling, _lending = threading.Lock(), threading.Lock()


class Variant(NamedTuple):
    """All that a kernel's machine code depends on, besides the GPU."""

    kinds: tuple[tuple[str, bool], ...]  # Each argument's type, and whether it is aligned to 16 bytes.
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int

    def bound_constants(self) -> dict[str, Any]:
        """A constant may be one of a formula's functions, which Triton must compile too."""
        return {name: _jitted(value) if callable(value) else value for name, value in self.constants}


class Loaded(NamedTuple):
    """A kernel on one GPU, in the terms of Triton's launcher."""

    launcher: Callable[..., None]
    function: int
    metadata: Any
    constants: tuple[Any, ...]  # In the order of the kernel's parameters.


class _Source(ASTSource):
    def make_ir(self, *arguments: Any, **options: Any) -> Any:
        """Triton calls this only for a kernel that is not in its cache."""
        announce_compiling()
        return super().make_ir(*arguments, **options)


def compile_for(kernel: Any, variant: Variant, architecture: int, driver_version: int) -> Any:
    """`architecture` is the compute capability, such as 90. No GPU is needed."""
    types = [name for name, _ in variant.kinds] + ["constexpr"] * len(variant.constants)
    hints = {(index,): [["tt.divisibility", 16]] for index, (_, aligned) in enumerate(variant.kinds) if aligned}
    source = _Source(kernel, dict(zip(kernel.arg_names, types, strict=True)), variant.bound_constants(), hints)
    options = {"num_warps": variant.warps, "num_stages": variant.stages, "enable_fp_fusion": True}
    tools = triton.knobs.nvidia
    with _compiling, tools.scope():
        if driver_version < _FIRST_CUDA_13_DRIVER:
            # For newer GPUs Triton assembles with CUDA 13, whose code such a driver refuses.
            tools.ptxas_blackwell = tools.ptxas.path
        return triton.compile(source, GPUTarget("cuda", architecture, _WARP_SIZE), options)


@cache
def load(kernel: Any, variant: Variant, device: int) -> Loaded:
    """`device` must be current."""
    from cupy import cuda

    target = int(cuda.Device(device).compute_capability), cuda.runtime.driverGetVersion()
    compiled = compile_for(kernel, variant, *target)
    while compiled.metadata.shared > gpu_attributes(device)["MaxSharedMemoryPerBlockOptin"] and variant.stages > 1:
        variant = variant._replace(stages=variant.stages - 1)
        compiled = compile_for(kernel, variant, *target)
    with_driver(compiled.__getitem__, (1, 1, 1))  # Asking for a grid loads the kernel.
    compiled.module = None  # It then stays loaded, and Triton does not look for a driver to unload it.
    constants = tuple(map(variant.bound_constants().get, kernel.arg_names[len(variant.kinds) :]))
    return Loaded(compiled.run, compiled.function, compiled.packed_metadata, constants)


def with_driver(function: Callable[..., Any], *arguments: Any) -> None:
    """Calls `function` with our driver active in Triton, unless the program already has one there."""
    config = triton.runtime.driver
    with _lending:
        previous = config._active
        config.set_active(previous or _driver())
        try:
            function(*arguments)
        finally:
            config.set_active(previous)


@cache
def _driver() -> Any:
    """If PyTorch is loaded, Triton's own would ask it about the device."""
    from cupy import cuda

    driver = nvidia.CudaDriver()
    driver.get_current_device = cuda.runtime.getDevice
    driver.get_current_target = lambda: GPUTarget("cuda", int(cuda.Device().compute_capability), _WARP_SIZE)
    return driver


@cache
def _jitted(function: Any) -> Any:
    return triton.jit(rebound(function, m=maths, tl=triton.language, Value=triton.language.tensor))
