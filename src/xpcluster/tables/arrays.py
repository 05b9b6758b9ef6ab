"""NumPy's .npy and .npz files. Nothing is unpickled."""

import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import as_matrix
from xpcluster.tables.frames import as_table
from xpcluster.tables.table import Table, unique_names

DAMAGE = (
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    OverflowError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_arrays(path: Path, name: str | None) -> Table:
    """An .npz file's other arrays come along: as columns aside if they fit the rows, or as the names."""
    path.open("rb").close()  # a file that is missing or forbidden is not a damaged one
    loaded = _undamaged(lambda: np.load(path, mmap_mode="r"))
    if isinstance(loaded, np.ndarray):
        return as_table(_checked(loaded, "its array"))
    with loaded:
        if name is not None and name not in loaded:
            raise ValueError(f"it has no array {name!r}; it holds {', '.join(loaded) or 'nothing'}.")
        headers = {
            member[:-4]: _undamaged(partial(_header, loaded.zip, member))
            for member in loaded.zip.namelist()
            if member.endswith(".npy")
        }
        name = _only_matrix({key: shape for key, (shape, _) in headers.items()}) if name is None else name
        table = as_table(_checked(_undamaged(partial(loaded.__getitem__, name)), f"array {name!r}"))
        for key, (shape, dtype) in headers.items():
            if key in ("feature_names", "columns") and shape == (len(table.names),) and dtype.kind == "U":
                table.names, table.has_names = unique_names(_undamaged(partial(loaded.__getitem__, key))), True
            elif shape == (len(table),) and dtype.kind in "biufUM":
                table.others[key] = pd.Series(_undamaged(partial(loaded.__getitem__, key)))
    table.columns = {name: place for place, name in enumerate(table.names)}
    names = unique_names([*table.names, *table.others])
    table.aside = names[len(table.names) :]
    table.names, table.others = names, dict(zip(table.aside, table.others.values(), strict=True))
    return table


def _undamaged(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except DAMAGE as error:
        # NumPy takes whatever it does not know for a pickle, and advises loading it unsafely.
        cause = "it holds Python objects, or is not a NumPy file" if "pickle" in str(error) else error
        raise ValueError(f"cannot be read as NumPy numbers: {cause}.") from None


def _only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if len(matrices) == 1:
        return matrices[0]
    contents = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "nothing"
    advice = "name one with --array" if matrices else "rows and columns are needed"
    raise ValueError(f"it has {len(matrices) or 'no'} 2-D arrays; {advice}. It holds {contents}.")


def _header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], Any]:
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return read_header(file)[::2]


def _checked(array: Any, name: str) -> HostArray:
    if getattr(getattr(array, "dtype", None), "names", None):
        raise ValueError(f"{name} holds records with named fields; save a plain 2-D array of numbers.")
    if np.ndim(array) != 2:
        raise ValueError(f"{name} has shape {np.shape(array)}; it must be 2-D, with one row for each reading.")
    return as_matrix(array, name)
