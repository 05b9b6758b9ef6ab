"""Dask arrays and data frames as matrices whose chunks are whole rows, of known number."""

import math
from typing import Any

import dask.array as da
import numpy as np

from xpcluster.backend.arrays import Place, to_host
from xpcluster.backend.checks import float_type, require_matrix, require_one_each


def as_dask_matrix(X: Any) -> Any:
    if hasattr(X, "columns"):
        for name, dtype in ((name, dtype) for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"):
            raise ValueError(f"X must hold numbers, but column {name!r} holds {dtype}. Select the readings first.")
        is_narrow = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in X.dtypes)
        X = X.astype(np.float32 if is_narrow else np.float64)
    X = _of_known_size(X)
    require_matrix(X.shape, most_rows=math.inf)
    float_type(X.dtype)
    require_matrix((max(X.chunks[0]), X.shape[1]), "A chunk of X")
    return X.rechunk({1: -1})


def beside(X: Any, values: Any, name: str) -> Any:
    """One value for each row of X, in the same chunks."""
    if hasattr(values, "__dask_graph__"):
        values = _of_known_size(values)
    else:
        values = np.asarray(values) if Place.of(values).is_host else to_host(values)
    require_one_each(values.shape, X.shape[0], name)
    return (
        values.rechunk(X.chunks[:1])
        if isinstance(values, da.Array)
        else da.from_array(values, X.chunks[:1], name=False)
    )


def _of_known_size(X: Any) -> Any:
    if hasattr(X, "to_dask_array"):
        X = X.to_dask_array()  # its `lengths` fails where Dask has merged the partitions
    if not isinstance(X, da.Array):
        raise ValueError(f"A Dask array or data frame is needed; got a {type(X).__name__}.")
    return X.copy().compute_chunk_sizes() if any(map(math.isnan, X.shape)) else X
