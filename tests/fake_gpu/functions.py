"""The functions of `cupy`, `cupy.linalg` and `cupyx`. One that is not listed here does not exist.

Before you add one, look its parameters up in CuPy: they are often fewer than NumPy's.
"""

from operator import attrgetter
from types import SimpleNamespace

import numpy as np

from fake_gpu.array import computed, functions, ndarray, on_gpu, pinned, values_of
from fake_gpu.cuda import module
from fake_gpu.machine import machine

_REDUCTION, _LIKE = "a axis dtype out keepdims", "a dtype order subok shape"

# The parameters that CuPy 14 gives each function.
PARAMETERS = {
    **dict.fromkeys(("all", "any", "max", "min"), "a axis out keepdims"),
    **dict.fromkeys(("argmax", "argmin", "mean", "sum"), _REDUCTION),
    **dict.fromkeys(("argsort", "sort"), "a axis kind"),
    **dict.fromkeys(("concatenate", "stack"), "tup axis out dtype casting"),
    **dict.fromkeys(("ones", "zeros"), "shape dtype order"),
    **dict.fromkeys(("ones_like", "zeros_like"), _LIKE),
    **dict.fromkeys(("count_nonzero", "flip"), "a axis"),
    "arange": "start stop step dtype",
    "broadcast_to": "array shape",
    "cumsum": "a axis dtype out",
    "diagonal": "a offset axis1 axis2",
    "expand_dims": "a axis",
    "eye": "N M k dtype order",
    "full": "shape fill_value dtype order",
    "full_like": "a fill_value dtype order subok shape",
    "moveaxis": "a source destination",
    "nonzero": "a",
    "searchsorted": "a v side sorter",
    "take": "a indices axis out",
    "take_along_axis": "a indices axis",
    "trace": "a offset axis1 axis2 dtype out",
    "transpose": "a axes",
    "triu": "m k",
    "unique": "ar return_index return_inverse return_counts axis equal_nan",
    "where": "condition x y",
    "fft.rfft": "a n axis norm",
    "imag": "val",
    "real": "val",
    "linalg.cholesky": "a",
    "linalg.eigh": "a UPLO",
    "linalg.lstsq": "a b rcond",
    "linalg.norm": "x ord axis keepdims",
    "linalg.qr": "a mode",
    "linalg.slogdet": "a",
    "linalg.solve": "a b",
    "linalg.svd": "a full_matrices compute_uv",
}
ELEMENTWISE = (
    *("abs", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "ceil", "conj", "cos", "exp"),
    *("floor", "invert", "isfinite", "isinf", "isnan", "left_shift", "log", "log1p", "matmul", "maximum", "minimum"),
    *("power", "right_shift", "round", "sign", "sin", "sqrt"),
)
FROM_NUMPY = (
    *("bool_", "complex64", "complex128", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "intp"),
    *("uint8", "uint16", "uint32", "uint64", "integer", "signedinteger", "unsignedinteger", "floating", "number"),
    *("complexfloating", "dtype", "finfo", "iinfo", "inf", "nan", "pi", "broadcast_shapes", "isdtype", "issubdtype"),
)
_VIEWS = {"broadcast_to", "diagonal", "expand_dims", "flip", "moveaxis", "transpose"}
_WAITING = {"nonzero", "unique", "linalg.eigh", "linalg.svd"}
_COLUMN_ORDER = {"linalg.eigh", "linalg.qr"}


def _function(name, parameters):
    implementation = attrgetter(name)(np)
    order = "F" if name in _COLUMN_ORDER else "K" if name.endswith("_like") else "C"

    def function(*arguments, **options):
        if len(arguments) > len(parameters) or not set(options) <= set(parameters):
            raise TypeError(f"cupy.{name} takes only {parameters}.")
        if parameters[0] in ("a", "ar", "array", "m", "x") and type(arguments[0]) is not ndarray:
            raise TypeError(f"cupy.{name} needs a CuPy array; got {type(arguments[0])}.")
        if name in _VIEWS:
            return arguments[0].view_of(implementation(arguments[0].values, *arguments[1:], **options))
        machine.count("waits", name in _WAITING)
        return computed(implementation, *arguments, order=order, **options)

    return function


def empty(shape, dtype=float, order="C"):
    """Holds large numbers and not zeros, so that reading it by mistake shows."""
    result = on_gpu(np.empty(shape, dtype, order))
    result.values.reshape(-1, order="A").view(np.uint8).fill(0x7B)
    return result


def array(obj, dtype=None, copy=True):
    if type(obj) is not ndarray:
        result = on_gpu(np.array(obj, dtype))
        machine.count("uploads")
        machine.count("bytes up", result.nbytes)
        return result
    if not copy and obj.memory.device == machine.current and dtype in (None, obj.dtype):
        return obj
    machine.count("calls")
    return on_gpu(np.array(obj.values, dtype))


def from_dlpack(tensor):
    """A view of a PyTorch CPU tensor, which plays a CUDA tensor."""
    return on_gpu(np.from_dlpack(tensor), on_gpu(np.empty(0)).memory)


def empty_pinned(shape, dtype=float):
    result = np.empty(shape, dtype)
    pinned[id(result)] = result
    return result


def modules(cuda_modules):
    listed = {name: _function(name, parameters.split()) for name, parameters in PARAMETERS.items()}
    algebra = {name.removeprefix("linalg."): listed.pop(name) for name in PARAMETERS if "linalg." in name}
    rfft = listed.pop("fft.rfft")
    functions.update(
        listed,
        **{name: _function(name, ["x1", "x2"]) for name in ELEMENTWISE},
        array=array,
        asarray=lambda a, dtype=None: array(a, dtype, copy=False),
        broadcast_arrays=lambda *args: tuple(map(ndarray.view_of, args, np.broadcast_arrays(*values_of(args)))),
        empty=empty,
        empty_like=lambda prototype, dtype=None, shape=None: empty(
            prototype.shape if shape is None else shape, dtype or prototype.dtype
        ),
        from_dlpack=from_dlpack,
        reshape=lambda a, shape: a.reshape(shape),
        result_type=lambda *items: np.result_type(*values_of(items, any_device=True)),
    )
    pool = SimpleNamespace(free_bytes=int, get_limit=int, used_bytes=int, free_all_blocks=int)
    public = {**functions, **{name: getattr(np, name) for name in FROM_NUMPY}, "ndarray": ndarray}
    linalg, fft = module("cupy.linalg", **algebra), module("cupy.fft", rfft=rfft, __all__=["rfft"])
    cupy = module("cupy", **public, __all__=list(public), get_default_memory_pool=lambda: pool)
    vars(cupy).update(linalg=linalg, fft=fft, cuda=cuda_modules["cupy.cuda"], __version__="14.3.0")
    array.__module__ = "cupy"  # Pickles of arrays then need CuPy, as real ones do.
    cupyx = module("cupyx", empty_pinned=empty_pinned)
    return {**cuda_modules, **{item.__name__: item for item in (cupy, linalg, fft, cupyx)}}
