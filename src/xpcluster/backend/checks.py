"""Turning what a user passes into checked arrays and numbers."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, namespace, to_host

MAX_ROWS = 2**31 - 2**24
MAX_WEIGHT = 1e150
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class NotFiniteError(ArithmeticError):
    """A pass over the data met NaN or infinity. Whoever owns the rows finds the cell."""


class NotNumberError(ValueError, TypeError):
    """A cell holds text or an object. It is both kinds of error, as NumPy raises either."""


def require_finite(value: float) -> float:
    """Checks a result, such as a sum, that any NaN or infinity in the rows would have spoilt."""
    if not math.isfinite(value):
        raise NotFiniteError
    return value


def as_matrix(data: Any, name: str = "X") -> Array:
    """A non-empty 2-D float32 or float64 array, in the library that `data` came in."""
    array = as_floats(data, name)
    require_matrix(tuple(array.shape), name)
    return array


def require_matrix(shape: tuple[int, ...], name: str = "X", most_rows: float = MAX_ROWS) -> None:
    if len(shape) != 2:
        advice = (
            f" Reshape your data with {name}.reshape(-1, 1) if it is one column, "
            f"or {name}.reshape(1, -1) if it is one row."
        )
        raise ValueError(
            f"{name} must be a 2-D array of rows and columns; got shape {shape}." + advice * (len(shape) == 1)
        )
    if shape[0] == 0:
        raise ValueError(f"{name} has no rows: 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] == 0:
        raise ValueError(f"{name} has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[0] > most_rows:
        raise ValueError(f"{name} has {shape[0]:,} rows; the limit is {most_rows:,}. A Dask array may have more.")


def names_of(X: Any) -> list[Any]:
    """A data frame's column names. Numbers stay numbers (wavelengths, say), and other objects become text."""
    return [name if isinstance(name, str | Real) else str(name) for name in _labels_of(X)]


def _labels_of(X: Any) -> Any:
    return getattr(X, "column_names", getattr(X, "columns", ()))


def matching_names(wanted: Sequence[Any], given: Sequence[Any]) -> dict[Any, Any]:
    """The given name for each wanted one that has a match.

    Equal names match first. The rest may differ in case, in spacing and in how a number is written, if that leaves
    just one candidate on each side.
    """
    exact = set(wanted) & set(given)
    candidates: dict[Any, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((wanted, given) if len(exact) < len(wanted) else ()):
        for name in (name for name in names if name not in exact):
            candidates[_folded(name)][side].append(name)
    loose = {ours[0]: theirs[0] for ours, theirs in candidates.values() if len(ours) == len(theirs) == 1}
    return {name: name for name in wanted if name in exact} | loose


def _folded(name: Any) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(str(name).split()).casefold())


def has_columns(X: Any, names: list[Any]) -> bool:
    """Whether X has just these columns in this order, however their names are spelt."""
    given = names_of(X)
    return given == names or list(map(matching_names(names, given).get, names)) == given


def in_order(X: Any, names: list[Any]) -> Any:
    """A data frame that has just these columns, with them in this order. Anything else comes back as it is."""
    given = names_of(X)
    if given == names or len(given) != len(names) or len(found := matching_names(names, given)) != len(names):
        return X
    labels = dict(zip(given, _labels_of(X), strict=True))
    ordered = [labels[found[name]] for name in names]
    return X.select(ordered) if hasattr(type(X), "select") else X[ordered]  # Arrow and Polars, or pandas


def from_xarray(X: Any) -> Any:
    """An xarray object as a pandas frame if it is in memory and has column names, or else as the array that it wraps.

    Anything else comes back as it is.
    """
    xarray = sys.modules.get("xarray")
    if xarray is None or not isinstance(X, xarray.DataArray | xarray.Dataset):
        return X
    if isinstance(X, xarray.Dataset):
        return X.to_dataframe()[list(X.data_vars)]
    is_labelled = X.ndim == 2 and X.dims[1] in X.indexes and isinstance(X.data, np.ndarray)
    return X.to_pandas() if is_labelled and X.dtype.kind not in "mM" else X.data


