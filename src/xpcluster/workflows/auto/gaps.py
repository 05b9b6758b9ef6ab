"""Where readings are missing, and arithmetic on the columns that a row has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, fill_where, namespace, spans
from xpcluster.distances.maths import maximum
from xpcluster.engine.protocols.cleaning import Limits, Readings


class Gaps(NamedTuple):
    """The mask of missing readings for the rows of a matrix. It is made in blocks, so that it takes no N × d array."""

    readings: Readings  # The whole table.
    rows: HostArray  # The table's row number for each row of the matrix.
    counts: HostArray  # How many readings each row of the matrix lacks.
    limits: Limits | None = None  # If given, outliers count as missing, unless their row has no other reading.
    groups: HostArray | None = None  # For each row of the table, its position in the limits.

    @property
    def incomplete(self) -> HostArray:
        """The positions of the rows that lack a reading."""
        return np.flatnonzero(self.counts)

    def subset(self, positions: HostArray) -> "Gaps":
        return self._replace(rows=self.rows[positions], counts=self.counts[positions])

    def mask(self, positions: HostArray) -> Array:
        """Marks the missing readings of these rows, on the table's device."""
        values = self.readings.rows(self.rows[positions]).dense()
        place = Place.of(values)
        is_missing = place.xp.isnan(values)
        if self.limits is None or self.groups is None:
            return is_missing
        low, high = (place.put(each[self.groups[self.rows[positions]]]) for each in self.limits[:2])
        is_unknown = is_missing | (values < low) | (values > high)
        return place.xp.where(place.xp.all(is_unknown, axis=1, keepdims=True), is_missing, is_unknown)

    def blocks(self, least_width: int = 1) -> Iterator[tuple[HostArray, Array]]:
        """The positions of some incomplete rows at a time, with their mask."""
        incomplete = self.incomplete
        for span in spans(len(incomplete), block_rows(self.readings.values, max(self.readings.shape[1], least_width))):
            yield incomplete[span], self.mask(incomplete[span])


def partial_squares(rows: Array, is_missing: Array, others: Array) -> Array:
    """The squared Euclidean distance from each float64 row to each of `others`, in the columns that the row has."""
    xp = namespace(rows)
    origin = xp.mean(others, axis=0)
    rows, others = fill_where(rows - origin, is_missing, 0.0), others - origin
    squares = xp.astype(~is_missing, xp.float64) @ (others * others).T - 2 * rows @ others.T
    return maximum(squares + xp.vecdot(rows, rows)[:, None], 0.0)


def put_rows(matrix: Array, positions: HostArray, values: Array) -> None:
    """`matrix[positions] = values`, for rising positions."""
    place = Place.of(matrix)
    values = place.put(values, matrix.dtype)
    if place.is_host:
        matrix[positions] = values
        return
    # The array API cannot assign by row numbers, so each block of the matrix is put together anew.
    step = block_rows(matrix, matrix.shape[1])
    for start in (np.unique(positions // step) * step).tolist():
        span = slice(start, min(start + step, matrix.shape[0]))
        first, last = np.searchsorted(positions, [span.start, span.stop]).tolist()
        sources = np.arange(span.stop - start)
        sources[positions[first:last] - start] = len(sources) + np.arange(last - first)
        both = place.xp.concat([matrix[span, :], values[first:last, :]])
        matrix[span, :] = place.xp.take(both, place.put(sources), axis=0)
