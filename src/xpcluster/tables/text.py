"""A table in text."""

import csv
import io
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from typing import IO, Any

import joblib
import numpy as np
import pyarrow as pa

from xpcluster.backend.arrays import HostArray
from xpcluster.runtime import scratch
from xpcluster.tables.batches import batches, lines_with_readings, read_head
from xpcluster.tables.body import HAS_NUL, Batch, Body, wrong_fields
from xpcluster.tables.dialect import Line, split_lines
from xpcluster.tables.last_line import without_cut_number
from xpcluster.tables.layout import Layout, layout_of
from xpcluster.tables.options import Reading
from xpcluster.tables.shape import TIME_STAMP, WORD, Shape
from xpcluster.tables.skipped import BLANK, COMMENT, EMPTY_CELLS, NoRowsError, SkippedLines
from xpcluster.tables.table import MISSING, Table
from xpcluster.tables.thousands import require_settled_points, with_settled_commas

_TOTAL = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|m(in|ax)(imum)?|std?\.? ?d(ev)?|std|count)[:.]?",
    re.IGNORECASE,
)
# Arduino's serial monitor puts it before every line, the header too, with no delimiter after it.
_SERIAL_MONITOR_TIME = re.compile(r"^\d\d:\d\d:\d\d\.\d+ -> ", re.MULTILINE)
_MOST_THREADS, _SPOOL_BYTES = 8, 1 << 22


def read_text(file: IO[str], options: Reading, on_batch: Callable[[], None]) -> Table:
    n_above = max(options.skip_lines, options.header_line or 0)
    head, skipped = read_head(file, n_above), SkippedLines()
    has_prefixes = 2 * len(_SERIAL_MONITOR_TIME.findall(head)) > head.count("\n")
    head = _SERIAL_MONITOR_TIME.sub("", head) if has_prefixes else head
    lines = split_lines(head, 1)
    sound = [line for line in lines if not line.is_empty and "\0" not in line.text]
    if "\0" in head and 2 * sum(line.has_number for line in sound) <= sum("\0" in line.text for line in lines):
        raise ValueError("it is not text. Use CSV, .xlsx, .parquet, .feather, .npy or .npz, with that suffix.")
    missing = MISSING | {word.lower() for word in options.missing}
    try:
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, "w+", encoding="utf-8", newline="") as spool:
            sample = lines_with_readings([line for line in sound if line.number > n_above], file, spool)
            spool.seek(0)
            layout = layout_of(sound, Shape.of(sample, missing, options.decimal), options)
            start = layout.first.number
            _list_lines_above(lines, layout, n_above, skipped)
            texts = batches("".join(io.StringIO(head, newline="").readlines()[start - 1 :]), start, spool, file)
            if has_prefixes:
                texts = ((_SERIAL_MONITOR_TIME.sub("", text), first, count) for text, first, count in texts)
            texts = without_cut_number(texts, layout, skipped)
            parts = _parse(layout, texts if options.decimal else with_settled_commas(texts, layout), skipped, on_batch)
    except NoRowsError:
        if not n_above:
            raise
        raise NoRowsError(f"it has no rows of numbers below line {n_above}.") from None
    except csv.Error as error:
        raise ValueError(f"it is not a table of numbers ({error}).") from None
    table = _assemble(layout, *parts, skipped)
    table.notes += ["The serial monitor's time before each line is left out."] * has_prefixes
    if options.decimal is None:
        require_settled_points(table, layout)
    return table


def _list_lines_above(lines: list[Line], layout: Layout, n_named: int, skipped: SkippedLines) -> None:
    """The user has vouched for the first `n_named`. Among the others, a line of numbers may be a broken row."""
    above, shape = [line for line in lines if line < layout.first], layout.shape
    filled = {number for line in above for number in line.numbers}
    skipped.add((number for number in range(1, layout.first.number) if number not in filled), BLANK)
    for line in (line for line in above if line not in layout.header):
        cells = shape.dialect.cells(line.text)
        if "\0" in line.text:
            skipped.add(line.numbers, HAS_NUL, is_broken=line.number > n_named and len(cells) == shape.width)
        elif line.is_empty or line.may_be_comment:
            skipped.add(line.numbers, EMPTY_CELLS if line.is_empty else COMMENT)
        elif line.number > n_named and len(cells) != shape.width and WORD not in map(shape.kind_of, cells):
            skipped.add(*wrong_fields(line, len(cells), shape.width))
        else:
            skipped.add(line.numbers, "stands above the data")


