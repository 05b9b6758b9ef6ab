"""Rows that are read a block at a time, and copied to the device if that is not the host."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, to_host
from xpcluster.distances import Distance
from xpcluster.engine.protocols import Engine
from xpcluster.rows import sources
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block, Column
from xpcluster.rows.sources import Source
from xpcluster.rows.tracker import RowTracker, StreamingTracker
from xpcluster.runtime import memory, scratch
from xpcluster.runtime.workload import LIGHT, STATE_BYTES, WORKING_COPIES, Workload, usable_bytes

DEVICE_BLOCK_BYTES = 1 << 28
_BOUNDS_SHARE = 1 / 8  # A tracker's bounds may take this share of the rows' bytes.


class _LazyBlock(Block):
    """Its values are fetched only if a function asks for them."""

    def __init__(self, fetch: Callable[[], Array], weights: Array, span: slice, engine: Engine, place: Place) -> None:
        self._fetch, self.weights, self.engine, self.place = fetch, weights, engine, place
        self.start, self.n_rows = span.start, span.stop - span.start

    @cached_property
    def values(self) -> Array:
        return self._fetch()


class StreamedRows(Rows):
    def __init__(
        self, source: Source, place: Place, engine: Engine, weights: Array | None, workload: Workload = LIGHT
    ) -> None:
        self._source, self.place, self.engine, self._weights = source, place, engine, weights
        (self.n_rows, self.n_columns), self.is_weighted = source.shape, weights is not None
        self.dtype = getattr(place.xp, source.dtype.name)
        self._changes: list[Callable[[Block], Array]] = []
        self._resident: Array = None  # The first block, if it stays on the device.
        most = sources.BLOCK_BYTES
        if not place.is_host:  # A block and all that the job makes of it take a quarter of the usable memory.
            share = source.nbytes / workload.n_bytes(source) / 4
            most = min(DEVICE_BLOCK_BYTES, int(usable_bytes(memory.free_bytes(place)) * share))
        self._step = source.block_rows(most)
        self._starts = [*range(0, self.n_rows, self._step), self.n_rows]
        spare = memory.free_bytes(place) / 2 / self.n_rows - STATE_BYTES
        self._streaming_engine = engine.for_streams(
            max(min(max(source.row_bytes * _BOUNDS_SHARE, STATE_BYTES), spare), 0)
        )

    def joined(self, column: Column) -> Array:
        return np.concatenate([to_host(part) for part in column])

    def output(self, function: Callable[[Block], Array], width: int | None) -> Array:
        shape, dtype = ((self.n_rows,), np.int32) if width is None else ((self.n_rows, width), f"float{self.bits}")
        return self._fill(scratch.empty(shape, dtype), function)

    def persist(self) -> Rows:
        """On the host, all rows go into one mapped file. On a device, as many as fit stay in its memory."""
        if not self.place.is_host:
            return self._partly_resident()
        return self if (array := self._on_host()) is None else Rows([array], self._streaming_engine, self._weights)

    def in_memory(self) -> Rows:
        sources.require_memory_to_load(self._source)
        values = self._fill(self.place.empty((self.n_rows, self.n_columns), self.dtype), lambda block: block.values)
        return Rows([values], self.engine, self._weights)

    def with_values(self, function: Callable[[Block], Array]) -> Rows:
        result, first = copy.copy(self), self._probe(function)
        result._changes, result.n_columns, result.dtype = [*self._changes, function], first.shape[1], first.dtype
        return result

    def tracker(self, distance: Distance | None = None) -> RowTracker:
        return StreamingTracker(self._each_block, distance)

    def take(self, indices: HostArray, column: Column | None = None) -> Array:
        if column is None and isinstance(self._source.array, np.ndarray):
            return self._changed(self.place.put(self._source.read(indices)), 0)
        return super().take(indices, column)

    def _each_block(self) -> Iterator[Block]:
        """While one block is worked on, another thread reads the next and copies it to the device."""
        all_spans, coming = [slice(*ends) for ends in pairwise(self._starts)], dict[int, Future[Array]]()

        def order(number: int) -> Future[Array]:
            span = all_spans[number]
            receive = self.place.receiver((span.stop - span.start, self._source.shape[1]), self._source.dtype)
            return reader.submit(lambda: receive(self._source.read(span)))

        def fetch(number: int) -> Array:
            if self.place.is_host and self._source.is_ready:  # There is nothing to read ahead.
                return self._changed(self._source.read(all_spans[number]), all_spans[number].start)
            is_resident = number == 0 and self._resident is not None
            own = None if is_resident else coming.pop(number, None) or order(number)
            coming.clear()
            if number + 1 < len(all_spans):
                coming[number + 1] = order(number + 1)
            return self._resident if own is None else self._changed(own.result(), all_spans[number].start)

        with ThreadPoolExecutor(1) as reader:
            for number, span in enumerate(all_spans):
                engine = self.engine if number == 0 and self._resident is not None else self._streaming_engine
                weights = None if self._weights is None else self._weights[span]
                yield _LazyBlock(partial(fetch, number), weights, span, engine, self.place)

    def _changed(self, values: Array, start: int) -> Array:
        for change in self._changes:
            values = change(Block(values, None, start, self.engine))
        return values

    def _fill(self, result: Array, function: Callable[[Block], Array]) -> Array:
        """Fills `result` with `function` of the leading blocks."""
        for block in self._each_block():
            if block.start < result.shape[0]:
                result[block.start : block.start + block.n_rows, ...] = Place.of(result).put(function(block))
        return result

    def _on_host(self) -> HostArray | None:
        """All rows decoded once, into a mapped file or into memory, or None if neither can hold them.

        Decoding at every pass would take many times as long as the work.
        """
        if self._source.is_ready and not self._changes:
            return np.asarray(self._source.array)
        n_bytes = self.n_rows * self._row_bytes()
        if n_bytes > sources.BLOCK_BYTES and scratch.suits_disk(n_bytes):
            stack = scratch.Stack(self.n_columns, self.dtype, most_bytes=0)
            for block in self._each_block():
                stack.add(block.values)
            return stack.array()
        return self.whole() if scratch.suits_memory(n_bytes) else None

    def _partly_resident(self) -> Rows:
        result = copy.copy(self)
        if (array := StreamedRows(self._source, HOST, self.engine, None)._on_host()) is not None:
            result._source = Source(array)
        usable = usable_bytes(memory.free_bytes(self.place) - self.n_rows * STATE_BYTES)
        n_blocks = int(usable / WORKING_COPIES / self._row_bytes()) // self._step - 2  # Two more are in transit.
        if n_blocks > 0:
            count = min(n_blocks * self._step, self.n_rows)
            resident = result._fill(self.place.empty((count, self.n_columns), self.dtype), lambda block: block.values)
            result._resident, result._starts = resident, [0, *(start for start in self._starts if start >= count)]
        return result

    def _row_bytes(self) -> int:
        return self.n_columns * self.bits // 8
