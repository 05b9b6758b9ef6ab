"""Which rows can be given a cluster."""

import numpy as np

from xpcluster.backend.arrays import Array, block_rows, namespace, spans, to_host
from xpcluster.distances import Distance
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.gaps import Gaps
from xpcluster.workflows.auto.scaling import Scaled


def require_complete(table: Table, names: list[str], scaled: Scaled) -> None:
    """Names the first missing reading, if there is one. `names` are the table's, for the scaled columns."""
    rows = np.flatnonzero(scaled.is_blank | (scaled.repairs.missing_by_row > 0))[:1]
    if len(rows):
        name = names[to_host(scaled.gaps.mask(rows)).argmax()]
        raise missing_reading(table, rows[0], name)


def missing_reading(table: Table, row: int, name: str) -> ValueError:
    place = table.place(row, name)
    return ValueError(f"{place}: the reading is missing (NaN, infinite or a code), and filling is off.")


def usable_rows(table: Table, names: list[str], scaled: Scaled, distance: Distance | None) -> tuple[Array, Gaps]:
    """The scaled rows that have a reading, and a direction if the distance needs one.

    `distance` is None if it will be measured after a projection. A single reading that it cannot take is an error.
    """
    is_usable = ~scaled.is_blank
    if distance is not None:
        n, d = scaled.matrix.shape
        for span in spans(n, 8 * block_rows(scaled.matrix, d)):
            if (marks := distance.undefined_in(scaled.matrix[span, :])) is None:
                break
            if marks.ndim == 1:
                is_usable[span] &= ~to_host(marks)
            elif len(rows := np.flatnonzero(to_host(namespace(marks).any(marks, axis=1)) & is_usable[span])):
                name = names[to_host(marks[int(rows[0]), :]).argmax()]
                place = table.place(span.start + rows[0], name)
                raise ValueError(f"{place}: for the {distance.name} distance, {distance.reason}.")
    if is_usable.all():
        return scaled.matrix, scaled.gaps_and_outliers
    usable = np.flatnonzero(is_usable)
    return take_rows(scaled.matrix, usable), scaled.gaps_and_outliers.subset(usable)
