"""A matrix as consecutive blocks of rows on one device."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine.gradient_tracker import GradientTracker
from xpcluster.engine.protocol import Engine, Moments
from xpcluster.rows.tracker import RowTracker

T = TypeVar("T")

# One value for each row, block by block. Algorithms pass it back to `Rows` and never look inside.
Column: TypeAlias = Sequence[Array]


class Block(NamedTuple):
    values: Array
    weights: Array | None
    start: int

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.values.shape[0])

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights


class Rows:
    def __init__(self, arrays: Sequence[Array], engine: Engine, weights: Array | None = None) -> None:
        arrays = [array for array in arrays if array.shape[0]]
        self.engine, self.place, self.dtype = engine, Place.of(arrays[0]), arrays[0].dtype
        self._starts = list(accumulate((array.shape[0] for array in arrays), initial=0))
        self.n_rows, self.n_columns = self._starts[-1], arrays[0].shape[1]
        self._weights, self.is_weighted = weights, weights is not None
        self._blocks = [
            Block(array, None if weights is None else weights[start:stop], start)
            for array, start, stop in zip(arrays, self._starts, self._starts[1:], strict=False)
        ]

    def map(self, function: Callable[..., T], *columns: Column) -> Iterator[T]:
        """Lazily, `function(block, *that block's part of each column)`."""
        return map(function, self._blocks, *columns)

    def reduce(self, function: Callable[..., T], combine: Callable[[T, T], T], *columns: Column) -> T:
        return functools.reduce(combine, self.map(function, *columns))

    def column(self, function: Callable[..., Array], *columns: Column) -> Column:
        """`map`, computed now and kept."""
        return list(self.map(function, *columns))

    def gather(self, parts: Iterable[Array]) -> Array:
        """One array from each block's."""
        parts = list(parts)
        return parts[0] if len(parts) == 1 else self.place.xp.concat(parts)

    @property
    def backend(self) -> str:
        """The ``backend=`` that keeps these rows on their device and engine."""
        return ("numpy" if self.place.is_host else "auto") + "+portable" * (self.engine.name == "portable")

    def whole(self) -> Array:
        """All rows in one array, for methods that pair each with every other."""
        return self.gather(block.values for block in self._blocks)

    def take(self, indices: HostArray, column: Column | None = None) -> Array:
        """The rows with these numbers, or their entries in `column`."""
        xp, put = self.place.xp, self.place.put
        parts = [block.values for block in self._blocks] if column is None else column
        if len(parts) == 1:
            return self.engine.take(parts[0], indices) if column is None else xp.take(parts[0], put(indices), axis=0)
        owners = np.searchsorted(self._starts, indices, side="right") - 1
        taken = [
            xp.take(parts[owner], put(indices[owners == owner] - self._starts[owner]), axis=0)
            for owner in np.unique(owners)
        ]
        return xp.take(xp.concat(taken), put(np.argsort(np.argsort(owners, kind="stable"))), axis=0)

    def sample(self, masses: Column, draws: HostArray) -> HostArray:
        """A row number for each uniform draw, with chance in proportion to its mass; none if all are zero."""
        xp = self.place.xp
        largest = [require_finite(float(xp.max(part))) for part in masses]
        if not max(largest):
            return np.empty(0, np.int64)
        # Whole numbers add up the same in any order; a GPU's running sum of floats does not.
        unit = 2.0 ** (62 - self.n_rows.bit_length())
        ends = [xp.cumulative_sum(xp.astype(part / max(largest) * unit, xp.int64)) for part in masses]
        offsets = list(accumulate((int(part[-1]) for part in ends), initial=0))
        targets = np.minimum((draws * offsets[-1]).astype(np.int64), offsets[-1] - 1)
        passed = (
            xp.searchsorted(part, self.place.put(targets - offset), side="right")
            for part, offset in zip(ends, offsets, strict=False)
        )
        return functools.reduce(np.add, map(to_host, passed))

    def host_weights(self) -> HostArray:
        return np.ones(self.n_rows) if self._weights is None else to_host(self._weights)

    def moments(self) -> Moments:
        return self.reduce(lambda block: self.engine.moments(block.values, block.weights), Moments.merge)

    def tracker(self) -> RowTracker:
        return RowTracker(self.column(lambda block: self.engine.tracker(block.values, block.weights)))

    def gradient_tracker(self, distance: Distance) -> RowTracker:
        """For rows that are the distance's images."""
        return RowTracker(self.column(lambda block: GradientTracker(self.engine, distance, *block[:2])), distance)

    def subset(self, indices: HostArray) -> "Rows":
        """The rows with these rising numbers, and their weights."""
        if len(indices) == self.n_rows:
            return self
        weights = None if self._weights is None else self.place.xp.take(self._weights, self.place.put(indices))
        return Rows([self.take(indices)], self.engine, weights)

    def with_values(self, function: Callable[[Array], Array]) -> "Rows":
        """The same rows and weights, with `function` of each block's values."""
        return Rows(self.column(lambda block: function(block.values)), self.engine, self._weights)
