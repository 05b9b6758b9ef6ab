"""Text as batches of whole lines. The file is read once, so it may be a pipe."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from xpcluster.tables.dialect import Line, split_lines

_SAMPLE_LINES, _SAMPLE_CHARACTERS, _BATCH_CHARACTERS = 50, 1 << 18, 1 << 22
_ONLY_A_FIRST_CELL = re.compile(r"[^,;\t|]*[,;\t|]{2,}")


def read_head(file: IO[str], n_skipped: int) -> str:
    """Enough of the file's start to show its layout."""
    head = _batch(file, _SAMPLE_CHARACTERS).removeprefix("\ufeff")
    while count_lines(head) < n_skipped + _SAMPLE_LINES and (more := _batch(file, len(head))):
        head += more
    return head


def lines_with_readings(lines: list[Line], file: IO[str], spool: IO[str]) -> list[Line]:
    """The sensors may start long after the clock. What is read in search of them is kept in `spool`."""
    later = lines
    while not any(map(_has_readings, later[len(later) // 2 :])):
        if not (text := _batch(file, _SAMPLE_CHARACTERS)):
            return lines
        spool.write(text)
        later = [line for line in split_lines(text, 1) if "\0" not in line.text]
    return list(filter(_has_readings, later))


def batches(first: str, start: int, *files: IO[str]) -> Iterator[tuple[str, int, int]]:
    """Each batch's text, its first line's number, and how many lines it has."""
    yield first, start, (count := count_lines(first))
    for file in files:
        while text := _batch(file, _BATCH_CHARACTERS):
            start, count = start + count, count_lines(text)
            yield text, start, count


def count_lines(text: str) -> int:
    breaks = int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == 10))  # four times as fast as `count`
    breaks += text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return breaks + (not text.endswith(("\n", "\r")))


def _has_readings(line: Line) -> bool:
    return line.has_number and not _ONLY_A_FIRST_CELL.fullmatch(line.text)


def _batch(file: IO[str], size: int) -> str:
    text = file.read(size) + file.readline()
    if '"' in text and text.count('"') % 2:
        for _ in range(50):  # to the end of a quoted cell
            text += (line := file.readline())
            if line.count('"') % 2:
                break
    return text
