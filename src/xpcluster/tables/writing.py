"""Writing files so that a failure loses nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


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
        yield partials
        for partial, path in zip(partials, paths, strict=True):
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if path.exists():
                partial.chmod(path.stat().st_mode)
        for partial, path in zip(partials, paths, strict=True):
            partial.replace(path)
    except OSError as error:
        # A failed write names no file, and a failed opening names one that the user never chose.
        names = {str(partial): path for partial, path in zip(partials, paths, strict=True)}
        if error.errno and (error.filename is None or str(error.filename) in names):
            error.filename = str(names.get(str(error.filename)) or os.path.commonpath(paths))
        raise
    finally:
        for partial in partials:
            with suppress(OSError):  # most often it is gone; on a read-only disk, that is another error
                partial.unlink()


def require_distinct(outputs: list[Path], inputs: list[Path]) -> None:
    for source in inputs:
        if any(output.exists() and source.exists() and source.samefile(output) for output in outputs):
            raise ValueError(f"{source} would be overwritten by the result; choose another --out.")
