"""An .npy file as an array that is read only where it is used."""

from pathlib import Path
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime import scratch
from xpcluster.tables.arrays import DAMAGE, Header, cause_of


def open_npy(path: Path) -> Any:
    """A map; or, where the address space is too small for that, something that maps each slice."""
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            (header := Header.of(file, size)).require_true()
            if scratch.can_map(size) or header.by_columns or len(header.shape) != 2:
                return scratch.watched(np.load(path, mmap_mode="r"))
        except DAMAGE as error:
            raise ValueError(f"{path} cannot be read as NumPy numbers: {cause_of(error)}.") from None
    return _Windows(path, size - header.bytes_left, header.shape, header.dtype)


class _Windows:
    def __init__(self, path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._path, self._offset, self.shape, self.dtype = path, offset, shape, dtype

    def __getitem__(self, rows: slice) -> HostArray:
        offset = self._offset + rows.start * self.shape[1] * self.dtype.itemsize
        return np.memmap(self._path, self.dtype, "r", offset, (rows.stop - rows.start, self.shape[1]))
