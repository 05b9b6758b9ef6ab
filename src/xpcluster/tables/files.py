"""Reading one table from files and folders of any supported kind."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ftfy
import pyarrow as pa

from xpcluster.runtime.progress import Progress
from xpcluster.tables.arrays import read_arrays
from xpcluster.tables.columnar import FEATHER_SUFFIXES, read_feather, read_parquet
from xpcluster.tables.folders import files_in
from xpcluster.tables.joining import SOURCE, joined
from xpcluster.tables.long import pivoted
from xpcluster.tables.options import Reading
from xpcluster.tables.parquet import PARQUET_SUFFIXES, are_parts
from xpcluster.tables.skipped import NoRowsError, some_of
from xpcluster.tables.table import Table
from xpcluster.tables.text import read_text
from xpcluster.tables.workbooks import WORKBOOK_SUFFIXES, read_sheets

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_HEAD_BYTES = 1 << 20
_TEXT_SUFFIXES = ".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".log", ".lvm", ".asc"
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}


def read_table(paths: Paths, options: Reading = Reading(), progress: Progress = Progress()) -> Table:  # noqa: B008
    """Several files or sheets become one table, and a long table is pivoted."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not given:
        raise ValueError("There is no file to read.")
    skipped: list[str] = []
    table = joined(_parts(given, options, progress, skipped), options.missing, SOURCE in options.as_text)
    table.skipped += skipped
    try:
        return pivoted(table, options.long, options.missing, options.needed)
    except ValueError as error:
        raise ValueError(f"{some_of(list(map(str, given)))}: {error}") from None


def files_to_read(path: Path) -> list[Path]:
    """A folder gives its Parquet files if it has any, and otherwise its text, workbooks and Feather files."""
    if not path.is_dir():
        return [path]
    files = files_in(path)
    return [file for file in files if file.suffix.lower() in PARQUET_SUFFIXES] or list(
        filter(_is_named_as_table, files)
    )


def _is_named_as_table(path: Path) -> bool:
    suffix = (path.with_suffix("") if _decompressor(path) else path).suffix.lower()
    return suffix in (*_TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *FEATHER_SUFFIXES) and "readme" not in path.name.lower()


def _parts(given: list[Path], options: Reading, progress: Progress, skipped: list[str]) -> Iterator[tuple[str, Table]]:
    """Each file's or sheet's name and table. What gives no table is added to `skipped`."""
    paths = [file for path in given for file in (_in_folder(path, skipped) if path.is_dir() else [path])]
    names, empty, seen = [path.name for path in paths], [], set()
    if len(set(names)) < len(names):
        names = [path.as_posix() for path in paths]
    for name, path in zip(names, paths, strict=True):
        if path.resolve() in seen:
            skipped.append(f"file {name}: it was given again, and is read once")
            continue
        seen.add(path.resolve())
        try:
            tables, other_sheets = _read_file(path, options, progress)
        except NoRowsError as error:
            if len(paths) == 1:
                raise ValueError(f"{path}: {error}") from None
            empty.append(name)
            continue
        skipped += [f"{name}: " * (len(paths) > 1) + sentence for sentence in other_sheets]
        for sheet, table in tables.items():
            yield name if len(tables) == 1 else sheet if len(paths) == 1 else f"{name}[{sheet}]", table
    if len(empty) == len(seen):
        raise ValueError(f"{some_of(empty)}: none has rows of numbers.")
    skipped += _files_skipped(empty, "no rows of numbers")


def _in_folder(folder: Path, skipped: list[str]) -> list[Path]:
    """The files to read, or the folder itself if it is one Parquet table in several parts."""
    if not (paths := files_to_read(folder)):
        raise ValueError(
            f"The folder {folder} has no .csv, .parquet or other files of tables. Name the files themselves if they "
            "have another suffix. If it is a Zarr array, pass zarr.open(path)."
        )
    is_parquet = paths[0].suffix.lower() in PARQUET_SUFFIXES
    reasons = {
        "not Parquet, as the others are" if is_parquet else "not named as a table": set(files_in(folder)) - set(paths),
        "hidden by a leading . or _": set(files_in(folder, hidden=True)),
    }
    for reason, others in reasons.items():
        skipped += _files_skipped(sorted(path.relative_to(folder).as_posix() for path in others), reason)
    return [folder] if is_parquet and are_parts(paths, folder) else paths


def _files_skipped(names: list[str], reason: str) -> list[str]:
    return [f"file{'s' * (len(names) > 1)} {some_of(names)}: {reason}"] if names else []


def _read_file(path: Path, options: Reading, progress: Progress) -> tuple[dict[str, Table], list[str]]:
    """The tables by their sheets, and an account of the other sheets. Errors name the file."""
    suffix = path.suffix.lower()
    if options.part is not None and suffix not in (".npz", *WORKBOOK_SUFFIXES):
        raise ValueError(f"--array and --sheet apply to .npz files and workbooks, and {path} is neither.")
    try:
        if suffix in PARQUET_SUFFIXES or path.is_dir():
            table = read_parquet(path, progress)
        elif suffix in WORKBOOK_SUFFIXES:
            return read_sheets(path, options)
        elif suffix in FEATHER_SUFFIXES:
            table = read_feather(path, progress)
        elif suffix in (".npy", ".npz"):
            table = read_arrays(path, options.part)
        else:
            table = _read_text_file(path, options, progress)
    except NoRowsError:
        raise
    except UnicodeError as error:
        raise ValueError(f"{path}: it is not all in one known encoding ({error}); name one with --encoding.") from None
    except (ValueError, LookupError) as error:
        raise ValueError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from None
    return {"": table}, []


def _read_text_file(path: Path, options: Reading, progress: Progress) -> Table:
    with path.open("rb", buffering=_HEAD_BYTES) as file:
        on_batch = partial(_show_position, file, progress)
        if (decompress := _decompressor(path)) is None:
            return read_text(_decoded(file, options.encoding), options, on_batch)
        try:
            with io.BufferedReader(decompress(file), _HEAD_BYTES) as content:
                return read_text(_decoded(content, options.encoding), options, on_batch)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # the disk is at fault, and not the file
                raise
            raise ValueError(f"it cannot be unpacked as {path.suffix}: {error}") from None


def _decompressor(path: Path) -> Callable[[Any], Any] | None:
    return _DECOMPRESSORS.get(path.suffix.lower())


def _decoded(file: Any, encoding: str | None) -> io.TextIOWrapper:
    if encoding is None:
        head = file.peek(_HEAD_BYTES)
        _, encoding = ftfy.guess_bytes(head if len(head) < _HEAD_BYTES else head[: head.rfind(b"\n")])
    return io.TextIOWrapper(file, encoding, newline="")


def _show_position(file: Any, progress: Progress) -> None:
    if not file.closed and file.seekable():
        progress.show("reading MB", file.tell() // 10**6, os.fstat(file.fileno()).st_size // 10**6)
