"""Reading a table from a file of any supported kind."""

import io
import os
import zipfile
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ftfy
import pandas as pd

from xpcluster.backend import scratch
from xpcluster.backend.arrays import HOST
from xpcluster.backend.memory import require_room
from xpcluster.progress import Progress
from xpcluster.tables.arrays import read_arrays
from xpcluster.tables.frames import from_pieces
from xpcluster.tables.parquet import PARQUET_SUFFIXES, ParquetFiles, naming_damage
from xpcluster.tables.table import Table
from xpcluster.tables.text import read_text

_SHEETS = ".xlsx", ".xlsm", ".xls", ".ods"
_HEAD_BYTES = 1 << 20


class Reading(NamedTuple):
    part: str | None = None  # an array of an .npz file, or a sheet of a workbook
    header: bool | None = None
    encoding: str | None = None
    missing: Collection[str] = ()  # more words for "no reading"
    as_text: Collection[str] = ()  # columns to keep as they are written


def read_table(path: Path, options: Reading = Reading(), progress: Progress = Progress()) -> Table:  # noqa: B008
    suffix = path.suffix.lower()
    if options.part is not None and suffix not in (".npz", *_SHEETS):
        raise ValueError(f"--array and --sheet apply to .npz files and workbooks, and {path} is neither.")
    if suffix in PARQUET_SUFFIXES or path.is_dir():
        return _read_parquet(path, progress)
    try:
        if suffix in (".npy", ".npz"):
            return read_arrays(path, options.part)
        with path.open("rb", buffering=_HEAD_BYTES) as file:
            text = _sheet_as_text(file, options.part) if suffix in _SHEETS else _decoded(file, options.encoding)
            return read_text(
                text, options.header, options.missing, options.as_text, partial(_show_position, file, progress)
            )
    except UnicodeError as error:
        raise ValueError(f"{path}: it is not all in one known encoding ({error}); name one with --encoding.") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path}: {error}") from None


def _decoded(file: Any, encoding: str | None) -> io.TextIOWrapper:
    if encoding is None:
        head = file.peek(_HEAD_BYTES)
        _, encoding = ftfy.guess_bytes(head if len(head) < _HEAD_BYTES else head[: head.rfind(b"\n")])
    return io.TextIOWrapper(file, encoding, newline="")


def _read_parquet(path: Path, progress: Progress) -> Table:
    files = ParquetFiles(path)
    n_bytes = 8 * files.n_rows * len(files.schema)
    if not scratch.suits_disk(n_bytes):
        require_room(HOST, 2 * n_bytes, f"{path}: a table of {files.n_rows:,} × {len(files.schema):,} cells", "")

    def frames() -> Iterator[pd.DataFrame]:
        done = 0
        for batch in files.batches(is_whole=scratch.suits_memory(3 * n_bytes)):
            progress.show("reading rows", done := done + len(batch), files.n_rows)
            with naming_damage(path):
                batch.validate(full=True)
                frame = batch.to_pandas(split_blocks=True)
                for _, times in frame.select_dtypes(["datetime", "datetimetz", "timedelta"]).items():
                    times[(times == times.min()) | (times == times.max())].astype("string")  # now, not at the labels
            yield frame

    try:
        return from_pieces(frames)
    except ValueError as error:
        raise ValueError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _show_position(file: Any, progress: Progress) -> None:
    if file.seekable():
        progress.show("reading MB", file.tell() // 10**6, os.fstat(file.fileno()).st_size // 10**6)


def _sheet(book: pd.ExcelFile, name: str, path: str) -> pd.DataFrame:
    n, d = (last + 1 for last in book.book.get_sheet_by_name(name).end or (0, 0))
    require_room(HOST, 100 * n * d, f"{path}: sheet {name!r}, of {n:,} × {d:,} cells,", "Delete any stray cell.")
    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False)


def _sheet_as_text(file: Any, name: str | None) -> io.StringIO:
    """Titles, names and spellings are then found as in any other text, and a line is a row of the sheet."""
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(file, engine="calamine") as book:
            sheets = {sheet: _sheet(book, sheet, file.name) for sheet in book.sheet_names if name in (None, sheet)}
            known = ", ".join(map(repr, book.sheet_names))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    tables = [
        sheet
        for sheet in sheets.values()
        if len(sheets) == 1 or any(isinstance(cell, int | float) for cell in sheet[-20:].to_numpy().flat)
    ]
    if len(tables) != 1:
        raise ValueError(f"name the sheet to read with --sheet; it has {known}.")
    return io.StringIO(tables[0].to_csv(header=False, index=False), newline="")
