"""How a text file spells its table, judged from its first lines."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_SURELY_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)|\b0,|\d{4},")


class Line(NamedTuple):
    number: int
    text: str


class Dialect(NamedTuple):
    delimiter: str | None  # None for runs of spaces
    margins: tuple[str, str] = ("", "")  # empty columns to the left and right of the table
    decimal_comma: bool = False

    @staticmethod
    def of(sample: list[Line]) -> "Dialect":
        later = [line.text for line in sample[len(sample) // 2 :]]  # past any title
        delimiter = next((mark for mark in ";\t|," if 2 * sum(mark in text for text in later) > len(later)), None)
        if delimiter == "\t" and any(" " in cell.strip() for cell in later[-1].split("\t")):
            delimiter = None  # tabs and spaces mixed
        if delimiter is None:
            return Dialect(None)
        left, right = (
            min(len(text) - len(strip(text, delimiter)) for text in later) for strip in (str.lstrip, str.rstrip)
        )
        dialect = Dialect(delimiter, (delimiter * left, delimiter * right), decimal_comma=True)
        with_comma = (cell for line in sample for cell in dialect.cells(line.text) if "," in cell)
        return dialect._replace(
            decimal_comma=delimiter != "," and any(dialect.number(cell) is not None for cell in with_comma)
        )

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
        return text.removeprefix(self.margins[0]).removesuffix(self.margins[1])

    def _spelt(self, text: str) -> str:
        # Beside decimal commas a point may mark thousands, so it is made unreadable.
        return (text.replace(".", "·").replace(",", ".") if self.decimal_comma else text).replace("−", "-")


def without_doubtful_commas(lines: Iterable[Line]) -> Iterator[Line]:
    """1,234 may be a thousand times more than it is read as. That only changes a column's unit, unless
    some rows lack the comma and no number in the file settles what it means."""
    is_settled, first, odd = False, None, None
    for line in lines:
        if not is_settled:
            is_settled, first = bool(_SURELY_DECIMAL_COMMA.search(line.text)), first or line
            odd = odd or (line if line.text.count(",") != first.text.count(",") else None)
        yield line
    if first and odd and not is_settled:
        raise ValueError(
            f"lines {first.number} and {odd.number} leave it ambiguous whether commas mark decimals or thousands; "
            "write all numbers with decimal points and no thousands separators."
        )
