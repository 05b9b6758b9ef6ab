"""Passes over a table that has missing readings and outliers."""

from typing import NamedTuple, Protocol

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, fill_where, namespace
from xpcluster.runtime import scratch


class Readings(NamedTuple):
    """Some columns of a matrix. A reading is missing if it is not finite, or equals a code of its column."""

    values: Array  # The whole matrix, on any device. It is never changed.
    columns: HostArray  # The positions of the d columns in `values`.
    codes: HostArray  # Shape (any number, d), padded with NaN.

    @staticmethod
    def of(values: Array) -> "Readings":
        """All columns of a matrix, with no codes."""
        return Readings(values, np.arange(values.shape[1]), np.empty((0, values.shape[1])))

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], len(self.columns)

    def rows(self, which: slice | HostArray) -> "Readings":
        return self._replace(
            values=self.values[which, :] if isinstance(which, slice) else take_rows(self.values, which)
        )

    def select(self, which: HostArray) -> "Readings":
        """Some of the columns, without a copy."""
        return Readings(self.values, self.columns[which], self.codes.take(which, axis=1))

    def dense(self) -> Array:
        """A float64 copy of the columns, with NaN for each missing reading."""
        place = Place.of(self.values)
        xp = place.xp
        if len(self.columns) == 1:  # NumPy's `take` is slow for one column of a wide matrix.
            values = self.values[:, int(self.columns[0]) : int(self.columns[0]) + 1]
        else:
            values = xp.take(self.values, place.put(self.columns), axis=1)
        values = xp.astype(values, xp.float64, copy=False)
        is_missing = xp.isinf(values)
        for codes in self.codes:
            is_missing |= values == place.put(codes)
        return fill_where(values, is_missing, np.nan)


def take_rows(matrix: Array, rows: HostArray) -> Array:
    """A copy of these rows. On the host it goes to a temporary file if memory would not hold it."""
    place = Place.of(matrix)
    return scratch.taken(matrix, rows) if place.is_host else place.xp.take(matrix, place.put(rows), axis=0)


class Limits(NamedTuple):
    """A reading below `low` or above `high` is an outlier. Each is a host array of shape (groups, d)."""

    low: HostArray
    high: HostArray
    least: HostArray  # A low outlier is replaced by this value.
    greatest: HostArray  # A high outlier is replaced by this value.

    @staticmethod
    def none(n_columns: int) -> "Limits":
        """For one group, in which no reading is an outlier."""
        high = np.full((1, n_columns), np.inf)
        return Limits(-high, high, -high, high)


class Scales(NamedTuple):
    """A reading becomes (reading − shift) · factor. Each is a host array of shape (groups, d)."""

    fill: HostArray  # A missing reading is first replaced by this value.
    shift: HostArray
    factor: HostArray


class Repairs(NamedTuple):
    """How many readings were missing and how many were outliers, as host arrays."""

    missing_by_row: HostArray
    outliers_by_row: HostArray
    missing_by_column: HostArray
    outliers_by_column: HostArray


class LabelSums(NamedTuple):
    """Sums for each label and column, of shape (k, d). The origin lies among the readings, so few digits cancel."""

    counts: Array
    origins: Array
    offsets: Array  # Σ(x − origin)
    squares: Array  # Σ(x − origin)²

    def merge(self, other: "LabelSums") -> "LabelSums":
        """The sums of both sets of rows together."""
        xp = namespace(self.counts)
        origins = xp.where(self.counts > 0, self.origins, other.origins)
        gaps = fill_where(other.origins - origins, other.counts == 0, 0.0)
        offsets = other.offsets + other.counts * gaps
        squares = other.squares + gaps * (other.offsets + offsets)
        return LabelSums(self.counts + other.counts, origins, self.offsets + offsets, self.squares + squares)


class Cleaning(Protocol):
    """`groups` is a host vector that gives, for each row, its row of the limits and the scales."""

    def interleaved_extremes(self, readings: Readings, n_sets: int) -> tuple[Array, Array, Array]:
        """The least and greatest readings of each set of rows, as (n_sets, d), and each column's number of readings.

        Row i belongs to set i mod `n_sets`. Where a set has no reading, the least is +∞ and the greatest is −∞.
        """

    def label_sums(self, readings: Readings, limits: Limits, groups: HostArray, labels: HostArray, k: int) -> LabelSums:
        """The sums of the readings that are neither missing nor outliers. Rows labelled −1 are skipped."""

    def clean(
        self, readings: Readings, limits: Limits, scales: Scales, groups: HostArray, dtype: str
    ) -> tuple[Array, Repairs]:
        """A new scaled matrix, in which outliers and missing readings are replaced."""
