"""A table in memory: named columns, of numbers or of anything else."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.runtime import scratch

_MISSING = "", "na", "n/a", "n.a.", "#n/a", "#na", "nan", "-nan", "<na>", "nat", "null", "none", "nil", "missing"
_MARKS = "?", "-", "--", "---", ".", "–", "—", "#div/0!", "#value!", "#num!", "#ref!", "#null!"
_GERMAN_MARKS = "#nv", "#wert!", "#zahl!", "#bezug!"
# NDBC's mark and Graphtec's two. The first is in capitals so that it does not match the unit "mm" in a header.
_LOGGER_MARKS = "MM", "burnout", "+++++++"
MISSING = frozenset(_MISSING + _MARKS + _GERMAN_MARKS + _LOGGER_MARKS)
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}([.,' \xa0\u202f]\d{3})+([.,]\d+)?|[-+]?\d+[.,]\d+")


@dataclass
class Table:
    """The numeric columns are in the matrix `values`, with NaN for a missing cell. `columns` gives their positions.

    All other columns are in `others`, as they came. `aside` names those that did not come as columns of the table,
    such as a frame's index. If the table was made from a device array, `values` is that array, and `others` is empty.
    """

    names: list[str]
    values: Array
    columns: dict[str, int]
    others: dict[str, pd.Series] = field(default_factory=dict)
    aside: Collection[str] = ()
    has_names: bool = True
    decimal_comma: bool = False
    lines: HostArray | None = None  # each row's line in its text file, or 0 if its file is not text
    notes: list[str] = field(default_factory=list)
    first_row: int = 0  # its position in the table that this one is a part of
    units: dict[str, str] = field(default_factory=dict)  # by column name, where the header gives one
    skipped: list[str] = field(default_factory=list)  # the lines, sheets and files that gave no row, and why
    index: pd.Index | None = None  # the row labels of a pandas frame
    source: str | None = None  # the column that names each row's file or sheet

    def __len__(self) -> int:
        return self.values.shape[0]

    def rows(self, span: slice) -> "Table":
        others = {name: column.iloc[span].reset_index(drop=True) for name, column in self.others.items()}
        lines = None if self.lines is None else self.lines[span]
        index, first_row = None if self.index is None else self.index[span], self.first_row + span.start
        return replace(self, values=self.values[span, :], others=others, lines=lines, first_row=first_row, index=index)

    def place(self, row: int, name: str) -> str:
        """Where a cell is, in words for an error message."""
        shown = repr(name[:80])
        if self.lines is None or not self.lines[row]:
            source = f" (in {self.others[self.source].iloc[row]})" if self.source else ""
            return f"row {self.first_row + row}{source}, column {shown}"
        if self.source:
            return f"{self.others[self.source].iloc[row]}, line {self.lines[row]}, column {shown}"
        return f"line {self.lines[row]}, column {self.names.index(name) + 1} ({shown})"

    def column(self, name: str) -> pd.Series:
        """One column on the host. A column of whole numbers gets an integer type."""
        if name in self.others:
            return self.others[name]
        values = to_host(self.values[:, self.columns[name]])
        is_whole = ((values == np.rint(values)) & (np.abs(values) <= 2**53) | np.isnan(values)).all()
        return pd.Series(values, dtype="Int64" if is_whole else None, copy=True)

    def numbers_in(self, name: str, missing: Collection[str]) -> tuple[HostArray, HostArray]:
        """A column of `others` read as numbers, and a mask of its cells that are words."""
        codes, distinct = pd.factorize(self.others[name].astype("string"))
        texts = pd.Series(distinct).str.strip()
        is_missing = texts.str.lower().isin([*MISSING, *(word.lower() for word in missing)]).to_numpy(bool)
        is_missing = is_missing | texts.isin(_LOGGER_MARKS).to_numpy(bool)
        spelt = texts.str.replace(".", "·").str.replace(",", ".") if self.decimal_comma else texts
        numbers = pd.to_numeric(spelt.str.replace("−", "-"), errors="coerce").to_numpy(np.float64, na_value=np.nan)
        numbers = np.where(is_missing, np.nan, numbers)
        return np.append(numbers, np.nan)[codes], np.append(np.isnan(numbers) & ~is_missing, False)[codes]

    def matrix(self, names: Sequence[str], missing: Collection[str]) -> tuple[Array, HostArray]:
        """A matrix that holds these columns, and their positions in it. Columns of text must read as numbers."""
        converted = {name: self.numbers_in(name, missing) for name in names if name in self.others}
        for name, (_, is_word) in converted.items():
            for row in np.flatnonzero(is_word)[:1]:
                raise ValueError(f"{self.place(row, name)}: {not_a_number(str(self.others[name].iloc[row]))}")
        places = self.columns | {name: self.values.shape[1] + extra for extra, name in enumerate(converted)}
        values, parts = self.values, [self.values, *(numbers for numbers, _ in converted.values())]
        if converted:
            shape = len(values), values.shape[1] + len(converted)
            values = scratch.filled(shape, np.float64, lambda rows: np.column_stack([part[rows] for part in parts]))
        return values, np.array([places[name] for name in names], np.intp)


def not_a_number(cell: str) -> str:
    if looks_numeric(cell):
        return (
            f"{cell!r} is ambiguous. Name the decimal mark with --decimal point or --decimal comma, or write all "
            "numbers with one kind of decimal mark and no thousands separators."
        )
    return (
        f"{cell[:40]!r} is not a number, in a column of numbers. Correct it, or use the option missing (--missing) "
        "if it means that there is no reading, or ignore (--ignore) to leave the column out."
    )


def looks_numeric(cell: str) -> bool:
    return _GROUPED_DIGITS.fullmatch(cell.strip()) is not None


def unique_names(names: Sequence[Any]) -> list[str]:
    """Blank and repeated names become what pandas makes of them, so that a file and its data frame match."""
    plain = [" ".join(str(name).split()) or f"Unnamed: {place}" for place, name in enumerate(names)]
    taken, repeats, result = set(plain), Counter[str](), []
    for name in plain:
        new = name
        while repeats[name] and new in taken:
            new, repeats[name] = f"{name}.{repeats[name]}", repeats[name] + 1
        repeats[name] += new == name
        taken.add(new)
        result.append(new)
    return result


def default_names(count: int) -> list[str]:
    return [f"x{place}" for place in range(count)]