def _parse(
    layout: Layout, texts: Iterable[tuple[str, int, int]], skipped: SkippedLines, on_batch: Callable[[], None]
) -> tuple[HostArray, pa.Table, HostArray]:
    body = Body(layout)
    values, others, lines = scratch.Stack(sum(layout.is_numeric), np.float64), [], scratch.Stack(1, np.int64)
    n_threads, waiting, n_lines = min(joblib.cpu_count(), _MOST_THREADS), deque[Future[Batch]](), 0

    def take_in() -> None:
        batch = waiting.popleft().result()
        values.add(batch.values)
        others.append(batch.texts)
        lines.add(batch.lines[:, None])
        for skip in batch.skips:
            skipped.add(*skip)

    with ThreadPoolExecutor(n_threads) as pool:
        for text, start, count in texts:
            on_batch()
            waiting.append(pool.submit(body.parse, text, start, count))
            n_lines = start + count - 1
            if len(waiting) > 2 * n_threads:
                take_in()
        while waiting:
            take_in()
    skipped.require_few_broken(n_lines, next((line.number for line in layout.header), None))
    return values.array(), pa.concat_tables(others), lines.array()[:, 0]


def _footer_rows(rows: HostArray, texts: list[Any], values: HostArray) -> list[int]:
    """The last rows, for as long as each has a label that no other row has, and is plainly no reading.

    Such a label is a word like "Total", stands where the other rows have a time, or has no number beside it.
    """
    has_times = [TIME_STAMP.match(column[rows[len(rows) // 2]]) is not None for column in texts]

    def is_footer(row: int) -> bool:
        is_bare = bool(np.isnan(values[row]).all())
        for column, is_time in zip(texts, has_times, strict=True):
            is_word = column[row][:1].isalpha() and not TIME_STAMP.search(column[row])
            is_remark = is_word and (is_time or (is_bare and " " in column[row] and len(texts) == 1))
            if (is_remark or _TOTAL.fullmatch(column[row])) and (column == column[row]).sum() == 1:
                return True
        return False

    return sorted(map(int, takewhile(is_footer, rows[:0:-1])))


def _assemble(layout: Layout, values: HostArray, texts: pa.Table, lines: HostArray, skipped: SkippedLines) -> Table:
    numeric = [name for name, is_numeric in zip(layout.names, layout.is_numeric, strict=True) if is_numeric]
    names = [name for name, is_numeric in zip(layout.names, layout.is_numeric, strict=True) if not is_numeric]
    others = {name: column.to_pandas().str.strip() for name, column in zip(names, texts.columns, strict=True)}
    is_skipped: Any = np.isnan(values[:, :1]).all(axis=1)
    for column in others.values():
        is_skipped &= (column == "").to_numpy(bool)
    is_skipped[is_skipped] = np.isnan(values[is_skipped]).all(axis=1)
    if is_skipped.all():
        raise NoRowsError
    if not others:  # rows have nothing but their place to go by, so an empty one among them is a dropout
        is_skipped[: len(is_skipped) - np.argmin(is_skipped[::-1])] = False
    skipped.add(lines[is_skipped].tolist(), EMPTY_CELLS)
    totals = _footer_rows(np.flatnonzero(~is_skipped), list(others.values()), values)
    skipped.add(lines[totals].tolist(), "holds totals or the like")
    is_skipped[totals], notes = True, []
    if len(layout.names) == 1 and lines[-1] - lines[0] >= len(lines):
        notes.append("Blank lines among the rows are skipped; write NaN for a dropout.")
    if is_skipped.any():
        kept = np.flatnonzero(~is_skipped)
        values, lines = values[: len(kept)] if kept[-1] < len(kept) else scratch.taken(values, kept), lines[kept]
        others = {name: column.iloc[kept].reset_index(drop=True) for name, column in others.items()}
    return Table(
        layout.names,
        values,
        {name: place for place, name in enumerate(numeric)},
        others,
        has_names=bool(layout.header),
        decimal_comma=layout.shape.dialect.decimal_comma,
        lines=lines,
        notes=notes,
        units=layout.units,
        skipped=skipped.sentences(),
    )
