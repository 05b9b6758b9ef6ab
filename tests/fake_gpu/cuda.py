"""`cupy.cuda`: devices, streams, memory and the runtime."""

import itertools
from types import ModuleType, SimpleNamespace

from fake_gpu.machine import Memory, OutOfMemoryError, machine

_NO_DEVICE, _INVALID_DEVICE = 100, 101


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class Device:
    def __init__(self, device=None):
        self.id = machine.current if device is None else int(getattr(device, "id", device))

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        if self.id >= machine.n_gpus:
            raise CUDARuntimeError(_INVALID_DEVICE)
        machine.thread.devices.append(self.id)
        return self

    def __exit__(self, *_):
        machine.thread.devices.pop()

    @property
    def compute_capability(self):
        return machine.compute_capability

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": machine.processors,
            "MaxSharedMemoryPerBlockOptin": 101_376,
            "SingleToDoublePrecisionPerfRatio": machine.float64_ratio,
        }

    @property
    def mem_info(self):
        return machine.total_bytes - machine.used[self.id], machine.total_bytes

    def synchronize(self):
        machine.count("waits")


class Stream:
    """A copy on a stream of its own reads its source only when that stream is waited for."""

    _numbers = itertools.count(1)

    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.pending = 0 if null else next(self._numbers), []

    def __enter__(self):
        machine.thread.streams.append(self)
        return self

    def __exit__(self, *_):
        machine.thread.streams.pop()

    def synchronize(self):
        if not self.pending:
            machine.count("waits")
        while self.pending:
            self.pending.pop(0)()

    def record(self):
        return SimpleNamespace()

    def wait_event(self, event):
        assert isinstance(event, SimpleNamespace)


def get_current_stream():
    return machine.thread.streams[-1] if machine.thread.streams else Stream(null=True)


def UnownedMemory(ptr, size, owner, device_id):
    assert (ptr, size) == (owner.ctypes.data, owner.nbytes)
    return SimpleNamespace(values=owner, memory=Memory(device_id, 0))


def MemoryPointer(mem, offset):
    assert offset == 0
    return mem


def _device_count():
    if not machine.n_gpus:
        raise CUDARuntimeError(_NO_DEVICE)
    return machine.n_gpus


def module(name, **contents):
    result = ModuleType(name)
    vars(result).update(contents, __path__=[], __spec__=SimpleNamespace(name=name, _initializing=False))
    return result


def modules():
    runtime = module(
        "cupy.cuda.runtime",
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=_device_count,
        getDevice=lambda: machine.current,
        getDeviceProperties=lambda index: {"name": b"Imitation GPU"},
        memGetInfo=lambda: Device().mem_info,
        driverGetVersion=lambda: machine.driver_version,
    )
    device = module("cupy.cuda.device", Device=Device)
    memory = module("cupy.cuda.memory", OutOfMemoryError=OutOfMemoryError)
    public = {item.__name__: item for item in (Device, Stream, get_current_stream, UnownedMemory, MemoryPointer)}
    cuda = module("cupy.cuda", runtime=runtime, device=device, memory=memory, **public)
    return {item.__name__: item for item in (cuda, runtime, device, memory)}
