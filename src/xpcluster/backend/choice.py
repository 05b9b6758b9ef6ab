"""The meaning of ``backend=``."""

import os
import re
from dataclasses import dataclass

from xpcluster.backend.arrays import HOST, Array, Place
from xpcluster.backend.devices import GpuUnavailableError, gpu_names

_FORM = re.compile(r"(?P<library>auto|numpy|cupy(?::(?P<index>\d+))?)(?P<portable>\+portable)?")

# Round figures for "auto". They ignore what has run before, so that a job always gets the same device.
_PRODUCTS_PER_CORE_SECOND = 25e9
_COPIED_BYTES_PER_SECOND = 10e9
_GPU_START_SECONDS, _CORES = 3.0, os.cpu_count() or 1
_COPIES_IF_IT_FITS, _COPIES_IF_STREAMED = 2, 50


@dataclass(frozen=True)
class Backend:
    """A parsed ``backend=`` argument."""

    library: str
    index: int | None
    portable: bool

    @staticmethod
    def parse(text: object) -> "Backend":
        if type(text) is str and text == "auto":
            return _AUTO
        match = _FORM.fullmatch(text) if isinstance(text, str) else None
        if match is None:
            raise ValueError(
                "backend must be 'auto', 'numpy', 'cupy' or 'cupy:N', optionally followed by '+portable'; "
                f"got {text!r}."
            )
        index = None if match["index"] is None else int(match["index"])
        return Backend(match["library"].partition(":")[0], index, bool(match["portable"]))

    def place_for(self, X: Array, work: float) -> Place:
        """Where to run a job that costs `work` multiply-adds for each value of X."""
        home = Place.of(X)
        if self.library == "numpy":
            return HOST
        if self.library == "cupy":
            return home if home.is_cupy and self.index is None else self.gpu()
        if home.is_host and _repays(X, work, _COPIES_IF_IT_FITS):
            try:
                gpu = self.gpu()
            except GpuUnavailableError:
                return HOST
            if 3 * X.nbytes < gpu.device.mem_info[1] or _repays(X, work, _COPIES_IF_STREAMED):
                return gpu
        return home

    def gpu(self) -> Place:
        count = len(gpu_names())
        if self.index is not None and self.index >= count:
            raise GpuUnavailableError(f"There is no GPU {self.index}: this machine has {count}, numbered from 0.")
        return Place.gpu(self.index)


_AUTO = Backend("auto", None, False)


def _repays(X: Array, work: float, copies: int) -> bool:
    cpu_seconds = X.nbytes * work / 4 / (_PRODUCTS_PER_CORE_SECOND * _CORES)
    return cpu_seconds > _GPU_START_SECONDS + copies * X.nbytes / _COPIED_BYTES_PER_SECOND
