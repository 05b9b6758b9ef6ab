"""Safe reading of NumPy's .npy and .npz files, for tables and for model files. Nothing is unpickled."""

import io
import math
import tokenize
import zipfile
import zlib
from typing import IO, Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray

# The errors that NumPy and zipfile raise for a damaged file.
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
_HEADER_BYTES = 1 << 14  # NumPy refuses a header of over 10,000 bytes, but only after reading all of it.


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_columns: bool
    bytes_left: int  # The size of the file after the header.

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
        """Check the header against the file's size, before any memory is allocated for the shape that it claims."""
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects")
        if min(self.shape, default=0) < 0 or self.n_bytes > self.bytes_left:
            raise ValueError(f"it claims {self.dtype} values of shape {self.shape}, but has {self.bytes_left:,} bytes")


class Archive:
    """The arrays of an .npz file."""

    def __init__(self, zipped: zipfile.ZipFile) -> None:
        self._zipped = zipped
        self.headers: dict[str, Header] = {}
        for member in (member for member in zipped.infolist() if member.filename.endswith(".npy")):
            # With other methods, zipfile may decompress far more than it is asked for.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename} is compressed in a way that NumPy does not use")
            with zipped.open(member) as file:
                self.headers[member.filename[:-4]] = Header.of(file, member.file_size)

    def read(self, name: str) -> HostArray:
        self.headers[name].require_true()
        with self._zipped.open(f"{name}.npy") as file:
            return with_valid_text(np.lib.format.read_array(file))


def cause_of(error: BaseException) -> str:
    return str(error)[:200].rstrip(".") or "it ends too soon"


def with_valid_text(array: HostArray) -> HostArray:
    """NumPy accepts any number as a character, and Python fails on it later. Such an array is refused here."""
    if array.dtype.kind == "U":
        codes = array.ravel("K").view(f"{array.dtype.byteorder}u4")
        if ((codes > 0x10FFFF) | ((codes >= 0xD800) & (codes <= 0xDFFF))).any():
            raise ValueError("its text holds codes that are not Unicode letters")
    return array
