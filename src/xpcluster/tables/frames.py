"""Tables from what a program holds: pandas, Polars and Arrow tables, and arrays."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from xpcluster.backend.arrays import spans, to_host
from xpcluster.backend.checks import as_matrix
from xpcluster.tables.roles import is_named_as_key
from xpcluster.tables.table import Table, default_names, unique_names


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return _from_frame(data)
    if hasattr(data, "__arrow_c_stream__") and len(data.shape) == 2:
        return _from_frame(pa.table(data).to_pandas(split_blocks=True))
    values = np.ascontiguousarray(
        to_host(as_matrix(np.ma.filled(data * 1.0, np.nan) if np.ma.is_masked(data) else data))
    )
    names = default_names(values.shape[1])
    return Table(names, values, {name: place for place, name in enumerate(names)}, has_names=False)


def _from_frame(frame: pd.DataFrame) -> Table:
    if not frame.size:
        raise ValueError(f"The table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    index = frame.index
    is_bare = index.names == [None] and pd.api.types.is_integer_dtype(index)
    keys = (
        []
        if is_bare
        else [(name or "index", pd.Series(index.get_level_values(level))) for level, name in enumerate(index.names)]
    )
    all_names = unique_names([*frame.columns, *(name for name, _ in keys)])
    names, aside = all_names[: frame.shape[1]], all_names[frame.shape[1] :]
    others = {name: column for name, (_, column) in zip(aside, keys, strict=True)}
    places = []
    for place, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {name!r} must hold real numbers.")
        if dtype.kind == "f" or (dtype.kind in "iu" and not _needs_every_digit(name, frame.iloc[:, place])):
            places.append(place)
        else:
            others[name] = frame.iloc[:, place].reset_index(drop=True)
    numbers = frame.iloc[:, places]
    values = np.empty(numbers.shape, np.float32 if set(numbers.dtypes) == {np.dtype(np.float32)} else np.float64)
    for rows in spans(len(values), max((1 << 20) // max(len(places), 1), 2048)):
        values[rows] = numbers.iloc[rows].to_numpy(values.dtype, na_value=np.nan)
    return Table(aside + names, values, {names[place]: at for at, place in enumerate(places)}, others, aside)


def _needs_every_digit(name: str, column: pd.Series) -> bool:
    return is_named_as_key(name) or bool((column.abs() > 2**53).any())
