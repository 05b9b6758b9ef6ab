"""What a user can say about how to read a file."""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Reading(NamedTuple):
    part: str | None = None  # an array of an .npz file, or a sheet of a workbook
    header: bool | None = None
    encoding: str | None = None
    missing: Collection[str] = ()  # more words for "no reading"
    as_text: Collection[str] = ()  # columns to keep as they are written
    header_line: int | None = None  # the line that holds the names, counted from 1
    skip_lines: int = 0  # how many lines at the top are not data
    decimal: str | None = None  # "point" or "comma"; the other mark then groups thousands
    long: str | Sequence[str] | None = "auto"  # a long table's time, tag and value columns; None never pivots
    needed: Collection[str] = ()  # the columns of a fitted model, which show whether to pivot
