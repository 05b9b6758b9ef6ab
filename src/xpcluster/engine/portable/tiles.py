"""Walking over a matrix of distances that is too large to hold."""

import math
from collections.abc import Callable

from xpcluster.backend.arrays import Array, Place, block_rows, spans


def tile_spans(X: Array, n_rows: int, n_columns: int) -> tuple[list[slice], list[slice]]:
    """Spans of rows and of columns whose tiles are of bounded size, and square if both sides are long."""
    values = 2 * block_rows(X, 1)
    side = math.isqrt(values)
    height = min(n_rows, max(side, values // n_columns))
    return list(spans(n_rows, height)), list(spans(n_columns, max(side, values // height)))


def least_of_rows(X: Array, n_rows: int, n_columns: int, tile: Callable[[slice, slice], Array]) -> tuple[Array, Array]:
    """The first column with each row's least value, and that value, where `tile(rows, columns)` gives values."""
    xp, (row_spans, column_spans) = Place.of(X).xp, tile_spans(X, n_rows, n_columns)
    columns, values = [], []
    for rows in row_spans:
        for span in column_spans:
            block = tile(rows, span)
            here, value = xp.argmin(block, axis=1) + span.start, xp.min(block, axis=1)
            if span.start == 0:
                column, least = here, value
            else:
                column, least = xp.where(value < least, here, column), xp.minimum(value, least)
        columns.append(column)
        values.append(least)
    return xp.concat(columns), xp.concat(values)
