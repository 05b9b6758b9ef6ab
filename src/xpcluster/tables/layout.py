"""A text file's columns: their names and units, which of them hold numbers, and where their rows begin."""

import re
from typing import NamedTuple

import numpy as np

from xpcluster.tables.dialect import Line, with_plain_sign
from xpcluster.tables.header import find_names, from_first_row, header_cells
from xpcluster.tables.long import VALUE_NAME
from xpcluster.tables.options import Reading
from xpcluster.tables.roles import is_named_as_key
from xpcluster.tables.shape import NUMBER, STAMP, TIME_NAME, WORD, Shape
from xpcluster.tables.skipped import NoRowsError
from xpcluster.tables.table import default_names, unique_names

_KEEPS_ITS_DIGITS = re.compile(r"0\d+|\d{16,}")
_FIRST_ROWS, _LONGEST_UNIT = 50, 80


class Layout(NamedTuple):
    shape: Shape
    places: list[int]  # the fields that are columns; empty margins are not, and a header may name more than rows have
    names: list[str]
    units: dict[str, str]
    is_numeric: list[bool]
    header: list[Line]  # the line of names and that of units, where there are any
    above: list[Line]  # all lines above the first row
    first: Line


def layout_of(lines: list[Line], shape: Shape, options: Reading) -> Layout:
    """`lines` are the first ones of the file, without those that are empty or damaged."""
    usable = [line for line in lines if line.number > options.skip_lines]
    names_line = _names_line(lines, usable, shape, options)
    below = [line for line in usable if names_line is None or line > names_line]
    if not (rows := from_first_row(below, shape, has_names=names_line is not None)):
        raise NoRowsError
    above = [line for line in lines if line < rows[0]]
    _require_separate_values(above, rows, shape, options)

    titles = _titles(names_line, shape) if names_line else [""] * shape.width
    places = _places(titles, rows, shape)
    names = unique_names([titles[place] for place in places]) if names_line else default_names(len(places))
    header, units = [names_line] if names_line else [], dict[str, str]()
    for line in (line for line in above if header and line.number > max(header[0].number, options.skip_lines)):
        is_usable = len(cells := header_cells(line, shape)) in (shape.width, len(titles))
        is_remark = line.may_be_comment and not header[0].may_be_comment
        if is_usable and not is_remark and (units := _units(names, cells[places[0] :], shape)):
            header.append(line)
            break

    first_rows = [cells for line in rows[:_FIRST_ROWS] if len(cells := shape.dialect.cells(line.text)) == shape.width]
    is_numeric = [
        shape.kinds[place : place + 1] == [NUMBER]
        and name not in options.as_text
        and not _holds_states(name, place, rows, shape)
        and not _is_key(name, shape.columns[place] + [cells[place] for cells in first_rows], shape)
        for place, name in zip(places, names, strict=True)
    ]
    return Layout(shape, places, names, units, is_numeric, header, above, rows[0])


def _names_line(lines: list[Line], usable: list[Line], shape: Shape, options: Reading) -> Line | None:
    if options.header_line is not None:
        for line in (line for line in lines if options.header_line in line.numbers):
            if (count := len(header_cells(line, shape))) < shape.width - 1:
                raise ValueError(
                    f"line {line.number} names {count} of the rows' {shape.width} fields. Give --header-line "
                    "the line that names each column, or pass --no-header instead."
                )
            return line
        raise ValueError(f"--header-line names line {options.header_line}, which is empty or past the end.")
    if options.header is False:
        return None
    if names := find_names(usable, shape):
        return names
    rows = from_first_row(usable, shape, has_names=False)
    if options.header is None and rows and _counts_columns(rows[:2], shape):
        raise ValueError(
            f"line {rows[0].number} rises in even steps, as the numbers or wavelengths of columns do: pass --header "
            "if these are names, or --no-header if they are data."
        )
    return rows[0] if options.header and rows else None


