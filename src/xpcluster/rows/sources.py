"""Telling rows in memory from those that are read in blocks, and from Dask's."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, is_in_row_order, spans, to_host
from xpcluster.backend.checks import as_matrix, float_type, from_xarray, require_matrix
from xpcluster.runtime import scratch
from xpcluster.runtime.memory import require_memory

BLOCK_BYTES = 1 << 25
FOR_LARGE_TREES = "AgglomerativeClustering(n_prototypes=...), or --prototypes, takes any number of rows."


def stream(path: str | os.PathLike[str], columns: Sequence[str] | None = None) -> Any:
    """Open a file so that estimators read its rows in blocks, as they need them.

    This lets the scaler, PCA, k-means, mixtures and most scores work on data that does not fit in memory. They still
    use every row. A method that cannot stream loads all the rows, or raises a `MemoryError` if they do not fit.

    You can also pass a path directly as X. Call this function when you need only some of a Parquet file's columns.

    Parameters
    ----------
    path : str or path
        A Parquet file, a folder of Parquet files, or an .npy file. The files of a folder follow one another in the
        order of their names.
    columns : list of str, optional
        The Parquet columns to read, in the order in which you want them. By default all are read, except a pandas
        index. They must hold numbers, with no missing values.

    Returns
    -------
    array-like of shape (N, d)
        An object to pass as X. No rows have been read yet.

    See Also
    --------
    memory_limit : Limits the memory that a job plans to use.

    Examples
    --------
    >>> import xpcluster as xc
    >>> import pandas as pd
    >>> log = pd.DataFrame({"site": "north", "flow": [1.0, 3.0], "pressure": [10.0, 30.0]})
    >>> log.to_parquet("log.parquet")
    >>> rows = xc.stream("log.parquet", columns=["flow", "pressure"])
    >>> xc.StandardScaler().fit(rows).mean_.round(2).tolist()
    [2.0, 20.0]
    """
    if Path(path).suffix.lower() == ".npy":
        from xpcluster.tables.npy import open_npy

        if columns is not None:
            raise ValueError(f"{path}: an .npy file has no named columns to choose from.")
        return open_npy(Path(path))
    from xpcluster.tables.parquet import PARQUET_SUFFIXES, ParquetMatrix

    if Path(path).suffix.lower() not in PARQUET_SUFFIXES and not Path(path).is_dir():
        raise ValueError(
            f"X must be an array of numbers; got {str(path)!r}. Only .parquet files, folders of them and .npy files "
            "are read by their path; `xpcluster fit` reads text and workbooks too."
        )
    return ParquetMatrix(Path(path), columns)


class Source:
    """Any array of numbers on the host that gives its rows by slices, as float32 or float64."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, tuple(map(int, array.shape)), float_type(array.dtype)
        require_matrix(self.shape)
        self.row_bytes = self.shape[1] * self.dtype.itemsize
        self.nbytes = self.shape[0] * self.row_bytes

    @property
    def is_ready(self) -> bool:
        """Whether engines can use the array without a copy."""
        array = self.array
        return isinstance(array, np.ndarray) and array.dtype == self.dtype and is_in_row_order(array)

    def block_rows(self, n_bytes: int) -> int:
        """The rows in about `n_bytes`. For a chunked array these are whole chunks, as each is decoded at once."""
        count, chunk = max(n_bytes // self.row_bytes, 1), (getattr(self.array, "chunks", None) or (1,))[0]
        return max(count // chunk, 1) * chunk if isinstance(chunk, int) and chunk <= 8 * count else count

    def read(self, rows: slice | HostArray) -> HostArray:
        """A slice of the rows. A NumPy array may also be read by row numbers."""
        return np.require(np.asarray(self.array[rows]), self.dtype, ["C", "A"])

    def load(self) -> HostArray:
        require_memory_to_load(self)
        result = np.empty(self.shape, self.dtype)
        for span in spans(len(result), self.block_rows(BLOCK_BYTES)):
            result[span] = self.read(span)
        return result


def require_memory_to_load(X: Any) -> None:
    n_bytes = X.shape[0] * X.shape[1] * float_type(X.dtype).itemsize
    require_memory(HOST, n_bytes, f"This method cannot stream: holding {X.shape[0]:,} rows", FOR_LARGE_TREES)


def is_dask(X: Any) -> bool:
    return "dask" in sys.modules and hasattr(type(X), "__dask_graph__")


def opened(X: Any) -> Any:
    """A path's rows, or a labelled array's values; anything else as it is."""
    return stream(X) if isinstance(X, str | os.PathLike) else from_xarray(X)


def as_rows(X: Any) -> Any:
    """What `open_rows` takes: a checked matrix, a `Source`, or a Dask array."""
    X = opened(X)
    if isinstance(X, np.ndarray):
        return Source(X) if X.nbytes > BLOCK_BYTES and scratch.is_mapped(X) else as_matrix(X)
    if is_dask(X):
        from xpcluster.rows.dask.arrays import as_dask_matrix

        return as_dask_matrix(X)
    return X if isinstance(X, Source) else Source(X) if _is_sliceable(X) else as_matrix(X)


def as_whole(X: Any) -> Array:
    """A checked matrix, for methods that cannot stream."""
    rows = as_rows(X)
    if isinstance(rows, Source):
        return np.asarray(rows.array) if rows.is_ready else rows.load()
    if is_dask(rows):
        require_memory_to_load(rows)
        return as_matrix(to_host(rows))
    return rows


def _is_sliceable(X: Any) -> bool:
    is_other = compat.is_array_api_obj(X) or hasattr(X, "nnz") or hasattr(X, "iloc")
    return (
        not is_other
        and isinstance(getattr(X, "dtype", None), np.dtype)
        and hasattr(X, "shape")
        and hasattr(X, "__getitem__")
    )
