"""Tables from what a program holds: pandas, Polars and Arrow tables, and arrays."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from xpcluster.backend.arrays import Array, Place, spans
from xpcluster.backend.checks import as_matrix, float_type, from_xarray, require_matrix
from xpcluster.runtime import scratch
from xpcluster.tables.roles import is_named_as_key
from xpcluster.tables.table import Table, default_names, unique_names


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    is_data_array = hasattr(type(data), "indexes") and getattr(data, "ndim", None) == 2  # xarray's
    row_labels = data.indexes.get(data.dims[0]) if is_data_array else None
    if isinstance(data := from_xarray(data), pd.DataFrame):
        return replace(_from_frame(data), index=data.index)
    if hasattr(data, "partitions") and hasattr(data, "columns"):  # Dask's
        return from_pieces(lambda: (part.compute() for part in data.partitions))
    if hasattr(data, "__arrow_c_stream__") and len(data.shape) == 2:
        return _from_frame(pa.table(data).to_pandas(split_blocks=True))
    values = _as_values(np.ma.filled(data * 1.0, np.nan) if np.ma.is_masked(data) else data)
    names = default_names(values.shape[1])
    return Table(names, values, {name: place for place, name in enumerate(names)}, has_names=False, index=row_labels)


def from_pieces(read: Callable[[], Iterable[pd.DataFrame]], exact: Collection[str] = ()) -> Table:
    """One table from frames that have the same columns. Its numbers need not fit in memory.

    The columns named in `exact` are kept as they are, and not turned into floats.
    """
    pieces = (_from_frame(frame, exact) for frame in read() if frame.size)
    if (first := next(pieces, None)) is None:
        raise ValueError("The table is empty.")
    if (second := next(pieces, None)) is None:
        return first
    values, others = scratch.Stack(first.values.shape[1], first.values.dtype), []
    for piece in chain([first, second], pieces):
        if piece.others.keys() != first.others.keys():  # A late number has more digits than a float holds.
            if (more := {*piece.others, *first.others}) <= set(exact):
                raise ValueError(f"The table's parts differ in their columns: {sorted(more)[:8]}.")
            return from_pieces(read, {*exact, *more})
        values.add(piece.values)
        others.append(piece.others)
    joined = {name: pd.concat([part[name] for part in others], ignore_index=True) for name in first.others}
    return replace(first, values=values.array(), others=joined)


def _as_values(data: Any) -> Array:
    """A device array stays on its device. A host array is copied only if its type or layout does not suit."""
    if not Place.of(data).is_host:
        return as_matrix(data)
    if not (isinstance(getattr(data, "dtype", None), np.dtype) and data.dtype.kind in "biuf"):
        return np.ascontiguousarray(as_matrix(data))
    require_matrix(tuple(data.shape))
    dtype = float_type(data.dtype)
    if isinstance(data, np.ndarray) and data.dtype == dtype and data.flags.c_contiguous:
        return np.asarray(data)
    return scratch.filled(data.shape, dtype, lambda rows: np.asarray(data[rows]))


def _from_frame(frame: pd.DataFrame, exact: Collection[str] = ()) -> Table:
    if not frame.size:
        raise ValueError(f"The table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    index = frame.index
    is_row_numbers = index.names == [None] and pd.api.types.is_integer_dtype(index)
    levels = [] if is_row_numbers else index.names
    keys = [(name or "index", pd.Series(index.get_level_values(level))) for level, name in enumerate(levels)]
    all_names = unique_names([*frame.columns, *(name for name, _ in keys)])
    names, aside = all_names[: frame.shape[1]], all_names[frame.shape[1] :]
    others = {name: column for name, (_, column) in zip(aside, keys, strict=True)}
    places = []
    for place, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {name!r} must hold real numbers.")
        is_plain = dtype.kind == "f" or (dtype.kind in "iu" and not _needs_every_digit(name, frame.iloc[:, place]))
        if is_plain and name not in exact:
            places.append(place)
        else:
            others[name] = frame.iloc[:, place].reset_index(drop=True)
    numbers = frame.iloc[:, places]
    values = scratch.empty(numbers.shape, np.float32 if set(numbers.dtypes) == {np.dtype(np.float32)} else np.float64)
    for rows in spans(len(values), max((1 << 20) // max(len(places), 1), 2048)):
        values[rows] = numbers.iloc[rows].to_numpy(values.dtype, na_value=np.nan)
    return Table(aside + names, values, {names[place]: at for at, place in enumerate(places)}, others, aside)


def _needs_every_digit(name: str, column: pd.Series) -> bool:
    return is_named_as_key(name) or bool((column.abs() > 2**53).any())
