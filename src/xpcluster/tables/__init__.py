"""Reading a matrix of numbers from a file."""

from pathlib import Path

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.arrays import read_arrays
from xpcluster.tables.text import read_text


def read_matrix(path: Path, array: str | None = None, header: bool | None = None) -> HostArray:
    """`array` names one in an .npz file. `header` settles whether a text file's first row holds names."""
    suffix = path.suffix.lower()
    if array is not None and suffix != ".npz":
        raise ValueError(f"--array applies to .npz files, and {path} is not one.")
    try:
        return read_arrays(path, array) if suffix in (".npy", ".npz") else read_text(path, header)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
