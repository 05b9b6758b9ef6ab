"""Passes over a table with gaps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HOST, HostArray, cdiv, spans
from xpcluster.engine.cpu.kernels.jit import helper, kernel, read_only
from xpcluster.runtime import memory, scratch
from xpcluster.runtime.threads import run_all

_VALUES_PER_PART = 1 << 20
_WIDEST_SLAB = 64
_SAMPLE_ROWS = 1000

# The lines of a group's `rules`. A value beyond the limits is wild, and moves to the nearer bound.
LOW_LIMIT, HIGH_LIMIT, LOW_BOUND, HIGH_BOUND, FILL, SHIFT, FACTOR = range(7)


class Cells(NamedTuple):
    """A cell is missing if it is not finite, or is one of its column's `sentinels`."""

    values: HostArray
    columns: HostArray  # the places of the wanted ones
    sentinels: HostArray  # (any number, d), padded with NaN

    def parts(self, least_rows: int = 1) -> list[slice]:
        n = len(self.values)
        return list(spans(n, max(_VALUES_PER_PART // len(self.columns), cdiv(n, 16), least_rows)))

    def rows(self, which: slice | HostArray) -> "Cells":
        values = self.values[which] if isinstance(which, slice) else scratch.taken(self.values, which)
        return Cells(read_only(values), self.columns, self.sentinels)

    def select(self, which: HostArray) -> "Cells":
        return Cells(self.values, self.columns[which], self.sentinels.take(which, axis=1))

    def sample(self) -> HostArray:
        """Some evenly spaced rows, as `dense` gives them."""
        return self._replace(values=self.values[:: len(self.values) // _SAMPLE_ROWS + 1]).dense()

    def dense(self) -> HostArray:
        """A copy of the wanted columns in float64, with NaN for missing cells."""
        values = self.values[:, self.columns].astype(np.float64, copy=False)
        values[np.isinf(values)] = np.nan
        for sentinels in self.sentinels:
            values[values == sentinels] = np.nan
        return values

    def slabs(self) -> Iterator[tuple[int, "Cells"]]:
        """A few columns at a time, and the first one's number. Fetching one would read as much of a file as these."""
        step = min(max(memory.free_bytes(HOST) // 64 // len(self.values), 1), _WIDEST_SLAB)
        for span in spans(len(self.columns), step):
            values = self.values.take(self.columns[span], axis=1)
            yield span.start, Cells(values, np.arange(values.shape[1]), self.sentinels[:, span])

    def each_column(self) -> Iterator[HostArray]:
        return (slab.column(j) for _, slab in self.slabs() for j in slab.columns)

    def column(self, index: int) -> HostArray:
        values = self.values[:, self.columns[index]].astype(np.float64)
        values[~np.isfinite(values) | np.isin(values, self.sentinels[:, index])] = np.nan
        return values


class Rules(NamedTuple):
    tables: HostArray  # (groups, 7, d)
    groups: HostArray  # each row's

    def rows(self, span: slice) -> "Rules":
        return Rules(self.tables, self.groups[span])


def class_extremes(cells: Cells, n_classes: int) -> tuple[HostArray, HostArray, HostArray]:
    """Each column's least and greatest value among the rows of each remainder, and its number of readings.

    The extremes are infinite where there is no reading.
    """

    def extremes(span: slice) -> tuple[HostArray, HostArray]:
        found, counts = np.full((2, n_classes, len(cells.columns)), np.inf), np.zeros(len(cells.columns), np.int64)
        _extremes(cells.rows(span), span.start, found, counts)
        return found, counts

    found, counts = zip(*run_all(extremes, cells.parts(64 * n_classes)), strict=True)
    least, negated = np.minimum.reduce(found)
    return least, -negated, np.add.reduce(counts)


def moments_by_label(cells: Cells, rules: Rules, labels: HostArray, k: int) -> tuple[HostArray, ...]:
    """Each label's count, mean and standard deviation in each column, of the values that are not wild.

    Rows labelled −1 are passed over. With no value, mean and deviation are NaN.
    """

    def sums(span: slice) -> HostArray:
        found = np.zeros((4, k, len(cells.columns)))
        _add_moments(cells.rows(span), rules.rows(span), labels[span], found)
        return found

    counts, origins, offsets, squares = np.stack(run_all(sums, cells.parts(64 * k)), axis=1)
    with np.errstate(all="ignore"):
        shifts, count = offsets / np.maximum(counts, 1), counts.sum(axis=0)
        origin = np.take_along_axis(origins, counts.argmax(axis=0)[None], axis=0)[0]
        means = np.where(counts > 0, origins - origin + shifts, 0)
        mean = (means * counts).sum(axis=0) / count
        scatter = (squares - shifts * offsets + counts * (means - mean) ** 2).sum(axis=0)
        return count, origin + mean, np.sqrt(np.abs(scatter) / count)


def cleaned(cells: Cells, rules: Rules, dtype: str) -> tuple[HostArray, HostArray, HostArray]:
    """The scaled matrix; and how many cells were missing and wild, as (2, N) by row and (2, d) by column."""
    n, d = len(cells.values), len(cells.columns)
    result, by_row = scratch.empty((n, d), dtype), np.zeros((n, 2), np.int32)

    def clean(span: slice) -> HostArray:
        by_column = np.zeros((2, d), np.int64)
        _clean(cells.rows(span), rules.rows(span), result[span], by_row[span], by_column)
        return by_column

    return result, by_row.T, np.add.reduce(run_all(clean, cells.parts()))


@helper
def _reading(cells: Cells, row: int, j: int) -> float:
    value: float = np.float64(cells.values[row, np.uintp(cells.columns[j])])
    for i in range(len(cells.sentinels)):
        value = np.nan if value == cells.sentinels[i, j] else value
    return value + (value - value)  # infinity becomes NaN


@kernel
def _extremes(cells: Cells, first: int, found: HostArray, counts: HostArray) -> None:
    for row in range(len(cells.values)):
        least, negated = found[0, (first + row) % found.shape[1]], found[1, (first + row) % found.shape[1]]
        for j in range(cells.columns.size):
            value = _reading(cells, row, j)
            least[j] = value if value < least[j] else least[j]
            negated[j] = -value if -value < negated[j] else negated[j]
            counts[j] += value == value


@kernel
def _add_moments(cells: Cells, rules: Rules, labels: HostArray, found: HostArray) -> None:
    """Sums are taken about the first value that each label meets."""
    for row, label in enumerate(labels):
        counts, origins, offsets, squares = found[0, label], found[1, label], found[2, label], found[3, label]
        table = rules.tables[rules.groups[row]]
        for j in range(cells.columns.size if label >= 0 else 0):
            value = _reading(cells, row, j)
            if table[LOW_LIMIT, j] <= value <= table[HIGH_LIMIT, j]:
                origins[j] = origins[j] if counts[j] else value
                counts[j] += 1
                offsets[j] += value - origins[j]
                squares[j] += (value - origins[j]) * (value - origins[j])


@kernel
def _clean(cells: Cells, rules: Rules, result: HostArray, by_row: HostArray, by_column: HostArray) -> None:
    for row, group in enumerate(rules.groups):
        table = rules.tables[group]
        for j in range(cells.columns.size):
            value = _reading(cells, row, j)
            if not table[LOW_LIMIT, j] <= value <= table[HIGH_LIMIT, j]:
                kind = 1 if value == value else 0
                value = min(max(value, table[LOW_BOUND, j]), table[HIGH_BOUND, j]) if kind else table[FILL, j]
                by_row[row, kind] += 1
                by_column[kind, j] += 1
            result[row, j] = (value - table[SHIFT, j]) * table[FACTOR, j]
