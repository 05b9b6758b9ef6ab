"""From a checked matrix to `Rows` on the right device, and from a failed pass back to the cell at fault."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, spans, to_host
from xpcluster.backend.checks import NotFiniteError
from xpcluster.backend.choice import Backend
from xpcluster.distances.distance import UndefinedDistanceError
from xpcluster.engine import engine_for
from xpcluster.rows.blocks import Block, Rows


@contextmanager
def open_rows(X: Array, weights: HostArray | None, backend: str, work: float, name: str = "X") -> Iterator[Rows]:
    """X's rows, with their device active. `work` is the job's multiply-adds for each value.

    No pass is spent on looking for NaN: the job's own first pass meets it, and it is named here.
    """
    choice = Backend.parse(backend)
    place = choice.place_for(X, work)
    with place.active(), np.errstate(all="ignore"):
        engine = engine_for(place, choice.portable)
        rows = Rows(split(engine.in_row_order(place.put(X))), engine, None if weights is None else place.put(weights))
        try:
            yield rows
        except NotFiniteError:
            raise ValueError(_name_the_cell(rows, name)) from None
        except UndefinedDistanceError as error:
            raise ValueError(error.message.replace("{row}", _name_the_row(rows, error.values))) from None


def split(X: Array) -> list[Array]:
    """An array in memory is one block."""
    return [X]


def _name_the_row(rows: Rows, values: HostArray) -> str:
    for block in rows.map(lambda block: block):
        for span in spans(block.values.shape[0], (1 << 22) // rows.n_columns):
            for row in np.flatnonzero((to_host(block.values[span, :]) == values).all(axis=1)):
                return f"row {block.start + span.start + row}"
    return f"x = {np.array2string(values, precision=4, threshold=6)}"


def _name_the_cell(rows: Rows, name: str) -> str:
    xp, d = rows.place.xp, rows.n_columns

    def worst_cells(block: Block) -> Iterator[tuple[float, int, int]]:
        for span in spans(block.values.shape[0], (1 << 22) // d):
            values = xp.reshape(block.values[span, :], (-1,))
            sizes = xp.where(xp.isnan(values), xp.full_like(values, xp.inf), xp.abs(values))
            index = int(xp.argmax(sizes))
            yield float(to_host(values[index : index + 1])[0]), block.start + span.start + index // d, index % d

    cells = [cell for found in rows.map(worst_cells) for cell in found]
    for value, row, column in cells:
        if not math.isfinite(value):
            return f"{name} contains {'NaN' if math.isnan(value) else 'infinity'} at row {row}, column {column}."
    value, row, column = max(cells, key=lambda cell: abs(cell[0]))
    return (
        "The values are too large to compute with: results overflow. "
        f"The largest in {name} is {value:g}, at row {row}, column {column}."
    )
