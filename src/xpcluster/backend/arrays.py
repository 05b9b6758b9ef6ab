"""Where an array lives, and moving arrays between such places."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat as compat
import array_api_compat.numpy
import numpy as np

Array: TypeAlias = Any  # an array of any array-API library
HostArray: TypeAlias = np.ndarray[Any, Any]

_HOST_TYPES = np.ndarray, np.generic
_namespaces: dict[type, Any] = {}


def namespace(array: Array) -> Any:
    kind = type(array)
    if kind not in _namespaces:
        _namespaces[kind] = compat.array_namespace(array)
    return _namespaces[kind]


def to_host(array: Array) -> HostArray:
    if isinstance(array, _HOST_TYPES):
        return np.asarray(array)
    if compat.is_cupy_array(array):
        return array.get()
    if compat.is_torch_array(array):
        return array.detach().cpu().numpy()
    if compat.is_dask_array(array):
        return to_host(array.compute())
    return np.require(np.from_dlpack(array, device="cpu"), requirements="W")  # NumPy 2.1 makes it read-only


def is_in_row_order(array: HostArray) -> bool:
    """Whether kernels can read the array as it is."""
    return array.flags.c_contiguous and array.flags.aligned


def in_row_order(array: Array) -> Array:
    """The array in C order, for libraries that show their memory; copied only if need be."""
    if isinstance(array, np.ndarray):
        return array if is_in_row_order(array) else array.copy(order="C")
    if compat.is_cupy_array(array):
        return array if array.flags.c_contiguous else array.copy(order="C")
    return array.contiguous() if compat.is_torch_array(array) else array


def copy_of(array: Array) -> Array:
    """A copy in C order."""
    if type(array) is np.ndarray:
        return array.copy()
    result = Place.of(array).empty(array.shape, array.dtype)
    result[...] = array
    return result


def as_float64(array: Array) -> Array:
    xp = namespace(array)
    return array if array.dtype == xp.float64 else xp.astype(array, xp.float64)


def in_common_type(X: Array, centers: Array) -> tuple[Array, Array]:
    """Both in float64 if their types differ. Rounding either could change a label."""
    return (X, centers) if X.dtype == centers.dtype else (as_float64(X), as_float64(centers))


def count_true(mask: Array) -> int:
    xp = namespace(mask)
    return int(xp.sum(xp.astype(mask, xp.int64)))


def replace_where(array: Array, mask: Array, values: Array) -> Array:
    """`array[mask] = values`, for at least one value. Use the result: `array` itself may or may not change."""
    place = Place.of(array)
    if place.gpu_index is None:
        array[mask] = values
        return array
    # Assigning through a mask would wait for the GPU, so each entry looks its replacement up.
    xp = place.xp
    ranks = xp.cumulative_sum(xp.astype(xp.reshape(mask, (-1,)), xp.int64))
    return xp.where(mask, xp.reshape(xp.take(xp.concat([values[:1], values]), ranks), array.shape), array)


def fill_where(array: Array, mask: Array, value: float) -> Array:
    """A copy with `value` under the mask. Unlike assigning through the mask, it does not wait for a GPU."""
    place = Place.of(array)
    return place.xp.where(mask, place.xp.full((), value, dtype=array.dtype, device=place.device), array)


def has_full_float32(place: "Place") -> bool:
    """Whether float32 matrix products keep all their digits. CuPy and PyTorch can be set to use TF32 or less."""
    if place.is_host:
        return True
    xp, side, value = place.xp, 64, 1 + 2.0**-23
    matrix = xp.full((side, side), value, dtype=xp.float32, device=place.device)
    return float(xp.min(matrix @ xp.eye(side, dtype=xp.float32, device=place.device))) == value


def cdiv(value: int, step: int) -> int:
    """Division, rounded up."""
    return -(-value // step)


def round_up(value: int, step: int) -> int:
    return cdiv(value, step) * step


def block_rows(X: Array, values_per_row: int) -> int:
    """Rows to work on at once: a host wants them in its cache, a GPU wants few calls."""
    return max(1, (1 << 19 if Place.of(X).is_host else 1 << 22) // values_per_row)


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices that cover `range(length)`."""
    if 0 < length <= step:
        return iter((slice(0, length),))
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


@dataclass(frozen=True)
class Place:
    """An array library and one of its devices."""

    xp: Any
    device: Any

    @staticmethod
    def of(array: Array) -> "Place":
        """Small results for a Dask array, as for a data frame, are NumPy's."""
        if isinstance(array, np.ndarray) or not compat.is_array_api_obj(array) or compat.is_dask_array(array):
            return HOST
        return Place(namespace(array), compat.device(array))

    @staticmethod
    def gpu(index: int | None) -> "Place":
        import array_api_compat.cupy
        import cupy

        return Place(array_api_compat.cupy, cupy.cuda.Device(index))

    @property
    def is_host(self) -> bool:
        return self.xp is compat.numpy

    @property
    def is_cupy(self) -> bool:
        return not self.is_host and compat.is_cupy_namespace(self.xp)

    @property
    def gpu_index(self) -> int | None:
        """The number of its CUDA GPU, whether the library is CuPy or PyTorch."""
        if self.is_host:
            return None
        if self.is_cupy:
            return self.device.id
        return self.device.index if getattr(self.device, "type", None) == "cuda" else None

    @property
    def name(self) -> str:
        """What ``backend=`` calls this place, or else the library's name."""
        if self.is_cupy:
            return f"cupy:{self.device.id}"
        return self.xp.__name__.removeprefix("array_api_compat.")

    def active(self) -> AbstractContextManager[Any]:
        """CuPy computes only on its current device, and PyTorch shares tensors only from its own."""
        if self.is_cupy:
            return type(self.device)(self.device.id)
        return self.xp.cuda.device(self.device) if getattr(self.device, "type", None) == "cuda" else nullcontext()

    def put(self, array: Array, dtype: Any = None) -> Array:
        """The array in this place; copied only if it is elsewhere or of another type."""
        if self.is_host:
            return np.asarray(array if type(array) is np.ndarray else to_host(array), dtype)
        with self.active():
            if (home := Place.of(array)) != self:
                shares_gpu = self.gpu_index is not None and self.gpu_index == home.gpu_index
                # DLPack gives a view, and orders the two libraries' streams.
                array = self.xp.from_dlpack(_detached(array)) if shares_gpu else self._receive(array)
            return array if dtype is None or array.dtype == dtype else self.xp.astype(array, dtype)

    def receiver(self, shape: tuple[int, ...], dtype: Any) -> Callable[[HostArray], Array]:
        """`put` for one C-ordered host array, which another thread may call while this one computes."""
        if self.is_cupy:
            from xpcluster.backend.upload import reserve

            return reserve(shape, dtype)
        return self.put

    def _receive(self, array: Array) -> Array:
        array = np.asarray(to_host(array), order="C")
        if self.is_cupy:
            from xpcluster.backend.upload import upload

            return upload(array)
        return self.xp.asarray(array, device=self.device, copy=True)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)


HOST = Place(compat.numpy, "cpu")


def _detached(array: Array) -> Array:
    """In C order, as PyTorch takes no negative strides; and without gradients, which DLPack refuses."""
    return in_row_order(array.detach() if compat.is_torch_array(array) else array)


def like_input(result: Array, X: Any) -> Array:
    """Results go back as the kind of array that came in."""
    return result if not isinstance(result, np.ndarray) and compat.is_dask_array(result) else Place.of(X).put(result)
