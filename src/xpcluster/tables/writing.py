"""Writing files so that a failure loses nothing."""

import os
import secrets
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_partials: set[Path] = set()  # being written by any thread
if hasattr(os, "register_at_fork"):  # a child that is ended must not remove its parent's files
    os.register_at_fork(after_in_child=_partials.clear)


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Names to write to. Only once all are whole do they replace `paths`."""
    for path in paths:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} exists and is not a plain file.")
        if not path.parent.is_dir():
            raise ValueError(f"The folder {path.parent} does not exist.")
    paths = tuple(path.resolve() for path in paths)
    partials = [path.with_name(f".{secrets.token_hex(6)}.partial") for path in paths]
    try:
        with _removed_afterwards(partials):
            for partial, path in zip(partials, paths, strict=True):
                partial.touch(0o600 if path.exists() else 0o666, exist_ok=False)
            yield partials
            for partial, path in zip(partials, paths, strict=True):
                with partial.open("r+b") as file:
                    os.fsync(file.fileno())
                if path.exists():
                    _give_access_as(path.stat(), partial)
            for partial, path in zip(partials, paths, strict=True):
                partial.replace(path)
    except OSError as error:
        # A failed write names no file, and a failed opening names one that the user never chose.
        names = {str(partial): path for partial, path in zip(partials, paths, strict=True)}
        if error.errno and (error.filename is None or str(error.filename) in names):
            error.filename = str(names.get(str(error.filename)) or os.path.commonpath(paths))
        raise


def _give_access_as(target: os.stat_result, partial: Path) -> None:
    """What the target allows its group must not go to another group."""
    mode = target.st_mode
    if partial.stat().st_gid != target.st_gid:
        try:
            os.chown(partial, -1, target.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    partial.chmod(mode)


@contextmanager
def _removed_afterwards(partials: list[Path]) -> Iterator[None]:
    """By default SIGTERM ends the process without running `finally`, so it gets a handler for this time."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    _partials.update(partials)
    try:
        for number in numbers:
            signal.signal(number, _remove_partials_and_end)
        yield
    finally:
        _remove(partials)
        _partials.difference_update(partials)
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _remove_partials_and_end(number: int, _: Any) -> None:
    _remove(list(_partials))
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _remove(partials: list[Path]) -> None:
    for partial in partials:
        with suppress(OSError):  # most often it is gone; on a read-only disk, that is another error
            partial.unlink()


def require_distinct(outputs: list[Path], inputs: list[Path]) -> None:
    for source in inputs:
        if any(output.exists() and source.exists() and source.samefile(output) for output in outputs):
            raise ValueError(f"{source} would be overwritten by the result; choose another --out.")