def _counts_columns(rows: list[Line], shape: Shape) -> bool:
    def is_even(cells: list[str]) -> bool:
        if not all(map(shape.dialect.is_number, cells)):
            return False
        steps = np.diff([float(with_plain_sign(cell.replace(",", "."))) for cell in cells])
        return len(steps) > 3 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=0.05))

    first, *others = (shape.under(NUMBER, shape.dialect.cells(line.text)) for line in rows)
    first = first if any(first[:1]) else first[1:]
    is_count = len(first) > 1 and first == [str(number) for number in range(len(first))]
    is_count |= shape.kinds[0] == WORD and _are_channel_numbers(first) and not any(map(_are_channel_numbers, others))
    return is_count or (is_even(first) and not any(map(is_even, others)))


def _are_channel_numbers(cells: list[str]) -> bool:
    return len(cells) > 2 and all(map(str.isdecimal, cells)) and bool((np.diff(list(map(float, cells))) == 1).all())


def _require_separate_values(above: list[Line], rows: list[Line], shape: Shape, options: Reading) -> None:
    """Under one name, 1,5 may be one number. It is two if the first cells count the rows."""
    if shape.width != 2 or not above or len(shape.dialect.cells(above[-1].text)) != 1 or options.header is False:
        return
    matches = [re.fullmatch(r"(-?\d+)(,\d+| \d{3})", line.text) for line in rows[len(rows) // 2 :]]
    starts = [int(match[1]) for match in matches if match]
    if all(matches) and not (len(starts) > 1 and (np.diff(starts) == 1).all() and starts[0] > 1):
        raise ValueError(
            f"line {rows[0].number}: {rows[0].text[:40]!r} may be two values, or one with a decimal comma or a space "
            "in it, as the line above has one name. Pass --no-header if they are two, or write decimal points and no "
            "spaces if it is one."
        )


def _titles(line: Line, shape: Shape) -> list[str]:
    """If one name is lacking and the first field can label the rows, it is that one's, as R writes it."""
    if len(cells := header_cells(line, shape)) >= shape.width:
        return cells
    is_named = shape.kinds[0] == STAMP != shape.kinds[1] and TIME_NAME.search(cells[0])
    return ["", *cells] if shape.has_row_labels and not is_named else [*cells, ""]


def _places(titles: list[str], rows: list[Line], shape: Shape) -> list[int]:
    in_use = {place for place, title in enumerate(titles) if title or any(shape.columns[place : place + 1])}
    if not {0, shape.width - 1} <= in_use:
        data = (shape.dialect.cells(line.text) for line in rows if not line.may_be_comment)
        in_use |= {place for cells in data if len(cells) == shape.width for place, cell in enumerate(cells) if cell}
    return list(range(min(in_use), max(in_use) + 1))


def _units(names: list[str], cells: list[str], shape: Shape) -> dict[str, str]:
    """A line of settings, such as each sensor's limit, gives none. Nor does a rule of dashes."""
    if any(shape.kind_of(cell) == NUMBER and cell != "1" for cell in cells):
        return {}
    units = (re.sub(r"^[\[(](.*)[\])]$", r"\1", " ".join(cell.split())).strip() for cell in cells)
    return {name: unit[:_LONGEST_UNIT] for name, unit in zip(names, units, strict=False) if unit.strip("-=_")}


def _holds_states(name: str, place: int, rows: list[Line], shape: Shape) -> bool:
    """The values of a long table are words for a tag such as a pump's state. Pivoting sorts that out."""
    cells = (cell for line in rows for cell in shape.dialect.cells(line.text)[place : place + 1])
    return VALUE_NAME.fullmatch(name) is not None and WORD in shape.kinds and WORD in map(shape.kind_of, cells)


def _is_key(name: str, cells: list[str], shape: Shape) -> bool:
    """Such a column is kept as it is written, with its leading zeros and all its digits."""
    cells = [cell for cell in cells if cell.lower() not in shape.missing]
    if all(map(str.isdecimal, cells)):
        return is_named_as_key(name) or any(map(_KEEPS_ITS_DIGITS.fullmatch, cells))
    return is_named_as_key(name) and not all(map(shape.dialect.is_number, cells))
