"""`cupy.ndarray`."""

import weakref
from types import SimpleNamespace

import numpy as np

from fake_gpu.cuda import Device
from fake_gpu.machine import Memory, machine

# The arrays whose addresses have been asked for. A kernel may touch only these.
exposed = weakref.WeakValueDictionary()
pinned = weakref.WeakValueDictionary()
functions = {}


def values_of(item, any_device=False):
    """The NumPy values behind an argument. As in CuPy, host arrays and those of another GPU are refused."""
    if type(item) is ndarray:
        if item.memory.device != machine.current and not any_device:
            raise ValueError(f"The array is on GPU {item.memory.device}, but GPU {machine.current} is current.")
        return item.values
    if isinstance(item, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(item) in (list, tuple):
        return type(item)(values_of(part, any_device) for part in item)
    return item


def on_gpu(values, memory=None):
    """An array of new memory on the current GPU, or a view of `memory`."""
    result, values = object.__new__(ndarray), np.asarray(values)
    result.values, result.memory = values, memory or Memory(machine.current, values.nbytes)
    return result


def results(outcome, order="C"):
    if isinstance(outcome, tuple):
        return tuple(results(part, order) for part in outcome)
    return on_gpu(np.asarray(outcome, order=order))


def computed(function, *arguments, order="C", **options):
    """One call on the GPU, which never warns of overflow."""
    machine.count("calls")
    options = {name: values_of(value) for name, value in options.items()}
    with np.errstate(all="ignore"):
        return results(function(*values_of(arguments), **options), order)


class ndarray:
    __module__ = "cupy"
    __slots__ = "__weakref__", "memory", "values"
    __hash__ = None

    def __init__(self, shape, dtype, memptr):
        assert (shape, dtype) == (memptr.values.shape, memptr.values.dtype)
        self.values, self.memory = memptr.values, memptr.memory

    def view_of(self, values):
        return on_gpu(values, self.memory)

    @property
    def device(self):
        return Device(self.memory.device)

    @property
    def data(self):
        assert self.flags.c_contiguous, "kernels know nothing of strides"
        exposed[id(self)] = self
        machine.count("addresses")
        return SimpleNamespace(ptr=self.values.ctypes.data if self.size else 0)

    @property
    def T(self):
        return self.view_of(self.values.T)

    def get(self):
        machine.count("waits")
        machine.count("bytes down", self.nbytes)
        return self.values.copy(order="C")

    def set(self, arr, stream=None):
        assert type(arr) is np.ndarray
        assert (arr.shape, arr.dtype, self.flags.c_contiguous) == (self.shape, self.dtype, True)
        target = values_of(self)
        machine.count("uploads")
        machine.count("bytes up", arr.nbytes)
        if stream is None:
            target[...] = arr
            return
        machine.count("pinned bytes up", arr.nbytes * (id(arr.base) in pinned))
        stream.pending.append(lambda: np.copyto(target, arr))

    def astype(self, dtype, order="K", copy=True):
        return self if dtype == self.dtype and not copy else computed(np.ndarray.astype, self, dtype, order=order)

    def copy(self, order="C"):
        with self.device:
            return computed(np.ndarray.copy, self, order=order)

    def reshape(self, *shape):
        values = self.values.reshape(*shape)
        return self.view_of(values) if np.may_share_memory(values, self.values) else computed(lambda _: values, self)

    def ravel(self):
        return self.reshape(-1)

    def __getitem__(self, key):
        key, is_fancy = _key(key)
        if is_fancy:
            return computed(lambda values: values[key], self)
        return self.view_of(self.values[key if any(part is Ellipsis for part in key) else (*key, ...)])

    def __setitem__(self, key, value):
        machine.count("calls")
        with np.errstate(all="ignore"):
            values_of(self)[_key(key)[0]] = values_of(value)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return computed(getattr(ufunc, method), *arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        if function.__name__ not in functions or set(types) != {ndarray}:
            return NotImplemented
        return functions[function.__name__](*arguments, **options)

    def __dlpack__(self, **options):
        """For PyTorch's CPU tensors, which play CUDA tensors."""
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()

    def __reduce__(self):
        return functions["array"], (self.get(),)

    def __repr__(self):
        return repr(self.values)


def _key(key):
    """The key for NumPy, and whether it makes a copy. The size of a mask's result is known only after a wait."""
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        if type(part) is ndarray and part.dtype == bool:
            machine.count("waits")
        elif isinstance(part, np.ndarray | list):
            machine.count("uploads")
    is_fancy = any(isinstance(part, ndarray | np.ndarray | list) for part in parts)
    return tuple(values_of(part) if type(part) is ndarray else part for part in parts), is_fancy


def _method(name):
    return lambda self, *arguments, **options: computed(getattr(np.ndarray, name), self, *arguments, **options)


def _in_place(name):
    def method(self, other):
        machine.count("calls")
        with np.errstate(all="ignore"):
            getattr(values_of(self), name)(values_of(other))
        return self

    return method


def _after_fetching(name):
    return lambda self: getattr(self.get(), name)()


for _name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "flags", "strides"):
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self.values, name)))
for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    setattr(ndarray, f"__{_name}__", _method(f"__{_name}__"))
    setattr(ndarray, f"__r{_name}__", _method(f"__r{_name}__"))
    setattr(ndarray, f"__i{_name}__", _in_place(f"__i{_name}__"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _method(f"__{_name}__"))
for _name in ("sum", "max", "min", "mean", "any", "all", "argmax", "argmin"):
    setattr(ndarray, _name, _method(_name))
for _name in ("__bool__", "__int__", "__float__", "item", "tolist"):
    setattr(ndarray, _name, _after_fetching(_name))
