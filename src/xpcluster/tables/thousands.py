"""Refusing files in which 1,234 or 1.234 could be a decimal or a thousand times as much."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from xpcluster.tables.dialect import settles_decimal_comma, split_lines
from xpcluster.tables.layout import Layout
from xpcluster.tables.table import Table

_REMEDY = "Name the decimal mark with --decimal point or --decimal comma."
_SURELY_DECIMAL_POINT = re.compile(r"[-+]?(0?\.\d+|\d{4,}\.\d+|\d+\.(\d\d?|\d{4,}))([eE].*)?")


def with_settled_commas(batches: Iterable[tuple[str, int, int]], layout: Layout) -> Iterator[tuple[str, int, int]]:
    """A misread comma only changes a column's unit, unless some rows lack it. Then some number must settle it."""
    is_settled, odd, usual = not layout.shape.dialect.decimal_comma, None, layout.first.text.count(",")
    for text, start, count in batches:
        if not (is_settled := is_settled or settles_decimal_comma(text)) and odd is None:
            rows = filter(layout.shape.is_row, split_lines(text, start))
            odd = next((line for line in rows if line.text.count(",") != usual), None)
        yield text, start, count
    if odd and not is_settled:
        raise ValueError(
            f"lines {layout.first.number} and {odd.number} leave it ambiguous whether commas mark decimals "
            f"or thousands. {_REMEDY}"
        )


def require_settled_points(table: Table, layout: Layout) -> None:
    """Where commas are free to mark decimals, 2.910 among whole hundreds is more likely 2910."""
    shape = layout.shape
    if shape.dialect.delimiter not in (";", "\t", "|") or shape.dialect.decimal_comma:
        return
    if any(_SURELY_DECIMAL_POINT.fullmatch(cell) for cells in shape.columns for cell in cells):
        return
    for name, place in table.columns.items():
        sizes = np.abs(table.values[:, place])
        if not (has_point := sizes > np.floor(sizes)).any() or sizes[has_point].min() < 1 or np.nanmax(sizes) >= 1000:
            continue
        hundreds = sizes[~has_point & (sizes >= 100)]
        if len(np.unique(hundreds)) > 2 and np.median(hundreds) > 10 * np.median(sizes[has_point]):
            row = int(np.argmax(has_point))
            raise ValueError(
                f"{table.place(row, name)}: {table.values[row, place]:.3f} stands among whole numbers such as "
                f"{hundreds[0]:.0f}, so its point may mark thousands. {_REMEDY}"
            )
