"""A progress bar that appears only on long jobs, and only for someone who is watching. Also a notice of compiling."""

import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

_QUIET_SECONDS = 2.0
_PAIRS_PER_BATCH = 1 << 32

# Whether the user's call wants progress shown; None outside any call. The calls that it makes in turn do not count.
_call_wants_progress: ContextVar[bool | None] = ContextVar("call_wants_progress", default=None)


class Progress:
    """`wanted` is True, False, or "auto": after two seconds, in a terminal or a notebook."""

    def __init__(self, wanted: bool | str = False) -> None:
        if wanted not in (True, False, "auto"):
            raise ValueError(f"progress must be True, False or 'auto'; got {wanted!r}.")
        self._wanted = _is_watched() if wanted == "auto" else wanted
        self._due = time.monotonic() + _QUIET_SECONDS * (wanted == "auto")
        self._bar: Any = None
        self._stage = ""
        self.prefix = ""

    def show(self, stage: str, done: int, total: int) -> None:
        if not self._wanted or time.monotonic() < self._due:
            return
        stage = self.prefix + stage
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=stage, total=total, leave=False)
        elif stage != self._stage:
            self._bar.set_description_str(stage, refresh=False)
            self._bar.reset(total)
        self._stage = stage
        self._bar.update(done - self._bar.n)

    def batches(self, stage: str, items: Any, cost: int) -> Iterator[Any]:
        """`items` in as many parts as a bar needs, where each is measured against `cost` others."""
        step = max(_PAIRS_PER_BATCH // cost, len(items) // 64, 1)
        for start in range(0, len(items), step):
            if len(items) > step:
                self.show(stage, start, len(items))
            yield items[start : start + step]

    def __enter__(self) -> "Progress":
        self._is_outermost = _call_wants_progress.get() is None
        if self._is_outermost:
            _call_wants_progress.set(bool(self._wanted))
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_outermost:
            _call_wants_progress.set(None)
        if self._bar is not None:
            self._bar.close()


def announce_compiling() -> None:
    """Tells someone who is watching why a first call is slow. It does so once in a process."""
    if _call_wants_progress.get() and _is_watched():
        _announce_once()


@cache
def _announce_once() -> None:
    from tqdm.auto import tqdm

    tqdm.write("xpcluster is compiling its kernels for their first use, which takes some seconds.", file=sys.stderr)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
