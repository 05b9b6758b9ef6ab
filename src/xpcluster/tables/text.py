"""Numbers in text, under any titles and names. The file is read once, so it may be a pipe."""

import csv
import re
import warnings
from itertools import chain, islice
from pathlib import Path

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.dialect import MISSING, Dialect, Line, content_lines

_SAMPLE_LINES = 200
_BATCH_CHARACTERS = 1 << 23


def read_text(path: Path, header: bool | None) -> HostArray:
    from xpcluster.tables.body import parse_body

    # Only digits matter, so a name in another encoding does no harm.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, _SAMPLE_LINES)) + file.readlines(_BATCH_CHARACTERS)
        sample = list(islice(content_lines(head, 1, []), _SAMPLE_LINES))
        if not sample:
            raise ValueError("it has no rows.")
        if any("\0" in line.text for line in sample):
            raise ValueError("it is binary or UTF-16. Use .npy, .npz, or text saved as UTF-8 (in a spreadsheet: CSV).")
        try:
            dialect = Dialect.of(sample)
            above = sample[: _count_above_data(sample, dialect, header)]
            names, first = dialect.cells(above[-1].text) if above else [], sample[len(above)]
            batches = chain([head[first.number - 1 :]], iter(lambda: file.readlines(_BATCH_CHARACTERS), []))
            X, dropouts = parse_body(batches, first, dialect, names)
        except csv.Error as error:
            raise ValueError(f"it is not a table of numbers ({error}).") from None

    if len(names) == 1 and X.shape[1] == 2 and re.fullmatch(r"-?\d+(,\d+| \d{3})", first.text) and not _counts(X[:, 0]):
        raise ValueError(
            f"line {first.number}: {first.text!r} may be two values, or one with a decimal comma or a space in it, "
            "as the line above has one name. Write plain numbers with decimal points, or name both columns."
        )
    if len(above) > 1:
        _note(f"lines {above[0].number} to {above[-1].number} are taken as titles, names or units, not as data.")
    if dropouts:
        _note(
            f"{len(dropouts)} rows have no values, the first on line {dropouts[0]}; they are left out and not counted."
        )
    if _starts_with_row_numbers(X, names):
        _note("the first column has no name and holds row numbers, so it is left out.")
        return X[:, 1:]
    return X


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _count_above_data(sample: list[Line], dialect: Dialect, header: bool | None) -> int:
    """Titles, then a line of names, then one of units. Whatever else comes first is data, readable or not."""
    width, n_named = len(dialect.cells(sample[-1].text)), 0
    for index, line in enumerate(sample):
        cells = dialect.cells(line.text)
        is_value = [dialect.number(cell) is not None or cell.lower() in MISSING for cell in cells]
        if not n_named and sum(map(bool, cells)) != width and cells[0] and not is_value[0]:
            continue  # a title
        if header is None and index == 0 and _counts_columns(cells):
            raise ValueError(
                f"line {line.number} reads 0, 1, ..., as pandas names unnamed columns: pass --header if these are "
                "names, or --no-header if they are data."
            )
        is_names = not n_named and (header or (header is None and not any(is_value)))
        is_units = n_named == 1 and not any(is_value) and not all(re.match(r"[-+.]?\d", cell) for cell in cells)
        if not (is_names or is_units):
            return index
        n_named += 1
    raise ValueError("it has no rows of numbers.")


def _counts_columns(cells: list[str]) -> bool:
    counted = cells if cells[0] else cells[1:]
    return len(counted) > 1 and counted == [str(number) for number in range(len(counted))]


def _starts_with_row_numbers(X: HostArray, names: list[str]) -> bool:
    """pandas and R give that column an empty name, or none."""
    if len(names) == X.shape[1] > 1 and not names[0] and all(names[1:]):
        return bool((X[:, 0] % 1 == 0).all())
    return len(names) == X.shape[1] - 1 > 0 and _counts(X[:, 0])


def _counts(column: HostArray) -> bool:
    return len(column) > 2 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())
