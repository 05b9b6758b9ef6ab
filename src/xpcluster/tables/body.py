"""The rows of a text file. Arrow parses each batch; only one that it refuses is looked at line by line."""

import csv
import io
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.csv

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.dialect import Line, split_lines
from xpcluster.tables.layout import Layout
from xpcluster.tables.table import not_a_number


class Body:
    def __init__(self, layout: Layout, missing: Collection[str]) -> None:
        self._layout, self._missing, dialect = layout, missing, layout.dialect
        self._delimiter = dialect.delimiter or "\t"
        kinds = dict(zip(layout.places, layout.is_numeric, strict=True))
        self._numeric = {place for place, is_numeric in kinds.items() if is_numeric}
        spellings = {form for word in missing for form in (word, word.upper(), word.capitalize())}
        types = {
            str(place): pa.null() if place not in kinds else pa.float64() if kinds[place] else pa.string()
            for place in range(layout.width)
        }
        self._types, self._spellings = types, list(spellings)
        self._has_met_words = False  # looking each cell up among them takes a tenth longer

    def parse(self, text: str, start: int, n_lines: int) -> tuple[HostArray, pa.Table, HostArray]:
        """The numbers, the text columns, and each row's line."""
        table = self._by_arrow(text) if self._layout.dialect.delimiter else None
        numbers = np.arange(start, start + n_lines)
        if table is None or len(table) != n_lines:
            lines = [line for line in split_lines(text, start) if not self._layout.is_comment(line)]
            numbers, table = np.array([line.number for line in lines], np.int64), self._tidied(lines)
        numeric = table.select([str(place) for place in sorted(self._numeric)]).combine_chunks()
        if numeric.num_columns and len(table):
            values = numeric.to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
        else:
            values = np.empty((len(table), numeric.num_columns))
        return (
            values,
            table.select([str(place) for place in self._layout.places if place not in self._numeric]),
            numbers,
        )

    def _by_arrow(self, text: str) -> pa.Table | None:
        reading = pyarrow.csv.ReadOptions(column_names=list(self._types), use_threads=False, block_size=1 << 30)
        parsing = pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True)
        mark, content = "," if self._layout.dialect.decimal_comma else ".", text.encode()
        for words in ([""], self._spellings)[self._has_met_words :]:
            converting = pyarrow.csv.ConvertOptions(column_types=self._types, null_values=words, decimal_point=mark)
            try:
                return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, converting)
            except pa.ArrowInvalid:
                self._has_met_words = True
        return None

    def _tidied(self, lines: list[Line]) -> pa.Table:
        if not lines:
            return pa.schema(self._types).empty_table()
        delimiter = self._layout.dialect.delimiter
        table = self._by_arrow("\n".join(line.text if delimiter else "\t".join(line.text.split()) for line in lines))
        if table is None or len(table) != len(lines):
            tidy = io.StringIO()
            csv.writer(tidy, delimiter=self._delimiter, quoting=csv.QUOTE_ALL).writerows(
                map(self._checked_cells, lines)
            )
            table = self._by_arrow(tidy.getvalue())
        if table is None:
            raise ValueError(f"lines {lines[0].number} to {lines[-1].number} have stray characters among the numbers.")
        return table

    def _checked_cells(self, line: Line) -> list[str]:
        layout = self._layout
        cells = [""] * layout.width if line.is_empty else layout.dialect.cells(line.text)
        if len(cells) <= layout.places[-1] or any(cells[layout.places[-1] + 1 :]) or any(cells[: layout.places[0]]):
            hint = " If it is not data, delete it or start it with #."
            raise ValueError(f"line {line.number} has {len(cells)} values, but other lines have {layout.width}.{hint}")
        for place in sorted(self._numeric):
            if cells[place].lower() in self._missing:
                cells[place] = ""
            elif layout.dialect.is_number(cells[place]):
                cells[place] = cells[place].replace("−", "-")
            else:
                name = f" ({layout.names[layout.places.index(place)][:80]!r})" * layout.has_names
                hint = " If that line holds names, pass --header." * (line == layout.first and not layout.has_names)
                raise ValueError(f"line {line.number}, column {place + 1}{name}: {not_a_number(cells[place])}{hint}")
        return [*cells, *[""] * layout.width][: layout.width]
