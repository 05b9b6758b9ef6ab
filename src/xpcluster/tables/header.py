"""Finding the names, the units and the first row of a text file, by the rules that the manual states."""

import re
from itertools import dropwhile, pairwise, takewhile

from xpcluster.tables.dialect import Line
from xpcluster.tables.shape import NUMBER, STAMP, TIME_NAME, WORD, Shape

_NAME = re.compile(r"(?!\S{0,4}[/°%])[^\W\d]")  # it starts with a letter, and is no unit such as m/s
_STATUS = re.compile(r"(?i)(\w+ )*(err(or)?|fail(ed|ure)?|fault|bad|off(line)?|ovf|over\w+|timeout|invalid|no data)\b")


def find_names(lines: list[Line], shape: Shape) -> Line | None:
    """In the block of worded lines nearest above the first row, the first line with the most distinct names."""
    spacing = min((below.number - line.numbers.stop for line, below in pairwise(lines)), default=0)
    block: list[Line] = []
    for line, below in reversed(list(takewhile(lambda pair: not shape.is_clean_row(pair[0]), pairwise(lines)))):
        is_worded = not looks_like_data(line, shape) and (shape.width == 1 or any(header_cells(line, shape)[1:]))
        if block and (not is_worded or below.number - line.numbers.stop > spacing):
            break
        if is_worded and _fits(line, shape):
            block.insert(0, line)
    return max(block, key=lambda line: _merit(line, shape), default=None)


def from_first_row(lines: list[Line], shape: Shape, has_names: bool) -> list[Line]:
    """The data starts at the first line that may be a row. Below the names, status words are failed readings."""

    def may_be_row(line: Line) -> bool:
        cells = shape.dialect.cells(line.text)
        has_failed = has_names and any(map(_STATUS.match, shape.under(NUMBER, cells)))
        is_like = (has_names or len(cells) == shape.width) and (has_failed or looks_like_data(line, shape))
        return shape.is_row(line) or (is_like and not line.may_be_comment)

    return list(dropwhile(lambda line: not may_be_row(line), lines))


def looks_like_data(line: Line, shape: Shape) -> bool:
    """A row starts with a number, has a time where rows have one, or has no more words than numbers."""
    cells = header_cells(line, shape)
    times, readings = ([shape.kind_of(cell) for cell in shape.under(kind, cells)] for kind in (STAMP, NUMBER))
    is_worded = WORD in times or _names_the_time(cells, shape) or readings.count(WORD) > readings.count(NUMBER)
    return STAMP in times or shape.kind_of(cells[0]) == NUMBER or not is_worded


def header_cells(line: Line, shape: Shape) -> list[str]:
    """A header may be a comment, have spaces in aligned names, and differ from the rows in its last delimiters."""
    text = re.sub(r"^#+\s*(?=[^\s,;|])", "", line.text)
    cells, aligned = shape.dialect.cells(text), re.split(r"\s{2,}|\t", text)
    cells = aligned if shape.dialect.delimiter is None and len(aligned) == shape.width < len(cells) else cells
    while len(cells) > shape.width and not cells[-1]:
        cells.pop()
    return cells if any(shape.columns[len(cells) :]) else cells + [""] * (shape.width - len(cells))


def _fits(line: Line, shape: Shape) -> bool:
    """R writes no name for its row numbers. LabVIEW and HOBO name last fields that most rows leave out."""
    cells = header_cells(line, shape)
    numbers, readings = [cell for cell in cells if shape.kind_of(cell) in (NUMBER, STAMP)], shape.under(NUMBER, cells)
    if len(cells) == shape.width:
        return len(set(numbers)) == len(numbers) and 2 * sum(map(bool, readings)) > len(readings) - (not cells[0])
    is_near = len(cells) - shape.width in ((-1, 1) if shape.dialect.delimiter else [-1] * shape.has_row_labels)
    is_aligned = len(cells) > shape.width and any(map(TIME_NAME.search, shape.under(STAMP, cells)))
    return (is_aligned or (is_near and not line.may_be_comment)) and all(cells) and not numbers


def _merit(line: Line, shape: Shape) -> tuple[bool, int, bool, bool]:
    cells = header_cells(line, shape)
    n_names = len({cell for cell in cells if _NAME.match(cell) and not _STATUS.match(cell)})
    return _names_the_time(cells, shape), min(n_names, shape.width), len(cells) == shape.width, not line.may_be_comment


def _names_the_time(cells: list[str], shape: Shape) -> bool:
    return any(map(TIME_NAME.search, [cells[0], *shape.under(STAMP, cells)])) and STAMP not in map(shape.kind_of, cells)
