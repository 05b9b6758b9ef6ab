"""How a text file spells its table, judged from its first lines."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from xpcluster.tables.table import looks_numeric

PADDING = " \r\n\xa0\ufeff\x1a"
_QUOTED = re.compile(r'"[^"]*"')
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"([^"]|"")*$')
_LONE_QUOTE = re.compile(r'(^|[,;\t|])" *([,;\t|][^"]*)?$')
_CLOSING_QUOTE = re.compile(r'([^"]|"")*" *([,;\t|]|$)')
_NUMBER_CELL = re.compile(r'(?<![^\s,;|"])[-+−]?\.?\d[\d.\']*([eE][-+]?\d+)?(?![^\s,;|"])')
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV\b|[A-Z/0]+[!?]|#+[,;\t])")
_SURELY_DECIMAL_COMMA = re.compile(r"\d,(?!\d{3}\b)\d|\b0,\d|\d{4},\d")
_MOST_LINES_IN_A_CELL = 50


class Line(NamedTuple):
    number: int
    text: str

    @property
    def numbers(self) -> range:
        """A quoted cell may span several lines of the file."""
        return range(self.number, self.number + self.text.count("\n") + 1)

    @property
    def is_empty(self) -> bool:
        return not self.text.strip(PADDING + '\t,;|"')

    @property
    def may_be_comment(self) -> bool:
        return self.text.lstrip('"').startswith("#") and not _SPREADSHEET_ERROR.match(self.text)

    @property
    def has_number(self) -> bool:
        """Whether some cell is a number, whatever the delimiter turns out to be."""
        return _NUMBER_CELL.search(self.text) is not None


def split_lines(text: str, start: int) -> list[Line]:
    """The lines that are not blank. Those that one quoted cell spans are joined."""
    texts = re.split(r"\r\n|\n|\r", text) if "\r" in text else text.split("\n")
    lines, index = [], 0
    while index < len(texts):
        count = _lines_in_row(texts[index : index + _MOST_LINES_IN_A_CELL]) if _is_open(texts[index]) else 1
        if joined := "\n".join(texts[index : index + count]).strip(PADDING):
            lines.append(Line(start + index, joined))
        index += count
    return lines


def _is_open(text: str) -> bool:
    return text.count('"') % 2 == 1 and _OPEN_QUOTE.search(text) is not None


def _lines_in_row(texts: list[str]) -> int:
    """A quote that stands alone, never closes, or would swallow a row is an ordinary character."""
    if _LONE_QUOTE.search(texts[0]):
        return 1
    for count, text in enumerate(texts[1:], 2):
        if _are_alike(texts[0], text):
            break
        if '"' in text.replace('""', "") and not _CLOSING_QUOTE.match(text):
            break
        if text.count('"') % 2:
            return count
    return 1


def _are_alike(first: str, other: str) -> bool:
    """Whether `other` is a row too: it has a number, and the delimiters of `first`, in all or before the odd quote."""
    bare = [_QUOTED.sub("", text) for text in (first, other)]
    starts = [text.partition('"')[0] for text in bare]
    is_parallel = any(0 < one.count(mark) == two.count(mark) for one, two in (bare, starts) for mark in ",;\t|")
    return is_parallel and Line(0, other.partition('"')[0]).has_number


class Dialect(NamedTuple):
    delimiter: str | None  # None for runs of spaces
    decimal_comma: bool = False

    @staticmethod
    def of(lines: list[Line]) -> "Dialect":
        """`lines` lie past any title. Text cells may hold other marks, so the delimiter is one that nearly all have."""
        bare = [_QUOTED.sub("", line.text) for line in lines]
        shares = {mark: Counter(text.count(mark) for text in bare if mark in text).most_common(1) for mark in ";\t|,"}
        steadiness = {mark: min(common[0][1] / len(bare), 0.9) for mark, common in shares.items() if common}
        delimiter = max(steadiness, key=steadiness.__getitem__, default=None)
        if delimiter is None or 2 * sum(delimiter in text for text in bare) <= len(bare):
            return Dialect(None)
        spaced = bare[-1].split()
        is_spaced = len(spaced) > 1 and all(map(Dialect(None, delimiter == ",").is_number, spaced))
        if is_spaced and (delimiter == "," or (delimiter == "\t" and len(spaced) > len(bare[-1].split("\t")))):
            delimiter = None  # decimal commas between spaces, or tabs and spaces mixed
        return Dialect(delimiter)

    def with_decimal_mark(self, lines: list[Line]) -> "Dialect":
        with_comma = self._replace(decimal_comma=True)
        cells = [cell for line in lines for cell in self.cells(line.text) if "," in cell and with_comma.is_number(cell)]
        # Between commas, a quoted 1,234 is as likely to be thousands.
        return (
            with_comma if cells and (self.delimiter != "," or any(map(_SURELY_DECIMAL_COMMA.search, cells))) else self
        )

    def cells(self, text: str) -> list[str]:
        if '"' not in text:
            return [cell.strip() for cell in text.split(self.delimiter)] or [""]
        if _is_open(text):
            return [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in text.split(self.delimiter)]
        spaced = text if self.delimiter else text.replace("\t", " ")
        return [
            cell.strip() for cell in next(csv.reader([spaced], delimiter=self.delimiter or " ", skipinitialspace=True))
        ]

    def is_number(self, cell: str) -> bool:
        if cell.endswith(","):
            return False
        # Beside decimal commas a point may mark thousands, so it is made unreadable.
        cell = with_plain_sign(cell.replace(".", "·").replace(",", ".") if self.decimal_comma else cell)
        try:
            float(cell)
        except ValueError:
            return False
        return cell.isascii() and "_" not in cell and "nan" not in cell.lower()

    def is_numeric(self, cell: str) -> bool:
        """A number, readable or not."""
        return self.is_number(cell) or looks_numeric(cell)


def with_plain_sign(cell: str) -> str:
    """Some loggers pad a number between its sign and its digits, and word processors set their own minus."""
    cell = cell.replace("−", "-")
    return cell[0] + cell[1:].lstrip() if cell.startswith(("+ ", "- ")) else cell


def settles_decimal_comma(text: str) -> bool:
    return _SURELY_DECIMAL_COMMA.search(text) is not None
