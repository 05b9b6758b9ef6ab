"""Which device a job runs on, and what happens if a GPU that it was moved to runs out of memory."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from xpcluster.backend.arrays import HOST, Array, Place
from xpcluster.backend.choice import Backend
from xpcluster.backend.devices import has_gpu
from xpcluster.backend.warning import warn
from xpcluster.engine import gpu_start
from xpcluster.runtime import memory
from xpcluster.runtime.workload import LIGHT, Workload

P = ParamSpec("P")
T = TypeVar("T")

_is_second_try = ContextVar("is_second_try", default=False)


class _MovedJobMemoryError(MemoryError):
    """A job ran out of memory on a GPU that its rows did not come from, so there is another way to do it."""


def place_for(backend: Backend, X: Array, workload: Workload = LIGHT) -> Place:
    home = Place.of(X)
    if backend.library == "numpy":
        return HOST
    place = backend.gpu(home.gpu_index) if backend.library == "cupy" else home
    if workload.sequential and place.gpu_index is not None:
        announce_move_to_cpu(workload.sequential)
        return HOST
    if backend.library == "cupy" or home.is_cupy or _is_second_try.get():
        return place
    if home.is_host:
        return _gpu_if_it_wins(backend, X, workload) if workload.operations and not workload.sequential else HOST
    # CuPy can view another library's CUDA array, and so give it the tuned engine without a copy.
    index = home.gpu_index
    is_tuned = index is not None and not backend.portable and has_gpu() and not gpu_start.obstacle(index)
    return Place.gpu(index) if is_tuned and not workload.in_own_library else home


def announce_move_to_cpu(job: str) -> None:
    warn(
        f"{job} would wait for the GPU at every merge, so it runs on the CPU, with the rows in host memory. "
        "Pass backend='numpy' to do so without this warning."
    )


def must_stream(X: Array, place: Place, workload: Workload) -> bool:
    """Whether host rows go to the device a block at a time."""
    if place.is_host or not Place.of(X).is_host:
        return False
    return _is_second_try.get() or not memory.has_memory(place, workload.peak_bytes(X))


def _gpu_if_it_wins(backend: Backend, X: Array, workload: Workload) -> Place:
    """The cheap questions come first, so that a small job never starts CUDA."""
    if workload.seconds_saved(X) <= 0 or not has_gpu():
        return HOST
    gpu = backend.gpu()
    streamed = must_stream(X, gpu, workload)
    if (streamed and not workload.streams) or workload.seconds_saved(X, gpu.device.id, streamed) <= 0:
        return HOST
    # The portable engine on a GPU is expected to beat the portable engine on the CPU, but not the tuned one.
    return gpu if backend.portable or not gpu_start.obstacle(gpu.device.id) else HOST


class placed:
    """A context that gives a job's place, made current. Use it below a function that has `retrying`."""

    def __init__(self, backend: Backend, X: Array, workload: Workload) -> None:
        self._job = backend, X, workload

    def __enter__(self) -> Place:
        try:
            self._place = place_for(*self._job)
        except Exception as error:  # Even trying the engine out takes a little memory.
            self._ask_for_another_try(error)
            raise
        self._context = self._place.active()
        self._context.__enter__()
        return self._place

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._context.__exit__(kind, error, traceback)
        if error is not None and self._place != Place.of(self._job[1]):
            self._ask_for_another_try(error)

    def _ask_for_another_try(self, error: BaseException) -> None:
        if memory.is_out_of_gpu_memory(error) and not _is_second_try.get():
            raise _MovedJobMemoryError(str(error)) from error


def retrying(function: Callable[P, T]) -> Callable[P, T]:
    """If a GPU runs out of memory, calls `function` once more.

    Then "auto" leaves the rows where they came from, and a GPU that was asked for gets them as a stream.
    """

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except _MovedJobMemoryError:
            pass  # The second try starts only once the error has let go of the first one's arrays.
        token = _is_second_try.set(True)
        try:
            return function(*arguments, **options)
        finally:
            _is_second_try.reset(token)

    return call
