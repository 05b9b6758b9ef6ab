"""Finding the row and column that made a pass fail, for the error message."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from xpcluster.backend.arrays import HostArray, spans, to_host
from xpcluster.backend.checks import NotFiniteError
from xpcluster.distances.distance import UndefinedDistanceError
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block

_VALUES_AT_ONCE = 1 << 20

Cell = tuple[float, int, int]  # its value, row and column


@contextmanager
def naming_faults(rows: Rows, name: str = "X", first_row: int = 0) -> Iterator[None]:
    """No pass is spent on looking for NaN: the job's own first pass meets it, and it is named here."""
    try:
        yield
    except NotFiniteError:
        value, row, column = rows.reduce(_worst_cell, _worse)
        place = f"row {first_row + row}, column {column}"
        if not math.isfinite(value):
            raise ValueError(f"{name} contains {'NaN' if math.isnan(value) else 'infinity'} at {place}.") from None
        raise ValueError(
            "The values are too large to compute with: results overflow. "
            f"The largest in {name} is {value:g}, at {place}."
        ) from None
    except UndefinedDistanceError as error:
        found = (row for row in rows.map(partial(_first_equal, error.values)) if row is not None)
        unknown = f"x = {np.array2string(error.values, precision=4, threshold=6)}"
        raise ValueError(
            error.message.replace("{row}", next((f"row {first_row + row}" for row in found), unknown))
        ) from None


def _first_equal(values: HostArray, block: Block) -> int | None:
    for span in spans(block.n_rows, _VALUES_AT_ONCE // block.values.shape[1]):
        for row in np.flatnonzero((to_host(block.values[span, :]) == values).all(axis=1)):
            return block.start + span.start + row
    return None


def _worst_cell(block: Block) -> Cell:
    xp, d, worst = block.place.xp, block.values.shape[1], (0.0, block.start, 0)
    for span in spans(block.n_rows, _VALUES_AT_ONCE // d):
        values = xp.reshape(block.values[span, :], (-1,))
        index = int(xp.argmax(xp.where(xp.isnan(values), xp.full_like(values, xp.inf), xp.abs(values))))
        cell = float(to_host(values[index : index + 1])[0]), block.start + span.start + index // d, index % d
        worst = _worse(worst, cell)
    return worst


def _worse(first: Cell, second: Cell) -> Cell:
    """The first that is not finite, or else the larger."""
    return first if not math.isfinite(first[0]) or abs(first[0]) >= abs(second[0]) else second
