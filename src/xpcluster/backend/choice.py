"""The values of ``backend=``."""

import re
from dataclasses import dataclass

from xpcluster.backend.arrays import Place
from xpcluster.backend.devices import GpuUnavailableError, gpu_names

_FORM = re.compile(r"(?P<library>auto|numpy|cupy(?::(?P<index>\d+))?)(?P<portable>\+portable)?")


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

    def gpu(self, default: int | None = None) -> Place:
        """The GPU that it names, or else `default`, or else CuPy's current one."""
        count = len(gpu_names())
        if self.index is not None and self.index >= count:
            raise GpuUnavailableError(f"There is no GPU {self.index}: this machine has {count}, numbered from 0.")
        return Place.gpu(default if self.index is None else self.index)


_AUTO = Backend("auto", None, False)
