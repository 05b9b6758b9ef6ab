"""The rows of a text file. Arrow parses each batch; only one that it refuses is looked at line by line."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.dialect import Line, split_lines, with_plain_sign
from xpcluster.tables.header import looks_like_data
from xpcluster.tables.layout import Layout
from xpcluster.tables.shape import NUMBER, WORD
from xpcluster.tables.skipped import BLANK, COMMENT
from xpcluster.tables.table import not_a_number

HAS_NUL = "holds NUL bytes"
_THOUSANDS = {
    "point": re.compile(r"[-+−]?\d{1,3}([,' \xa0\u202f]\d{3})+(\.\d+)?"),
    "comma": re.compile(r"[-+−]?\d{1,3}([.' \xa0\u202f]\d{3})+(,\d+)?"),
}


class Skip(NamedTuple):
    numbers: range | list[int]
    reason: str
    is_broken: bool = False


class Batch(NamedTuple):
    values: HostArray
    texts: pa.Table
    lines: HostArray  # each row's line number
    skips: list[Skip]


def wrong_fields(line: Line, count: int, width: int) -> Skip:
    reason = f"has {count} field{'s' * (count != 1)}, not {width}"
    return Skip(line.numbers, reason if count != width else "has a value outside the columns", is_broken=True)


class Body:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._shape, self._decimal = layout, layout.shape, layout.shape.decimal
        self._delimiter = layout.shape.dialect.delimiter or "\t"
        is_numeric = dict(zip(layout.places, layout.is_numeric, strict=True))
        self._numeric = [place for place in layout.places if is_numeric[place]]
        self._texts = [place for place in layout.places if not is_numeric[place]]
        self._types = {
            str(place): pa.null() if place not in is_numeric else pa.float64() if is_numeric[place] else pa.string()
            for place in range(max(layout.shape.width, layout.places[-1] + 1))
        }
        self._spellings = [form for word in layout.shape.missing for form in {word, word.upper(), word.capitalize()}]
        self._has_met_words = False  # looking each cell up among them takes a tenth longer
        # A logger that restarts writes its header again. A setting in the preamble may then have a new value.
        self._header = {line.text for line in layout.above}
        firsts = {self._shape.dialect.cells(line.text)[0] for line in layout.above if [line] < layout.header[:1]}
        self._settings = {cell for cell in firsts if self._shape.kind_of(cell) == WORD != self._shape.kinds[0]}
        # Arrow would take these for rows: NUL bytes in a text cell, and a header whose names are numbers.
        self._traps = ["\0"] * bool(self._texts) + [line.text for line in layout.header if self._would_parse(line)]

    def parse(self, text: str, start: int, n_lines: int) -> Batch:
        is_plain = not any(trap in text for trap in self._traps) and not self._hides_comments(text)
        table = self._by_arrow(text, self._shape.width) if is_plain and self._shape.dialect.delimiter else None
        numbers, skips = np.arange(start, start + n_lines), list[Skip]()
        if table is None or len(table) != n_lines:
            table, numbers, skips = self._by_lines(split_lines(text, start), numbers, is_plain)
        numeric = table.select(list(map(str, self._numeric))).combine_chunks()
        if numeric.num_columns and len(table):
            values = numeric.to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
        else:
            values = np.empty((len(table), numeric.num_columns))
        return Batch(values, table.select(list(map(str, self._texts))), numbers, skips)

    def _hides_comments(self, text: str) -> bool:
        """Arrow would take a row that is commented out for one whose time starts with #."""
        if 0 not in self._texts or self._shape.kinds[0] == WORD or "#" not in text:
            return False
        return text.startswith("#") or "\n#" in text or "\r#" in text

    def _would_parse(self, line: Line) -> bool:
        cells = self._shape.dialect.cells(line.text)
        return all(self._shape.kind_of(cells[place]) != WORD for place in self._numeric if place < len(cells))

    def _by_arrow(self, text: str, width: int) -> pa.Table | None:
        names = list(self._types)
        reading = pyarrow.csv.ReadOptions(column_names=names[:width], use_threads=False, block_size=1 << 30)
        parsing = pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True)
        mark, content = "," if self._shape.dialect.decimal_comma else ".", text.encode()
        for words in ([""], self._spellings)[self._has_met_words :]:
            converting = pyarrow.csv.ConvertOptions(column_types=self._types, null_values=words, decimal_point=mark)
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
            except pa.ArrowInvalid:
                self._has_met_words = True
                continue
            for name in names[width:]:
                table = table.append_column(name, pa.repeat("", len(table)))
            return table
        return None

    def _by_lines(
        self, lines: list[Line], numbers: HostArray, is_plain: bool
    ) -> tuple[pa.Table, HostArray, list[Skip]]:
        """Each step is slower than the one before, and is taken only if that one fails."""
        blank = np.setdiff1d(numbers, [number for line in lines for number in line.numbers], assume_unique=True)
        skips = [
            Skip(blank.tolist(), BLANK),
            *(Skip(line.numbers, COMMENT) for line in lines if self._is_comment(line)),
        ]
        lines = [line for line in lines if not self._is_comment(line)]
        table = self._rejoined(lines) if is_plain else None
        if table is None:
            verdicts = list(map(self._misfit, lines))
            skips += filter(None, verdicts)
            lines = [line for line, skip in zip(lines, verdicts, strict=True) if skip is None]
            table = self._rejoined(lines)
        if table is None:
            tidy = io.StringIO()
            csv.writer(tidy, delimiter=self._delimiter, quoting=csv.QUOTE_ALL).writerows(map(self._tidy_cells, lines))
            table = self._by_arrow(tidy.getvalue(), len(self._types))
        if table is None:
            raise ValueError(f"lines {lines[0].number} to {lines[-1].number} have stray characters among the numbers.")
        return table, np.array([line.number for line in lines], np.int64), skips

    def _is_comment(self, line: Line) -> bool:
        """An id may start with # too."""
        return line.may_be_comment and not (self._shape.kinds[0] == WORD and self._shape.is_row(line))

    def _rejoined(self, lines: list[Line]) -> pa.Table | None:
        if not lines:
            return pa.schema(self._types).empty_table()
        is_spaced = self._shape.dialect.delimiter is None
        text = "\n".join("\t".join(line.text.split()) if is_spaced else line.text for line in lines)
        table = self._by_arrow(text, self._shape.width)
        return table if table is not None and len(table) == len(lines) else None

    def _misfit(self, line: Line) -> Skip | None:
        """Why the line is no row, if it is none."""
        if "\0" in line.text:
            return Skip(line.numbers, HAS_NUL, is_broken=True)
        if line.is_empty:
            return None
        cells, places, width = self._shape.dialect.cells(line.text), self._layout.places, self._shape.width
        if cells[0] in self._settings or (line.text in self._header and not self._shape.is_row(line)):
            return Skip(line.numbers, "repeats the header")
        if len(cells) < min(width, places[-1] + 1) or any(cells[places[-1] + 1 :]) or any(cells[: places[0]]):
            return wrong_fields(line, len(cells), width)
        return None

    def _tidy_cells(self, line: Line) -> list[str]:
        cells = [] if line.is_empty else self._shape.dialect.cells(line.text)
        cells = (cells + [""] * len(self._types))[: len(self._types)]
        for place in self._numeric:
            cell = cells[place]
            if self._decimal and _THOUSANDS[self._decimal].fullmatch(cell):
                cell = re.sub(r"[^-+−\d,]" if self._decimal == "comma" else r"[^-+−\d.]", "", cell)
            if cell in self._shape.missing or cell.lower() in self._shape.missing:
                cells[place] = ""
            elif self._shape.dialect.is_number(cell):
                cells[place] = with_plain_sign(cell)
            else:
                raise ValueError(self._complaint(line, place, cell))
        return cells

    def _complaint(self, line: Line, place: int, cell: str) -> str:
        layout = self._layout
        name = f" ({layout.names[layout.places.index(place)][:80]!r})" * bool(layout.header)
        message = f"line {line.number}, column {place + 1}{name}: {not_a_number(cell)}"
        is_first = line.number == layout.first.number and self._shape.kind_of(cell) != NUMBER
        if not looks_like_data(line, self._shape) or (is_first and not layout.header):
            message += f" If that line holds the names, pass --header-line {line.number}."
            if not is_first:
                message += " If the columns change there, split the file and pass both parts."
                message += " If it is a remark, start it with #."
        if is_first:
            header = f"--header-line {layout.header[0].number} " if layout.header else ""
            message += f" If the data starts below that line, pass {header}--skip-lines {line.number}."
        return message
