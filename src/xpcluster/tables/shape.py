"""The shape of a text file's rows: how many fields they have, and what kind of cell each field holds."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from xpcluster.tables.dialect import Dialect, Line
from xpcluster.tables.skipped import NoRowsError, some_of

NUMBER, STAMP, WORD, EMPTY = "number", "date or time", "word", "empty"
TIME_STAMP = re.compile(r"\d{1,4}[-/:. ]\w+[-/:. ]\d|\d\d?:\d\d|\d{8}[T_ ]\d")
TIME_NAME = re.compile(r"(?i)time|date|stamp|zeit|datum")
_STARTS_AS_A_ROW = re.compile(r'[-+−.,;|\s"]*\d')
_SAMPLE_LINES, _VOTES, _LEAST_ROWS = 100, 8, 10


class Shape(NamedTuple):
    dialect: Dialect
    missing: Collection[str]  # in lower case
    decimal: str | None  # the mark, if the user has named it
    columns: list[list[str]]  # a sample of each field's cells, without the missing ones
    kinds: list[str]

    @staticmethod
    def of(lines: list[Line], missing: Collection[str], decimal: str | None) -> "Shape":
        """Of the lines that hold a number, the later half are past any preamble. Their commonest shape wins."""
        numbered = _without_settings([line for line in lines if line.has_number])
        later = numbered[len(numbered) // 2 :]
        later = _spread([line for line in later if not line.may_be_comment] or _without_comments(numbered))
        if not later:
            raise NoRowsError
        dialect = Dialect.of(later)._replace(decimal_comma=decimal == "comma")
        if decimal is None:
            dialect = dialect.with_decimal_mark([*later, *_spread(numbered[len(numbered) // 8 : len(numbered) // 2])])
        rows = [dialect.cells(line.text) for line in later]
        width = Counter(map(len, rows)).most_common(1)[0][0]
        fields = zip(*(row for row in rows if len(row) == width), strict=True)
        columns = [[cell for cell in cells if cell.lower() not in missing] for cells in fields]
        shape = Shape(dialect, missing, decimal, columns, [])
        shape.kinds.extend(_commonest([shape.kind_of(cell) for cell in cells[-_VOTES:]]) for cells in columns)
        if NUMBER not in shape.kinds:
            cells = some_of([repr(cell[:40]) for cell in rows[-1]])
            raise NoRowsError(f"it has no rows of numbers: a line has cells such as {cells}.")
        return shape

    @property
    def width(self) -> int:
        return len(self.kinds)

    @property
    def has_row_labels(self) -> bool:
        """Whether the first field can be one that a header leaves unnamed: row numbers, ids, or a time's date."""
        first = self.columns[0]
        is_label = len(set(first)) == len(first) and (self.kinds[0] != NUMBER or all(map(str.isdecimal, first)))
        return is_label or self.kinds[:2] == [STAMP, STAMP]

    def kind_of(self, cell: str) -> str:
        if cell.lower() in self.missing:
            return EMPTY
        return NUMBER if self.dialect.is_numeric(cell) else STAMP if TIME_STAMP.match(cell) else WORD

    def under(self, kind: str, cells: list[str]) -> list[str]:
        """The cells of a line that lie in columns of this kind."""
        return [cell for cell, own in zip(cells, self.kinds, strict=False) if own == kind]

    def is_clean_row(self, line: Line) -> bool:
        """Whether it is a row with no word among its numbers. A table of events in a preamble has such words."""
        return self.is_row(line) and WORD not in map(self.kind_of, self.under(NUMBER, self.dialect.cells(line.text)))

    def is_row(self, line: Line) -> bool:
        """Whether the line has this shape. Some of its readings may have failed."""
        cells = self.dialect.cells(line.text)
        if len(cells) != self.width or (self.kinds[0] != WORD and self.kind_of(cells[0]) not in (self.kinds[0], EMPTY)):
            return False
        readings = self.under(NUMBER, cells)
        is_named_time = TIME_NAME.search(cells[0]) and not all(map(TIME_NAME.search, self.columns[0]))
        if is_named_time and all(map(str.isdecimal, readings)):
            return False  # a header whose other names are channel numbers
        kinds = Counter(map(self.kind_of, readings))
        return kinds[NUMBER] > kinds[WORD] + kinds[STAMP]


def _without_settings(lines: list[Line]) -> list[Line]:
    """A preamble may be longer than the data. Its lines start with a word, so those that do not are preferred."""
    rows = [line for line in lines if _STARTS_AS_A_ROW.match(line.text)]
    return rows if len(rows) >= _LEAST_ROWS and rows[-1] >= lines[len(lines) // 2] else lines


def _without_comments(lines: list[Line]) -> list[Line]:
    """If all lines start with #, those are ids."""
    return [line for line in lines if not line.may_be_comment] or lines[len(lines) // 2 :]


def _spread(lines: list[Line]) -> list[Line]:
    return lines[:: len(lines) // _SAMPLE_LINES + 1]


def _commonest(kinds: list[str]) -> str:
    return max((NUMBER, STAMP, WORD), key=kinds.count) if kinds else EMPTY
