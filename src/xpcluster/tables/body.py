"""The rows of a text file. pandas parses them in batches; only a batch that fails is looked at line by line."""

import io
import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.dialect import MISSING, CommaDoubt, Dialect, Line, content_lines


def parse_body(
    batches: Iterable[list[str]], first: Line, dialect: Dialect, names: list[str]
) -> tuple[HostArray, list[int]]:
    """The numbers from line `first` on, and the lines between them that had only empty cells."""
    width, commas, blocks = len(dialect.cells(first.text)), CommaDoubt(first), []
    start = last = first.number
    empty: list[int] = []
    for texts in batches:
        block = _numbers(texts, dialect, width) if dialect == Dialect(dialect.delimiter) else None
        if block is not None:
            blocks.append(block)
            last = start + len(texts) - 1
        elif lines := list(content_lines(texts, start, empty)):
            block = _numbers([dialect.parsable(line.text) + "\n" for line in lines], dialect, width)
            if block is None:
                raise ValueError(_first_fault(lines, first, dialect, names))
            if dialect.decimal_comma:
                commas.watch(lines)
            blocks.append(block)
            last = lines[-1].number
        start += len(texts)
    commas.require_none()
    return np.concatenate(blocks), [number for number in empty if number < last]


def _numbers(texts: list[str], dialect: Dialect, width: int) -> HostArray | None:
    """None unless each line is `width` finite numbers."""
    source, separator = "".join(texts), dialect.delimiter or r"\s+"
    if "\0" in source:  # pandas would end the cell there
        return None
    try:
        frame = pd.read_csv(
            io.StringIO(source), sep=separator, header=None, na_filter=False, skipinitialspace=True, low_memory=False
        )
        block = frame.to_numpy(np.float64)
    except ValueError:
        return None
    if np.dtype(bool) in set(frame.dtypes):  # True and False are words
        return None
    return block if block.shape == (len(texts), width) and np.isfinite(block).all() else None


def _first_fault(batch: list[Line], first: Line, dialect: Dialect, names: list[str]) -> str:
    width = len(dialect.cells(first.text))
    for line in batch:
        cells = dialect.cells(line.text)
        for column, cell in enumerate(cells):
            number = dialect.number(cell)
            if number is None or not math.isfinite(number):
                name = f" ({names[column]!r})" if len(names) == len(cells) else ""
                remedy = "start it with #" if names else "pass --header for names, or start it with #"
                hint = f" If that line is not data, {remedy}." * (line == first and number is None)
                return f"line {line.number}, column {column + 1}{name}: {_describe(cell, number)}.{hint}"
        if len(cells) != width:
            return f"line {line.number} has {len(cells)} values, but line {first.number} has {width}."
    return f"lines {batch[0].number} to {batch[-1].number} have unbalanced quotes or stray characters."


def _describe(cell: str, number: float | None) -> str:
    if not cell:
        return "the cell is empty, and missing values cannot be clustered"
    if number is not None or cell.lower() in MISSING:
        return f"{cell!r} is missing or infinite, and cannot be clustered"
    if re.fullmatch(r"[-+]?\d[\d.,' \xa0]*", cell):
        return f"{cell!r} is ambiguous; write all numbers with decimal points and no thousands separators"
    return f"{cell[:40]!r} is not a number; every column must be numeric"