def as_floats(data: Any, name: str) -> Array:
    """Floats of up to 32 bits become float32; all other numbers become float64."""
    if type(data) is np.ndarray and data.dtype in _FLOATS:
        return data
    if hasattr(data, "toarray") and hasattr(data, "nnz"):
        raise TypeError(f"{name} is sparse, and dense data is required: pass {name}.toarray().")
    if isinstance(data, np.ndarray | np.generic) or not compat.is_array_api_obj(data):
        data = _host_numbers(data, name)
    elif compat.is_dask_array(data):
        return as_floats(to_host(data), name)
    elif compat.is_torch_array(data):
        data = data.detach()
    xp = namespace(data)
    if data.dtype in (xp.float32, xp.float64):
        return data
    if xp.isdtype(data.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    with Place.of(data).active():  # CuPy would convert on its current GPU
        return xp.astype(data, _working_type(xp, data.dtype))


def float_type(dtype: Any) -> np.dtype[Any]:
    """The type that `as_floats` would give values of this NumPy type."""
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"X must hold real numbers; its type is {dtype}.")
    return np.dtype(_working_type(np, np.dtype(dtype)))


def _working_type(xp: Any, dtype: Any) -> Any:
    is_narrow = xp.isdtype(dtype, "real floating") and xp.finfo(dtype).bits <= 32
    return xp.float32 if is_narrow else xp.float64


def _host_numbers(data: Any, name: str) -> HostArray:
    if np.ma.is_masked(data):
        cell = np.argwhere(np.ma.getmaskarray(data))[0]
        raise ValueError(f"{name} has a masked (missing) value at {_describe(cell)}.")
    for column in _time_columns(data)[:1]:  # Polars would turn them into numbers
        raise ValueError(f"{name} must hold numbers, but column {column!r} holds times. AutoCluster leaves such out.")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} are not all of one length: {error}") from None
    if array.dtype.kind in "biufc":
        return array
    if array.ndim == 0:
        raise NotNumberError(f"{name} must be an array of numbers; got {data!r}.")
    if array.dtype.kind not in "OUST":
        raise ValueError(f"{name} must hold numbers; its type is {array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        for cell, value in np.ndenumerate(array):
            try:
                float(value)
            except (TypeError, ValueError):
                shown = f"text {str(value)!r}" if isinstance(value, str) else repr(value)
                message = f"{name} must hold numbers, but has {shown} at {_describe(cell)} ({error})."
                raise NotNumberError(message) from None
        raise


def _time_columns(data: Any) -> list[str]:
    """The columns of a Polars or Arrow table that hold dates, times or durations."""
    if not hasattr(type(data), "schema"):
        return []
    if isinstance(schema := data.schema, Mapping):
        return [name for name, dtype in schema.items() if dtype.is_temporal()]
    return [field.name for field in schema if str(getattr(field, "type", "")).startswith(("time", "date", "duration"))]


def _describe(cell: Any) -> str:
    return ", ".join(f"{axis} {index}" for axis, index in zip(("row", "column"), cell, strict=False))


def as_weights(sample_weight: Any, n_rows: int) -> HostArray | None:
    """One finite, non-negative float64 for each row."""
    if sample_weight is None:
        return None
    weights = to_host(as_floats(sample_weight, "sample_weight")).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    require_one_each(weights.shape, n_rows, "sample_weight")
    require_some_weight(checked_weights(weights).any())
    return weights


def require_one_each(shape: tuple[int, ...], n_rows: int, name: str) -> None:
    if shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), one for each row; got {shape}.")


def checked_weights(weights: HostArray, first_row: int = 0) -> HostArray:
    for row in np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))[:1]:
        raise ValueError(
            f"sample_weight must lie between 0 and {MAX_WEIGHT:g}, but is {weights[row]} at row {first_row + row}."
        )
    return weights


def require_some_weight(total: Any) -> None:
    if not total:
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")


def positive_count(value: Any, name: str, otherwise: str = "", most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be {otherwise}a whole number of at least 1; got {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} is too large; the limit is {most:,}.")
    return int(value)


def checked_n_clusters(n_clusters: Any, n_rows: int) -> int:
    if (k := positive_count(n_clusters, "n_clusters")) > n_rows:
        raise ValueError(f"n_clusters={k} is more than the number of rows (n_samples={n_rows}).")
    return k


def real_number(value: Any, name: str, positive: bool = False, otherwise: str = "") -> float:
    """A finite number of at least 0, or above 0."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= sys.float_info.max or (positive and value == 0):
        least = "above 0" if positive else "of at least 0"
        raise ValueError(f"{name} must be {otherwise}a finite number {least}; got {value!r}.")
    return float(value)


def as_generator(random_state: Any) -> np.random.Generator:
    """Draws are made on the host, so one seed means the same draws on every device."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a whole number of at least 0, or a NumPy Generator or RandomState; "
            f"got {random_state!r}."
        ) from None


def require_flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
