"""The sheets of a workbook. Each is read by the rules for text, so a line is a row of the sheet."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from xpcluster.backend.arrays import HOST
from xpcluster.runtime.memory import require_memory
from xpcluster.tables.options import Reading
from xpcluster.tables.skipped import NoRowsError, some_of
from xpcluster.tables.table import Table
from xpcluster.tables.text import read_text

WORKBOOK_SUFFIXES = ".xlsx", ".xlsm", ".xls", ".ods"
_NUMBER_CELL = re.compile(r'(?m)(^|,)"? *[-+−]?[\d.]*\d(,\d+)?([eE][-+]?\d+)? *"?(,|\r?$)')


def read_sheets(path: Path, options: Reading) -> tuple[dict[str, Table], list[str]]:
    """The tables by the names of their sheets, and an account of the other sheets."""
    tables, skipped = dict[str, Table](), dict[str, list[str]]()
    for name, text in _sheets_as_text(path, options.part):
        if text is None:
            skipped.setdefault("not named by --sheet", []).append(repr(name))
            continue
        try:
            if not _NUMBER_CELL.search(text):  # prose in one column would be split at its spaces
                raise NoRowsError
            tables[name] = read_text(io.StringIO(text, newline=""), options, lambda: None)
        except NoRowsError:
            skipped.setdefault("no rows of numbers", []).append(repr(name))
        except ValueError as error:
            remedy = " To read one sheet alone, name it with --sheet." * bool(tables)
            raise ValueError(f"sheet {name!r}: {error}{remedy}") from None
    if not tables:
        raise NoRowsError
    columns = sorted(({name.casefold() for name in table.names} for table in tables.values()), key=len)
    if not all(own <= columns[-1] and 2 * len(own) > len(columns[-1]) for own in columns):
        sheets = some_of([repr(name) for name in tables])
        raise ValueError(f"its sheets {sheets} differ in their columns; name the one to read with --sheet.")
    return tables, [f"sheet{'s' * (len(names) > 1)} {some_of(names)}: {reason}" for reason, names in skipped.items()]


def _sheets_as_text(path: Path, wanted: str | None) -> Iterator[tuple[str, str | None]]:
    from python_calamine import CalamineError

    try:
        with path.open("rb") as file, pd.ExcelFile(file, engine="calamine") as book:
            if wanted is not None and wanted not in book.sheet_names:
                raise ValueError(f"it has no sheet {wanted!r}; it has {', '.join(map(repr, book.sheet_names))}.")
            for name in map(str, book.sheet_names):
                yield name, _as_text(book, name, path) if wanted in (None, name) else None
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None


def _as_text(book: pd.ExcelFile, name: str, path: Path) -> str:
    n, d = (last + 1 for last in book.book.get_sheet_by_name(name).end or (0, 0))
    require_memory(HOST, 100 * n * d, f"{path}: sheet {name!r}, of {n:,} × {d:,} cells,", "Delete any stray cell.")
    return pd.read_excel(book, name, header=None, dtype=object, na_filter=False).to_csv(header=False, index=False)
