"""How a text file spells its table, judged from its first lines."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

_PADDING = " \r\n\xa0\ufeff\x1a"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+[,;\t])")
_OPEN_QUOTE = re.compile(r'(^|[,;\t])"[^"]*$')
_SURELY_DECIMAL_COMMA = re.compile(r",(?!\d{3}\b)|\b0,|\d{4},")


MISSING = {"na", "n/a", "#n/a", "null"}


class Line(NamedTuple):
    number: int
    text: str


def content_lines(texts: list[str], start: int, empty: list[int]) -> Iterator[Line]:
    """All but blank lines and comments. The numbers of rows of empty cells go to `empty` instead."""
    numbered = enumerate(texts, start)
    for number, text in numbered:
        while start == 1 and '"' in text and _OPEN_QUOTE.search(text) and text.count("\n") < 10:
            text += next(numbered, (0, '"'))[1]  # a name with a line break in it
        bare, text = text.strip(_PADDING + '\t,;|"'), text.strip(_PADDING)
        if not bare and text:
            empty.append(number)
        elif bare and (not bare.startswith("#") or _SPREADSHEET_ERROR.match(bare)):
            yield Line(number, text)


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
        """The line with no margins, and with decimal points."""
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


class CommaDoubt:
    """1,234 may be a thousand times more than it is read as. That only changes a column's unit, unless
    some rows lack the comma and no number in the file settles what it means."""

    def __init__(self, first: Line) -> None:
        self._first, self._is_settled = first, False
        self._odd: Line | None = None

    def watch(self, lines: list[Line]) -> None:
        if not self._is_settled:
            self._is_settled = any(_SURELY_DECIMAL_COMMA.search(line.text) for line in lines)
            usual = self._first.text.count(",")
            self._odd = self._odd or next((line for line in lines if line.text.count(",") != usual), None)

    def require_none(self) -> None:
        if self._odd and not self._is_settled:
            raise ValueError(
                f"lines {self._first.number} and {self._odd.number} leave it ambiguous whether commas mark decimals "
                "or thousands; write all numbers with decimal points and no thousands separators."
            )
