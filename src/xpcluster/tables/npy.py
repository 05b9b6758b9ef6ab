"""An .npy file as an array that is read only where it is used."""

from pathlib import Path
from typing import Any

import numpy as np

from xpcluster.backend import scratch
from xpcluster.backend.arrays import HostArray
from xpcluster.tables.arrays import DAMAGE


def open_npy(path: Path) -> Any:
    """A map; or, where the address space is too small for that, something that maps each slice."""
    with path.open("rb") as file:
        try:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            )
            shape, by_columns, dtype = read_header(file)
            if scratch.can_map(path.stat().st_size) or by_columns or len(shape) != 2 or dtype.hasobject:
                return scratch.watched(np.load(path, mmap_mode="r"))
        except DAMAGE as error:
            raise ValueError(f"{path} cannot be read as NumPy numbers: {error}.") from None
        return _Windows(path, file.tell(), shape, dtype)


class _Windows:
    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._path, self._offset, self.shape, self.dtype = path, offset, shape, dtype

    def __getitem__(self, rows: slice) -> HostArray:
        offset = self._offset + rows.start * self.shape[1] * self.dtype.itemsize
        return np.memmap(self._path, self.dtype, "r", offset, (rows.stop - rows.start, self.shape[1]))
