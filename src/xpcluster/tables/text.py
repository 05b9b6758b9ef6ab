"""Numbers in text. The file is read once, so it may be a pipe.

NumPy parses it in batches. Only a batch that fails is looked at cell by cell, to name the fault.
"""

import csv
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.dialect import Dialect, Line, without_doubtful_commas

_SAMPLE_LINES = 200
_BATCH_CELLS = 1 << 18
_MISSING = {"na", "n/a", "#n/a", "null"}
_PADDING = " \r\n\xa0\ufeff\x1a"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+[,;\t])")
_OPEN_QUOTE = re.compile(r'(^|[,;\t])"[^"]*$')


def read_text(path: Path, header: bool | None) -> HostArray:
    # Only digits matter, so a name in another encoding does no harm.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        empty: list[int] = []
        lines = _lines(file, empty)
        sample = list(islice(lines, _SAMPLE_LINES))
        if not sample:
            raise ValueError("it has no rows.")
        if any("\0" in line.text for line in sample):
            raise ValueError("it is binary or UTF-16. Use .npy, .npz, or text saved as UTF-8 (in a spreadsheet: CSV).")
        try:
            dialect = Dialect.of(sample)
            above = sample[: _count_above_data(sample, dialect, header)]
            names, first = dialect.cells(above[-1].text) if above else [], sample[len(above)]
            X = _parse(chain(sample[len(above) :], lines), first, dialect, names)
        except csv.Error as error:
            raise ValueError(f"it is not a table of numbers ({error}).") from None

    if len(names) == 1 and X.shape[1] == 2 and re.fullmatch(r"-?\d+(,\d+| \d{3})", first.text) and not _counts(X[:, 0]):
        raise ValueError(
            f"line {first.number}: {first.text!r} may be two values, or one with a decimal comma or a space in it, "
            "as the line above has one name. Write plain numbers with decimal points, or name both columns."
        )
    if len(above) > 1:
        _note(f"lines {above[0].number} to {above[-1].number} are taken as titles, names or units, not as data.")
    if dropouts := [number for number in empty if number > first.number]:
        _note(
            f"{len(dropouts)} rows have no values, the first on line {dropouts[0]}; they are left out and not counted."
        )
    if _starts_with_row_numbers(X, names):
        _note("the first column has no name and holds row numbers, so it is left out.")
        return X[:, 1:]
    return X


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _lines(file: TextIO, empty: list[int]) -> Iterator[Line]:
    """All but blank lines and comments. Rows of empty cells before others are listed in `empty` instead."""
    numbered, pending = enumerate(file, 1), []
    for number, text in numbered:
        while number < _SAMPLE_LINES and '"' in text and _OPEN_QUOTE.search(text) and text.count("\n") < 10:
            text += next(numbered, (0, '"'))[1]  # a name with a line break in it
        bare, text = text.strip(_PADDING + '\t,;|"'), text.strip(_PADDING)
        if not bare and text:
            pending.append(number)
        elif bare and (not bare.startswith("#") or _SPREADSHEET_ERROR.match(bare)):
            empty += pending
            pending.clear()
            yield Line(number, text)


def _count_above_data(sample: list[Line], dialect: Dialect, header: bool | None) -> int:
    """Titles, then a line of names, then one of units. Whatever else comes first is data, readable or not."""
    width, n_named = len(dialect.cells(sample[-1].text)), 0
    for index, line in enumerate(sample):
        cells = dialect.cells(line.text)
        is_value = [dialect.number(cell) is not None or cell.lower() in _MISSING for cell in cells]
        if not n_named and sum(map(bool, cells)) != width and cells[0] and not is_value[0]:
            continue  # a title
        if header is None and index == 0 and _counts_columns(cells):
            raise ValueError(
                f"line {line.number} reads 0, 1, ..., as pandas names unnamed columns: pass --header if these are "
                "names, or --no-header if they are data."
            )
        is_names = not n_named and (header or (header is None and not any(is_value)))
        is_units = n_named == 1 and not any(is_value) and not all(re.match(r"[-+.]?\d", cell) for cell in cells)
        if not (is_names or is_units):
            return index
        n_named += 1
    raise ValueError("it has no rows of numbers.")


def _counts_columns(cells: list[str]) -> bool:
    counted = cells if cells[0] else cells[1:]
    return len(counted) > 1 and counted == [str(number) for number in range(len(counted))]


def _starts_with_row_numbers(X: HostArray, names: list[str]) -> bool:
    """pandas and R give that column an empty name, or none."""
    if len(names) == X.shape[1] > 1 and not names[0] and all(names[1:]):
        return bool((X[:, 0] % 1 == 0).all())
    return len(names) == X.shape[1] - 1 > 0 and _counts(X[:, 0])


def _counts(column: HostArray) -> bool:
    return len(column) > 2 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())


def _parse(lines: Iterator[Line], first: Line, dialect: Dialect, names: list[str]) -> HostArray:
    width, blocks = len(dialect.cells(first.text)), []
    lines = without_doubtful_commas(lines) if dialect.decimal_comma else lines
    while batch := list(islice(lines, _BATCH_CELLS // width + 1)):
        with suppress(ValueError):
            texts = [dialect.parsable(line.text) for line in batch]
            block = np.loadtxt(texts, delimiter=dialect.delimiter, quotechar='"', comments=None, ndmin=2)
            if block.shape == (len(batch), width) and np.isfinite(block).all():
                blocks.append(block)
                continue
        raise ValueError(_first_fault(batch, first, dialect, names))
    return np.concatenate(blocks)


def _first_fault(batch: list[Line], first: Line, dialect: Dialect, names: list[str]) -> str:
    width = len(dialect.cells(first.text))
    for line in batch:
        cells = dialect.cells(line.text)
        for column, cell in enumerate(cells):
            number = dialect.number(cell)
            if number is None or not math.isfinite(number):
                name = f" ({names[column]!r})" if len(names) == len(cells) else ""
                remedy = "start it with #" if names else "pass --header for names, or start it with #"
                hint = f" If that line is not data, {remedy}." * (line is first and number is None)
                return f"line {line.number}, column {column + 1}{name}: {_describe(cell, number)}.{hint}"
        if len(cells) != width:
            return f"line {line.number} has {len(cells)} values, but line {first.number} has {width}."
    return f"lines {batch[0].number} to {batch[-1].number} have unbalanced quotes or stray characters."


def _describe(cell: str, number: float | None) -> str:
    if not cell:
        return "the cell is empty, and missing values cannot be clustered"
    if number is not None or cell.lower() in _MISSING:
        return f"{cell!r} is missing or infinite, and cannot be clustered"
    if re.fullmatch(r"[-+]?\d[\d.,' \xa0]*", cell):
        return f"{cell!r} is ambiguous; write all numbers with decimal points and no thousands separators"
    return f"{cell[:40]!r} is not a number; every column must be numeric"
