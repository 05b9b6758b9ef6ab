"""Finding the names and the units above a text file's rows, by the rules that the manual states."""

import re
from itertools import takewhile

from xpcluster.tables.dialect import Line
from xpcluster.tables.shape import NUMBER, STAMP, TIME_NAME, WORD, Shape

_UNIT = re.compile(r"[\[(]|\S{0,4}[/°%]")
_STATUS = re.compile(r"(?i)\b(err(or)?|fail(ed|ure)?|fault|bad|off(line)?|ovf|over\w+|timeout|invalid|no data)\b")


def find_names(lines: list[Line], shape: Shape) -> Line | None:
    """In the block of worded lines nearest above the first row, the first line with the most distinct names."""
    above = list(takewhile(lambda line: not shape.is_row(line), lines))
    block: list[Line] = []
    for line in reversed(above):
        cells = header_cells(line, shape)
        is_worded = abs(len(cells) - shape.width) <= 1 and not looks_like_data(line, shape)
        if is_worded and _names_most_columns(line, shape):
            block.insert(0, line)
        elif block and not (is_worded and any(cells[1:])) and not line.may_be_comment:
            break
    return max(block, key=lambda line: _merit(line, shape), default=None)


def lines_of_units(below: list[Line], shape: Shape) -> list[Line]:
    """The worded lines that follow the names. Status words are failed readings, so they are data."""

    def is_header(line: Line) -> bool:
        has_failed = any(map(_STATUS.search, shape.under(NUMBER, shape.dialect.cells(line.text))))
        return not shape.is_row(line) and (line.may_be_comment or not (has_failed or looks_like_data(line, shape)))

    return list(takewhile(is_header, below))


def looks_like_data(line: Line, shape: Shape) -> bool:
    """A row starts with a number, has a time where rows have one, or has no more words than numbers."""
    cells = header_cells(line, shape)
    times = {shape.kind_of(cell) for cell in shape.under(STAMP, cells)}
    if STAMP in times or shape.kind_of(cells[0]) == NUMBER:
        return True
    kinds = [shape.kind_of(cell) for cell in shape.under(NUMBER, cells)]
    return WORD not in times and not TIME_NAME.search(cells[0]) and kinds.count(NUMBER) >= kinds.count(WORD)


def header_cells(line: Line, shape: Shape) -> list[str]:
    """A header may be a comment, and may differ from the rows in its trailing delimiters."""
    text = re.sub(r"^#+\s*(?=[^\s,;|])", "", line.text)
    cells = shape.dialect.cells(text)
    if shape.dialect.delimiter is None and len(aligned := re.split(r"\s{2,}|\t", text)) == shape.width < len(cells):
        return aligned
    while len(cells) > shape.width and not cells[-1]:
        cells.pop()
    return cells if any(shape.columns[len(cells) :]) else cells + [""] * (shape.width - len(cells))


def _names_most_columns(line: Line, shape: Shape) -> bool:
    cells = header_cells(line, shape)
    numbers = [cell for cell in cells if shape.kind_of(cell) in (NUMBER, STAMP)]
    if len(cells) != shape.width:  # R writes no name for its row numbers, and LabVIEW adds one for comments
        return all(cells) and not numbers and not line.may_be_comment
    readings = shape.under(NUMBER, cells)
    return len(set(numbers)) == len(numbers) and 2 * sum(map(bool, readings)) > len(readings) - (not cells[0])


def _merit(line: Line, shape: Shape) -> tuple[bool, int, bool, bool]:
    cells = header_cells(line, shape)
    names = {cell for cell in cells if cell[:1].isalpha() and not _UNIT.match(cell) and not _STATUS.fullmatch(cell)}
    names_a_time = TIME_NAME.search(cells[0]) is not None and STAMP not in map(shape.kind_of, cells)
    return names_a_time, min(len(names), shape.width), len(cells) == shape.width, not line.may_be_comment
