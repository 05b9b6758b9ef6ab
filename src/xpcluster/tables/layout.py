"""Where a text file's names and data begin, and which columns hold numbers."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from xpcluster.tables.dialect import Dialect, Line
from xpcluster.tables.roles import is_named_as_key
from xpcluster.tables.table import default_names, unique_names

_KEEPS_ITS_DIGITS = re.compile(r"0\d+|\d{16,}")
_UNIT = re.compile(r"[\[(].*[\])]|.{0,4}|[^\s/°%]*[/°%]\S*")


class Layout(NamedTuple):
    dialect: Dialect
    width: int  # cells in a line
    places: list[int]  # of the columns among them; empty margins are none
    names: list[str]
    has_names: bool
    is_numeric: list[bool]
    first: Line
    skipped: list[Line]  # above the data, and not the names

    def is_comment(self, line: Line) -> bool:
        """An id may start with # too."""
        is_text_first = self.places[0] == 0 and not self.is_numeric[0]
        return line.may_be_comment and not (is_text_first and len(self.dialect.cells(line.text)) == self.width)


def layout_of(lines: list[Line], header: bool | None, missing: Collection[str], as_text: Collection[str]) -> Layout:
    """`missing` is in lower case. `header` settles whether the first full line holds names."""
    filled = [line for line in lines if not line.is_empty]
    later = _surely_data(filled)
    dialect = Dialect.of(later).with_decimal_mark([*later, *filled[len(filled) // 8 : len(filled) // 2]])
    rows = [dialect.cells(line.text) for line in later]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = [
        [cell for cell in cells if cell.lower() not in missing]
        for cells in zip(*(row for row in rows if len(row) == width), strict=True)
    ]
    numeric = [place for place, cells in enumerate(columns) if cells and _are_mostly_numbers(cells[-8:], dialect)]
    if not numeric:
        raise ValueError("it has no rows of numbers.")
    above, first = _above_data(filled, dialect, width, numeric, header, missing)
    names_line, titles = _names(above, dialect, width, numeric, header)
    if width == 2 and above and len(dialect.cells(above[-1].text)) == 1 and _may_be_one_number(later):
        raise ValueError(
            f"line {first.number}: {first.text[:40]!r} may be two values, or one with a decimal comma or a space in "
            "it, as the line above has one name. Use decimal points, or name both columns."
        )
    in_use = {place for place in range(width) if columns[place] or titles[place]}
    if len(in_use) < width:
        data = (dialect.cells(line.text)[:width] for line in filled if line >= first and not line.may_be_comment)
        in_use |= {place for cells in data for place, cell in enumerate(cells) if cell}
    places = list(range(min(in_use), max(in_use) + 1))
    names = unique_names([titles[place] for place in places]) if names_line else default_names(len(places))
    readings = set(numeric)
    is_numeric = [
        place in readings and name not in as_text and not _is_key(name, columns[place], dialect)
        for place, name in zip(places, names, strict=True)
    ]
    skipped = [line for line in above if line != names_line and not line.may_be_comment]
    return Layout(dialect, width, places, names, bool(names_line), is_numeric, first, skipped)


def _surely_data(lines: list[Line]) -> list[Line]:
    """The later half, without comments; but where all start with #, those are ids."""
    if not lines:
        raise ValueError("it has no rows.")
    later = lines[len(lines) // 2 :]
    return [line for line in later if not line.may_be_comment] or later


def _may_be_one_number(lines: list[Line]) -> bool:
    """Unless the first cells count the rows."""
    matches = [re.fullmatch(r"(-?\d+)(,\d+| \d{3})", line.text) for line in lines]
    starts = [int(match[1]) for match in matches if match]
    return all(matches) and not (len(starts) > 1 and (np.diff(starts) == 1).all() and starts[0] > 1)


def _are_mostly_numbers(cells: list[str], dialect: Dialect) -> bool:
    return 2 * sum(map(dialect.is_numeric, cells)) >= len(cells)


def _is_key(name: str, cells: list[str], dialect: Dialect) -> bool:
    """Such a column is kept as it is written, with its leading zeros and all its digits."""
    if all(map(str.isdecimal, cells)):
        return is_named_as_key(name) or any(map(_KEEPS_ITS_DIGITS.fullmatch, cells))
    return is_named_as_key(name) and not all(map(dialect.is_number, cells))


def _above_data(
    lines: list[Line], dialect: Dialect, width: int, numeric: list[int], header: bool | None, missing: Collection[str]
) -> tuple[list[Line], Line]:
    """Titles, comments, names and units. Whatever else comes first is data, readable or not."""
    n_full = 0
    for index, line in enumerate(lines):
        cells = dialect.cells(line.text)
        readings = [cells[place] for place in numeric if place < len(cells)]
        words = [cell for cell in readings if not dialect.is_numeric(cell) and cell.lower() not in missing]
        has_numbers = any(map(dialect.is_numeric, readings))
        is_full = len(cells) >= width - 1 and 2 * sum(map(bool, readings)) > len(numeric) - (len(cells) < width)
        if line.may_be_comment and (numeric[0] == 0 or len(cells) != width):
            continue
        starts_with_word = not dialect.is_numeric(cells[0]) and cells[0].lower() not in missing
        is_ragged = (len(cells) != width and has_numbers) or (words and not is_full) or not any(readings)
        if starts_with_word and is_ragged and not n_full:
            continue  # a title
        if header and not n_full:
            n_full += 1
            continue
        if header is None and not n_full and _counts_columns(readings, lines[index + 1 :], dialect, numeric):
            raise ValueError(
                f"line {line.number} rises in even steps, as the numbers or wavelengths of columns do: pass --header "
                "if these are names, or --no-header if they are data."
            )
        is_names = bool(words) and (not has_numbers or 2 * len(words) > len(readings) > 2)
        if not is_names or header is False or n_full == 2 or (n_full and _is_failed_reading(words)):
            return lines[:index], line
        n_full += 1
    raise ValueError("it has no rows of numbers.")


def _is_failed_reading(words: list[str]) -> bool:
    return len(set(words)) == 1 and (len(words[0]) > 4 or words[0].lower() in ("err", "off", "fail", "ovf"))


def _counts_columns(cells: list[str], later: list[Line], dialect: Dialect, numeric: list[int]) -> bool:
    def is_even(cells: list[str]) -> bool:
        if not all(map(dialect.is_number, cells)):
            return False
        steps = np.diff([float(cell.replace(",", ".").replace("−", "-")) for cell in cells])
        return len(steps) > 3 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=0.05))

    cells = cells if cells and cells[0] else cells[1:]
    below = [cell for line in later[:1] for place, cell in enumerate(dialect.cells(line.text)) if place in numeric]
    return (len(cells) > 1 and cells == [str(number) for number in range(len(cells))]) or (
        is_even(cells) and not is_even(below)
    )


def _names(
    above: list[Line], dialect: Dialect, width: int, numeric: list[int], header: bool | None
) -> tuple[Line | None, list[str]]:
    """The last full line above the data; or the one before, if that looks like units."""

    def cells_of(line: Line) -> list[str]:
        cells = dialect.cells(re.sub(r"^#+\s*(?=[^\s,;|])", "", line.text))
        # R leaves out the name of its row numbers, and a trailing delimiter may be on either line alone.
        padded = (["", *cells] if numeric[-1] == width - 1 else [*cells, ""]) if len(cells) == width - 1 else cells
        return padded[:width] if not any(padded[width:]) else padded

    def is_names(cells: list[str]) -> bool:
        return len(cells) == width and 2 * sum(bool(cells[place]) for place in numeric) > len(numeric) - (not cells[0])

    plain = [line for line in above if not line.may_be_comment]
    full = [line for line in plain[-2:] if is_names(cells_of(line))]
    if not full and header is not False:
        full = [
            line
            for line in above[-1:]
            if line.may_be_comment
            and is_names(cells := cells_of(line))
            and all(cells)
            and not any(map(dialect.is_numeric, cells))
        ]
    if len(full) == 2 and all(map(_UNIT.fullmatch, (cells_of(full[1])[place] for place in numeric))) and width > 1:
        full.pop()
    return (full[-1], cells_of(full[-1])) if full and header is not False else (None, [""] * width)
