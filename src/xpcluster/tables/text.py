"""A table in text. The file is read once, so it may be a pipe."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from typing import IO, Any

import joblib
import numpy as np
import pyarrow as pa

from xpcluster.backend import scratch
from xpcluster.backend.arrays import HostArray
from xpcluster.tables.body import Body
from xpcluster.tables.dialect import settles_decimal_comma, split_lines
from xpcluster.tables.layout import Layout, layout_of
from xpcluster.tables.table import MISSING, Table

_TOTAL = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|mean|average|avg|median|m(in|ax)(imum)?|st\.?d(ev)?|count)[:.]?", re.IGNORECASE
)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1 << 18
_BATCH_CHARACTERS, _MOST_THREADS = 1 << 22, 8


def read_text(
    file: IO[str], header: bool | None, missing: Collection[str], as_text: Collection[str], on_batch: Callable[[], None]
) -> Table:
    head, words = _batch(file, _SAMPLE_CHARACTERS).removeprefix("\ufeff"), MISSING | {word.lower() for word in missing}
    while _count_lines(head) < _SAMPLE_LINES // 4 and (more := _batch(file, len(head))):
        head += more
    if "\0" in head:
        raise ValueError("it is not text. Use CSV, .xlsx, .parquet, .npy or .npz, with that suffix.")
    try:
        layout = layout_of(split_lines(head, 1)[:_SAMPLE_LINES], header, words, as_text)
        body = io.StringIO(head, newline="").readlines()[layout.first.number - 1 :]
        values, texts, lines = _parse(Body(layout, words), _batches("".join(body), file, layout), layout, on_batch)
    except csv.Error as error:
        raise ValueError(f"it is not a table of numbers ({error}).") from None
    table = _assemble(layout, values, texts, lines)
    if layout.skipped:
        numbers = ", ".join(str(line.number) for line in layout.skipped[:5]) + ", …" * (len(layout.skipped) > 5)
        table.notes.append(f"Taken as a title or as units, and not as data: line {numbers}.")
    return table


def _batch(file: IO[str], size: int) -> str:
    text = file.read(size) + file.readline()
    for _ in range(50):  # to the end of a quoted cell
        if '"' not in text or text.count('"') % 2 == 0:
            break
        text += file.readline()
    return text


def _count_lines(text: str) -> int:
    breaks = int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == 10))  # four times as fast as `count`
    breaks += text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return breaks + (not text.endswith(("\n", "\r")))


def _batches(first: str, file: IO[str], layout: Layout) -> Iterator[tuple[str, int, int]]:
    """Text, its first line's number, and how many lines it has."""
    start, text, is_settled, odd = layout.first.number, first, not layout.dialect.decimal_comma, None
    while text:
        # 1,234 may be a thousand times more than it is read as. That only changes a column's unit, unless
        # some rows lack the comma and no number in the file settles what it means.
        if not (is_settled := is_settled or settles_decimal_comma(text)):
            usual = layout.first.text.count(",")
            odd = odd or next(
                (line for line in split_lines(text, start) if line.text.count(",") != usual and not line.is_empty), None
            )
        yield text, start, (count := _count_lines(text))
        start, text = start + count, _batch(file, _BATCH_CHARACTERS)
    if odd and not is_settled:
        raise ValueError(
            f"lines {layout.first.number} and {odd.number} leave it ambiguous whether commas mark decimals "
            "or thousands; write all numbers with decimal points and no thousands separators."
        )


def _parse(
    body: Body, batches: Iterator[tuple[str, int, int]], layout: Layout, on_batch: Callable[[], None]
) -> tuple[HostArray, pa.Table, HostArray]:
    values, texts, lines = scratch.Stack(sum(layout.is_numeric), np.float64), [], scratch.Stack(1, np.int64)
    n_threads, waiting = min(joblib.cpu_count(), _MOST_THREADS), deque[Future[Any]]()

    def take_in() -> None:
        block, text, numbers = waiting.popleft().result()
        values.add(block)
        texts.append(text)
        lines.add(numbers[:, None])

    with ThreadPoolExecutor(n_threads) as pool:
        for batch in batches:
            on_batch()
            waiting.append(pool.submit(body.parse, *batch))
            if len(waiting) > 2 * n_threads:
                take_in()
        while waiting:
            take_in()
    return values.array(), pa.concat_tables(texts), lines.array()[:, 0]


def _rows_of_totals(rows: HostArray, texts: list[Any]) -> list[int]:
    """The last rows, for as long as each has a label such as "Total" that no other row has."""

    def is_total(row: int) -> bool:
        return any(_TOTAL.fullmatch(column[row]) and (column == column[row]).sum() == 1 for column in texts)

    return sorted(map(int, takewhile(is_total, rows[:0:-1])))


def _assemble(layout: Layout, values: HostArray, texts: pa.Table, lines: HostArray) -> Table:
    numeric = [name for name, is_numeric in zip(layout.names, layout.is_numeric, strict=True) if is_numeric]
    names = [name for name, is_numeric in zip(layout.names, layout.is_numeric, strict=True) if not is_numeric]
    others = {name: column.to_pandas().str.strip() for name, column in zip(names, texts.columns, strict=True)}
    is_empty: Any = np.isnan(values[:, :1]).all(axis=1)
    for column in others.values():
        is_empty &= (column == "").to_numpy(bool)
    is_empty[is_empty] = np.isnan(values[is_empty]).all(axis=1)
    if not others:  # rows have nothing but their place to go by, so an empty one among them is a dropout
        is_empty[: len(is_empty) - np.argmin(is_empty[::-1])] = False
    totals = _rows_of_totals(np.flatnonzero(~is_empty), list(others.values()))
    is_empty[totals], notes = True, []
    if totals:
        notes.append(f"Taken as totals or the like, and not as data: line {', '.join(map(str, lines[totals]))}.")
    if len(layout.names) == 1 and (skipped := lines[-1] - lines[0] + 1 - len(lines)):
        notes.append(f"Blank lines and comments among the rows are not counted ({skipped}); write NaN for a dropout.")
    if is_empty.any():
        kept = np.flatnonzero(~is_empty)
        values, lines = values[: len(kept)] if kept[-1] < len(kept) else scratch.taken(values, kept), lines[kept]
        others = {name: column.iloc[kept].reset_index(drop=True) for name, column in others.items()}
    columns = {name: place for place, name in enumerate(numeric)}
    return Table(
        layout.names, values, columns, others, (), layout.has_names, layout.dialect.decimal_comma, lines, notes
    )
