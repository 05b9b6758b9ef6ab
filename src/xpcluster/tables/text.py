"""Numbers in text, separated by commas, semicolons, tabs, bars or spaces.

The first lines settle the layout, and NumPy parses the rest. Only if that fails is the file read again,
slowly, to name the cell at fault.
"""

import csv
import math
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray

_SAMPLE_LINES = 200
_MISSING = {"na", "n/a", "#n/a", "null"}
_PADDING = " \t\r\n\xa0\ufeff\x1a"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|[A-Z]+[,;\t]|#+[,;\t])")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Line(NamedTuple):
    number: int
    text: str


class Dialect(NamedTuple):
    delimiter: str | None  # None for runs of spaces
    decimal_comma: bool = False
    trailing_delimiter: bool = False

    def parsable(self, text: str) -> str:
        """The line as NumPy can read it."""
        return self._spelt(self._trimmed(text))

    def cells(self, text: str) -> list[str]:
        if self.delimiter is None:
            return [cell.strip('"') for cell in text.split()]
        return [cell.strip() for cell in next(csv.reader([self._trimmed(text)], delimiter=self.delimiter))]

    def number(self, cell: str) -> float | None:
        cell = self._spelt(cell)
        try:
            return float(cell) if cell.isascii() and "_" not in cell else None
        except ValueError:
            return None

    def _trimmed(self, text: str) -> str:
        return text.removesuffix(self.delimiter) if self.delimiter and self.trailing_delimiter else text

    def _spelt(self, text: str) -> str:
        # Beside decimal commas a point may mark thousands, so it is made unreadable.
        return (text.replace(".", "·").replace(",", ".") if self.decimal_comma else text).replace("−", "-")


def read_text(path: Path, header: bool | None) -> HostArray:
    try:
        sample = list(islice(_lines(path), _SAMPLE_LINES))
        dialect = _dialect_of(sample)
        n_above = _lines_above_data(sample, dialect, header)
        names = dialect.cells(sample[n_above - 1].text) if n_above else []
        body = (dialect.parsable(line.text) for line in islice(_lines(path), n_above, None))
        try:
            X = np.loadtxt(body, delimiter=dialect.delimiter, quotechar='"', comments=None, ndmin=2)
        except ValueError as error:
            raise ValueError(_first_fault(islice(_lines(path), n_above, None), dialect, names) or error) from None
        if not np.isfinite(X).all():
            raise ValueError(_first_fault(islice(_lines(path), n_above, None), dialect, names))
    except csv.Error as error:
        raise ValueError(f"it is not a table of numbers ({error}).") from None
    if dialect.delimiter == "," and len(names) == 1 and X.shape[1] == 2:
        raise ValueError(
            f"line {sample[n_above].number}: {sample[n_above].text!r} may be two values, or one with a decimal "
            "comma, as the line above has one name. Use decimal points, or name both columns."
        )
    # pandas and R write row numbers in a first column without a name.
    if len(names) == X.shape[1] > 1 and not names[0] and all(names[1:]) and (X[:, 0] % 1 == 0).all():
        warnings.warn("the first column has no name and holds row numbers, so it is left out.", stacklevel=2)
        return X[:, 1:]
    return X


def _lines(path: Path) -> Iterator[Line]:
    """All but comments and empty rows. Only digits matter, so a name in another encoding does no harm."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, text in enumerate(file, 1):
            bare = text.strip(_PADDING + ',;|"')
            if bare and (not bare.startswith("#") or _SPREADSHEET_ERROR.match(bare)):
                yield Line(number, text.strip(_PADDING.replace("\t", "")))


def _dialect_of(sample: list[Line]) -> Dialect:
    if not sample:
        raise ValueError("it has no rows.")
    if any("\0" in line.text for line in sample):
        raise ValueError("it is binary or UTF-16. Use .npy, .npz, or text saved as UTF-8 (in a spreadsheet: CSV).")
    later = [line.text for line in sample[len(sample) // 2 :]]  # past any title
    delimiter = next((mark for mark in ";\t|," if 2 * sum(mark in text for text in later) > len(later)), None)
    if delimiter == "\t" and any(" " in cell.strip() for cell in later[-1].split("\t")):
        delimiter = None  # tabs and spaces mixed
    trailing = delimiter is not None and all(text.endswith(delimiter) for text in later)
    dialect = Dialect(delimiter, trailing_delimiter=trailing)
    cells = [cell for line in sample for cell in dialect.cells(line.text)]
    with_comma = [
        cell for cell in cells if "," in cell and dialect._replace(decimal_comma=True).number(cell) is not None
    ]
    # "1,234" alone settles nothing; such a cell is then reported as not a number.
    return dialect._replace(decimal_comma=delimiter != "," and not all(map(_THOUSANDS.fullmatch, with_comma)))


def _lines_above_data(sample: list[Line], dialect: Dialect, header: bool | None) -> int:
    """Titles, names and units. A line that may be a row of data is never dropped unasked."""
    width = len(dialect.cells(sample[-1].text))
    for index, line in enumerate(sample):
        cells = dialect.cells(line.text)
        is_value = [dialect.number(cell) is not None or cell.lower() in _MISSING for cell in cells]
        if sum(map(bool, cells)) < width - 1 and cells[0] and not is_value[0]:
            continue  # a title
        if header:
            header = None
        elif header is False or any(is_value):
            if header is None and index == 0 and _counts_columns(cells):
                raise ValueError(
                    f"line {line.number} counts the columns: pass --header if these are names, or else --no-header."
                )
            return index
    raise ValueError("it has no rows of numbers.")


def _counts_columns(cells: list[str]) -> bool:
    """As pandas names columns that have no names."""
    counted = cells if cells[0] else cells[1:]
    return len(counted) > 1 and counted == [str(number) for number in range(len(counted))]


def _first_fault(lines: Iterator[Line], dialect: Dialect, names: list[str]) -> str:
    first: tuple[int, int] | None = None
    for line in lines:
        cells = dialect.cells(line.text)
        first = first or (line.number, len(cells))
        for column, cell in enumerate(cells):
            number = dialect.number(cell)
            if number is None or not math.isfinite(number):
                name = f" ({names[column]!r})" if len(names) == len(cells) else ""
                may_be_names = line.number == first[0] and not names and number is None
                hint = " If that line names the columns, pass --header." * may_be_names
                return f"line {line.number}, column {column + 1}{name}: {_describe(cell, number, dialect)}.{hint}"
        if len(cells) != first[1]:
            return f"line {line.number} has {len(cells)} values, but line {first[0]} has {first[1]}."
    return ""


def _describe(cell: str, number: float | None, dialect: Dialect) -> str:
    if not cell:
        return "the cell is empty, and missing values cannot be clustered"
    if number is not None or cell.lower() in _MISSING:
        return f"{cell!r} is missing or infinite, and cannot be clustered"
    if re.fullmatch(r"[-+]?\d[\d.,' \xa0]*", cell):
        return f"{cell!r} is ambiguous; write all numbers with decimal points and no thousands separators"
    return f"{cell[:40]!r} is not a number; every column must be numeric"
