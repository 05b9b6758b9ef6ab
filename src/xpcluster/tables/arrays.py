"""Tables from NumPy's .npy and .npz files."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.checks import as_matrix
from xpcluster.backend.numpy_files import DAMAGE, Archive, Header, cause_of, with_valid_text
from xpcluster.runtime import scratch
from xpcluster.runtime.memory import require_memory
from xpcluster.tables.frames import as_table
from xpcluster.tables.table import Table, unique_names


def read_arrays(path: Path, name: str | None) -> Table:
    with path.open("rb") as file:  # A missing or forbidden file must not be reported as damaged.
        if file.peek(2).startswith(b"PK"):
            with _reporting_damage():
                archive = Archive(zipfile.ZipFile(file))
            return _from_archive(archive, name, path)
        with _reporting_damage():
            (header := Header.of(file, path.stat().st_size)).require_true()
    _require_matrix(header, "its array", path, is_mapped=True)
    with _reporting_damage():
        array = with_valid_text(scratch.watched(np.load(path, mmap_mode="r")))
    return _as_table(array, "its array")


def _from_archive(archive: Archive, name: str | None, path: Path) -> Table:
    """Of the other arrays, one may name the columns, and those with a value for each row become extra columns."""

    def read(key: str) -> HostArray:
        require_memory(HOST, archive.headers[key].n_bytes, f"{path}: array {key!r}", "")
        with _reporting_damage():
            array = archive.read(key)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    if name is not None and name not in archive.headers:
        raise ValueError(f"it has no array {name!r}; it holds {', '.join(archive.headers) or 'nothing'}.")
    name = _only_matrix({key: header.shape for key, header in archive.headers.items()}) if name is None else name
    with _reporting_damage():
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
    with np.errstate(all="ignore"):  # A long double may round to infinity, which then counts as missing.
        return as_table(array if array.size and array.dtype.kind in "biuf" else as_matrix(array, name))


def _column(array: HostArray) -> pd.Series:
    """Floats of other sizes than 32 and 64 bits are converted, because pandas supports them poorly."""
    with _reporting_damage(), np.errstate(all="ignore"):
        return pd.Series(array.astype(float) if array.dtype.kind == "f" and array.itemsize not in (4, 8) else array)


@contextmanager
def _reporting_damage() -> Iterator[None]:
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
