"""NumPy's .npy and .npz files. Nothing is unpickled."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.checks import as_matrix
from xpcluster.runtime import scratch
from xpcluster.runtime.memory import require_memory
from xpcluster.tables.frames import as_table
from xpcluster.tables.table import Table, unique_names

DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    OverflowError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
_HEADER_BYTES = 1 << 14  # NumPy refuses a header of over 10,000 bytes, but only once it has read it


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_columns: bool
    bytes_left: int  # in the file, after the header

    @staticmethod
    def of(file: IO[bytes], size: int) -> "Header":
        head, npy = io.BytesIO(file.read(_HEADER_BYTES)), np.lib.format
        if not head.getvalue().startswith(npy.MAGIC_PREFIX):
            raise ValueError("it is not a NumPy file")
        read = npy.read_array_header_1_0 if npy.read_magic(head)[0] == 1 else npy.read_array_header_2_0
        shape, by_columns, dtype = read(head)
        return Header(shape, dtype, by_columns, size - head.tell())

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * max(self.dtype.itemsize, 1)

    def require_true(self) -> None:
        """Before any memory is set aside on its word."""
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects")
        if min(self.shape, default=0) < 0 or self.n_bytes > self.bytes_left:
            raise ValueError(f"it claims {self.dtype} values of shape {self.shape}, but has {self.bytes_left:,} bytes")


class Archive:
    """The arrays of an .npz file."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped, self.headers = zipped, dict[str, Header]()
        for member in (member for member in zipped.infolist() if member.filename.endswith(".npy")):
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
                raise ValueError(f"{member.filename} is compressed in a way that NumPy does not use")
            with zipped.open(member) as file:
                self.headers[member.filename[:-4]] = Header.of(file, member.file_size)

    def read(self, name: str) -> HostArray:
        self.headers[name].require_true()
        with self._zipped.open(f"{name}.npy") as file:
            return _with_true_letters(np.lib.format.read_array(file))


def cause_of(error: BaseException) -> str:
    return str(error)[:200].rstrip(".") or "it ends too soon"


def read_arrays(path: Path, name: str | None) -> Table:
    with path.open("rb") as file:  # a file that is missing or forbidden is not a damaged one
        if file.peek(2).startswith(b"PK"):
            with _undamaged():
                archive = Archive(zipfile.ZipFile(file))
            return _from_archive(archive, name, path)
        with _undamaged():
            (header := Header.of(file, path.stat().st_size)).require_true()
    _require_matrix(header, "its array", path, is_mapped=True)
    with _undamaged():
        array = _with_true_letters(scratch.watched(np.load(path, mmap_mode="r")))
    return _as_table(array, "its array")


def _from_archive(archive: Archive, name: str | None, path: Path) -> Table:
    """The other arrays come along: as columns aside if they fit the rows, or as the names."""

    def read(key: str) -> HostArray:
        require_memory(HOST, archive.headers[key].n_bytes, f"{path}: array {key!r}", "")
        with _undamaged():
            array = archive.read(key)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    if name is not None and name not in archive.headers:
        raise ValueError(f"it has no array {name!r}; it holds {', '.join(archive.headers) or 'nothing'}.")
    name = _only_matrix({key: header.shape for key, header in archive.headers.items()}) if name is None else name
    with _undamaged():
        archive.headers[name].require_true()
    _require_matrix(archive.headers[name], f"array {name!r}", path, is_mapped=False)
    table = _as_table(read(name), f"array {name!r}")
    for key, (shape, dtype, *_) in archive.headers.items():
        if key in ("feature_names", "columns") and shape == (len(table.names),) and dtype.kind == "U":
            table.names, table.has_names = unique_names(read(key).tolist()), True
        elif shape == (len(table),) and dtype.kind in "biufUM":
            table.others[key] = _column(read(key))
    table.columns = {name: place for place, name in enumerate(table.names)}
    names = unique_names([*table.names, *table.others])
    table.aside = names[len(table.names) :]
    table.names, table.others = names, dict(zip(table.aside, table.others.values(), strict=True))
    return table


def _as_table(array: HostArray, name: str) -> Table:
    with np.errstate(all="ignore"):  # a long double may round to infinity, which then counts as missing
        return as_table(array if array.size and array.dtype.kind in "biuf" else as_matrix(array, name))


def _column(array: HostArray) -> pd.Series:
    """pandas cannot do much with floats of other sizes."""
    with _undamaged(), np.errstate(all="ignore"):
        return pd.Series(array.astype(float) if array.dtype.kind == "f" and array.itemsize not in (4, 8) else array)


def _with_true_letters(array: HostArray) -> HostArray:
    """NumPy takes any number for a letter, and Python then fails on it."""
    if array.dtype.kind == "U":
        codes = array.ravel("K").view(f"{array.dtype.byteorder}u4")
        if ((codes > 0x10FFFF) | ((codes >= 0xD800) & (codes <= 0xDFFF))).any():
            raise ValueError("its text holds codes that are not Unicode letters")
    return array


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(f"cannot be read as NumPy numbers: {cause_of(error)}.") from None


def _only_matrix(shapes: dict[str, tuple[int, ...]]) -> str:
    matrices = [name for name, shape in shapes.items() if len(shape) == 2]
    if len(matrices) == 1:
        return matrices[0]
    contents = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "nothing"
    advice = "name one with --array" if matrices else "rows and columns are needed"
    raise ValueError(f"it has {len(matrices) or 'no'} 2-D arrays; {advice}. It holds {contents}.")


def _require_matrix(header: Header, name: str, path: Path, is_mapped: bool) -> None:
    shape, dtype, *_ = header
    if dtype.names:
        raise ValueError(f"{name} holds records with named fields; save a plain 2-D array of numbers.")
    if len(shape) != 2:
        raise ValueError(f"{name} has shape {shape}; it must be 2-D, with one row for each reading.")
    is_streamed = is_mapped and dtype.kind in "biuf"
    converted = 0 if is_streamed or dtype in (np.float32, np.float64) else 8 * math.prod(shape)
    require_memory(HOST, header.n_bytes * (not is_mapped) + converted, f"{path}: {name}, of shape {shape},", "")
