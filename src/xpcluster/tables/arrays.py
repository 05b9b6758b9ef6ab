"""NumPy's .npy and .npz files. Nothing is unpickled."""

import tokenize
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import as_matrix

_DAMAGE = (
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


def read_arrays(path: Path, name: str | None) -> HostArray:
    path.open("rb").close()  # a file that is missing or forbidden is not a damaged one
    loaded = _undamaged(lambda: np.load(path, mmap_mode="r"))
    if isinstance(loaded, np.ndarray):
        return _checked(loaded, "its array")
    with loaded:
        if name is not None and name not in loaded:
            raise ValueError(f"it has no array {name!r}; it holds {', '.join(loaded) or 'nothing'}.")
        name = _only_matrix(loaded) if name is None else name
        return _checked(_undamaged(lambda: loaded[name]), f"array {name!r}")


def _undamaged(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except _DAMAGE as error:
        # NumPy takes whatever it does not know for a pickle, and advises loading it unsafely.
        cause = "it holds Python objects, or is not a NumPy file" if "pickle" in str(error) else error
        raise ValueError(f"cannot be read as NumPy numbers: {cause}.") from None


def _only_matrix(archive: Any) -> str:
    shapes = {
        member[:-4]: _undamaged(partial(_shape, archive.zip, member))
        for member in archive.zip.namelist()
        if member.endswith(".npy")
    }
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if len(matrices) == 1:
        return matrices[0]
    contents = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "nothing"
    advice = "name one with --array" if matrices else "rows and columns are needed"
    raise ValueError(f"it has {len(matrices) or 'no'} 2-D arrays; {advice}. It holds {contents}.")


def _shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return read_header(file)[0]


def _checked(array: Any, name: str) -> HostArray:
    if getattr(getattr(array, "dtype", None), "names", None):
        raise ValueError(f"{name} holds records with named fields; save a plain 2-D array of numbers.")
    if np.ndim(array) != 2:
        raise ValueError(f"{name} has shape {np.shape(array)}; it must be 2-D, with one row for each reading.")
    return as_matrix(array, name)
