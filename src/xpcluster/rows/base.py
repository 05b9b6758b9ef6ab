"""A matrix as consecutive blocks of rows. This class holds them in memory; its subclasses fetch them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import add
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, spans, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.distances import Distance
from xpcluster.engine import engine_for
from xpcluster.engine.protocols import Engine
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.rows.block import Block, Column
from xpcluster.rows.tracker import MemoryTracker, RowTracker

T = TypeVar("T")

_VALUES_PER_FETCH = 1 << 22


class Rows:
    """The rows and their weights. `place` and `engine` serve small arrays, such as centres and what `take` gives."""

    def __init__(self, arrays: Sequence[Array], engine: Engine, weights: Array | None = None) -> None:
        arrays = [array for array in arrays if array.shape[0]]
        self.engine, self.place, self.dtype = engine, Place.of(arrays[0]), arrays[0].dtype
        self._starts = list(accumulate((array.shape[0] for array in arrays), initial=0))
        self.n_rows, self.n_columns = self._starts[-1], arrays[0].shape[1]
        self._weights, self.is_weighted = weights, weights is not None
        self._blocks = [
            Block(array, None if weights is None else weights[start:stop], start, engine)
            for array, start, stop in zip(arrays, self._starts, self._starts[1:], strict=False)
        ]

    def map(self, function: Callable[..., T], *columns: Column) -> Iterator[T]:
        """Lazily calls `function` with each block and its part of each column. A part of None skips its block."""
        for block, *parts in zip(self._each_block(), *columns, strict=True):
            if all(part is not None for part in parts):
                yield function(block, *parts)

    def reduce(self, function: Callable[..., T], combine: Callable[[T, T], T], *columns: Column) -> T:
        return functools.reduce(combine, self.map(function, *columns))

    def column(self, function: Callable[..., Array], *columns: Column) -> Column:
        """Like `map`, but the results stay with their blocks, as a `Column`."""
        return list(self.map(function, *columns))

    def column_of(self, values: Any) -> Column:
        """The column for a host array that has a value for each row. Its parts stay on the host."""
        return [values[start:stop] for start, stop in pairwise(self._starts)]

    def joined(self, column: Column) -> Array:
        """The column as one array, to return to the user."""
        return column[0] if len(column) == 1 else self.place.xp.concat(list(column))

    def output(self, function: Callable[[Block], Array], width: int | None) -> Array:
        """`function` of each block as one array, for the user: int32 labels, or `width` columns in the rows' type."""
        return self.joined(self.column(function))

    def persist(self) -> "Rows":
        """The same rows, made ready for many passes. The blocks may differ, so earlier columns do not fit them."""
        return self

    def in_memory(self) -> "Rows":
        """The rows loaded into memory, for methods that cannot stream."""
        return self

    def in_one_block(self) -> "Rows":
        """The rows in memory as a single array."""
        rows = self.in_memory()
        return rows if len(rows._blocks) == 1 else Rows([rows.whole()], rows.engine, rows._weights)

    def host_engine(self) -> Engine:
        """The engine for host arrays. It is the portable one if the rows' own engine is."""
        return self.engine if self.place.is_host else engine_for(HOST, portable=self.engine.name == "portable")

    def off_gpu(self) -> "Rows":
        """Rows on a GPU are copied to the host. Any others stay where they are."""
        if self.place.gpu_index is None:
            return self
        return Rows([to_host(self.whole())], self.host_engine(), self.host_weights() if self.is_weighted else None)

    def with_values(self, function: Callable[[Block], Array]) -> "Rows":
        """The same rows and weights, with `function` of each block for its values."""
        return Rows(self.column(function), self.engine, self._weights)

    def tracker(self, distance: Distance | None = None) -> RowTracker:
        """A tracker for k-means, or for the gradients of `distance`. The rows must then be transformed for it."""
        return MemoryTracker(self._each_block, distance)

    def where(self) -> tuple[str, str]:
        """The names of the device and the engine that work on the blocks."""
        return self.place.name, self.engine.name

    def close(self) -> None:
        """Free what garbage collection would not."""

    @property
    def bits(self) -> int:
        """The number of bits in a value: 32 or 64."""
        return 32 if self.dtype == self.place.xp.float32 else 64

    @property
    def backend(self) -> str:
        """The ``backend=`` that keeps these rows on their device and engine."""
        return ("numpy" if self.place.is_host else "auto") + "+portable" * (self.engine.name == "portable")

    def whole(self) -> Array:
        """All rows in one array."""
        rows = self.in_memory()
        return rows.joined([block.values for block in rows._blocks])

    def whole_weights(self) -> Array | None:
        """All weights in one array in the rows' place, or None if the rows are unweighted."""
        return self._weights

    def take(self, indices: HostArray, column: Column | None = None) -> Array:
        """The rows with these numbers, or their entries in `column`."""
        xp, columns = self.place.xp, [] if column is None else [column]
        if len(self._starts) == 2:
            return next(self.map(_take, [indices], *columns))
        order = np.argsort(indices, kind="stable")
        taken = xp.concat(list(self.map(_take, _by_block(indices[order], self._starts), *columns)))
        return xp.take(taken, self.place.put(np.argsort(order)), axis=0)

    def subset(self, indices: HostArray) -> "Rows":
        """The rows with these rising numbers, and their weights, in memory."""
        if len(indices) == self.n_rows:
            return self.in_memory()
        return Rows([self.take(indices)], self.engine, self._weights_of(indices))

    def batches(self, indices: HostArray, size: int) -> Iterator[Block]:
        """The rows with these numbers, `size` at a time. Several batches are fetched together."""
        for fetch in spans(len(indices), max(_VALUES_PER_FETCH // self.n_columns // size, 1) * size):
            values, weights = self.take(indices[fetch]), self._weights_of(indices[fetch])
            for span in spans(values.shape[0], size):
                yield Block(values[span, :], None if weights is None else weights[span], 0, self.engine)

    def sample(self, masses: Column, draws: HostArray) -> HostArray:
        """A row number for each uniform draw, with a probability in proportion to the row's mass.

        The result is empty if all masses are zero.
        """
        largest = max(map(require_finite, self.map(lambda block, part: float(block.place.xp.max(part)), masses)))
        if not largest:
            return np.empty(0, np.int64)
        # Whole numbers add up the same in any order; a GPU's running sum of floats does not.
        unit = 2.0 ** (62 - self.n_rows.bit_length())

        def running_sums(block: Block, part: Array) -> Array:
            xp = block.place.xp
            return xp.cumulative_sum(xp.astype(part / largest * unit, xp.int64))

        def passed(block: Block, part: Array, targets: HostArray) -> HostArray:
            return to_host(block.place.xp.searchsorted(part, block.place.put(targets), side="right")) + block.start

        ends, order = self.column(running_sums, masses), np.argsort(draws, kind="stable")
        offsets = list(accumulate(self.map(lambda _, part: int(part[-1]), ends), initial=0))
        targets = np.minimum((draws[order] * offsets[-1]).astype(np.int64), offsets[-1] - 1)
        result = np.empty_like(order)
        result[order] = np.concatenate(list(self.map(passed, ends, _by_block(targets, offsets))))
        return result

    def weighted(self, column: Column) -> Column:
        return self.column(Block.weighted, column) if self.is_weighted else column

    def weights(self) -> Column:
        """The weights. The rows must be weighted."""
        return self.column(lambda block: block.weights)

    def host_weights(self) -> HostArray:
        if not self.is_weighted:
            return np.ones(self.n_rows)
        return np.concatenate(list(self.map(lambda block: to_host(block.weights))))

    def total_weight(self) -> float:
        return (
            self.reduce(lambda block: float(block.place.xp.sum(block.weights)), add)
            if self.is_weighted
            else self.n_rows
        )

    def moments(self) -> Moments:
        return self.reduce(lambda block: block.engine.moments(block.values, block.weights), Moments.merge)

    def _each_block(self) -> Iterator[Block]:
        return iter(self._blocks)

    def _weights_of(self, indices: HostArray) -> Array | None:
        return self.take(indices, self.weights()) if self.is_weighted else None

    def _probe(self, function: Callable[[Block], Array]) -> Array:
        """`function` of the first row, for its width and type."""
        return function(Block(self.take(np.zeros(1, np.intp)), None, 0, self.engine))


def _take(block: Block, indices: HostArray, part: Array = None) -> Array:
    if part is None:
        return block.engine.take(block.values, indices)
    return block.place.xp.take(part, block.place.put(indices), axis=0)


def _by_block(rising: HostArray, starts: list[int]) -> list[HostArray | None]:
    """The numbers in each block's range, counted from its start."""
    cuts = np.searchsorted(rising, starts)
    return [
        rising[low:high] - start if high > low else None
        for (low, high), start in zip(pairwise(cuts), starts, strict=False)
    ]
