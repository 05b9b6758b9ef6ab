"""`Rows` whose blocks are Dask's chunks. Small arrays are NumPy's, in the calling process."""

import copy
import functools
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from xpcluster.backend.arrays import HOST, Array, spans
from xpcluster.backend.checks import float_type, require_some_weight
from xpcluster.backend.choice import Backend
from xpcluster.distances import Distance
from xpcluster.engine import engine_for
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block, Column
from xpcluster.rows.dask import tasks, tracker
from xpcluster.rows.dask.arrays import beside
from xpcluster.rows.dask.schedulers import current_scheduler
from xpcluster.rows.sources import require_memory_to_load
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime import scratch

T = TypeVar("T")

_COMBINED_AT_ONCE = 32


class DaskRows(Rows):
    def __init__(self, X: Any, sample_weight: Any, backend: Backend) -> None:
        self._array, self._scheduler = X, current_scheduler()
        self._recipe = tasks.Recipe(backend, self._scheduler.is_cluster)
        self.place, self.engine, self.dtype = HOST, engine_for(HOST, backend.portable), float_type(X.dtype)
        (self.n_rows, self.n_columns), self.is_weighted = X.shape, sample_weight is not None
        self._filled = np.flatnonzero(X.chunks[0]).tolist()
        self._starts = list(accumulate(filter(None, X.chunks[0]), initial=0))
        self._chunks: Any = self._parts(X)
        self._homes: list[Any] = [None] * len(self._filled)
        self._trackers: list[str] = []  # Their names. Copies of these rows share the list.
        self._weights: Any = [None] * len(self._filled)
        if self.is_weighted:
            given = self.column_of(
                da.full(self.n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight"
            )
            self._weights = [dask.delayed(tasks.weights_of)(*pair) for pair in zip(self._starts, given, strict=False)]
            require_some_weight(any(dask.compute(*map(dask.delayed(np.any), self._weights))))

    def __reduce__(self) -> Any:
        raise TypeError("A function of a block must not refer to all the rows.")

    def __copy__(self) -> "DaskRows":
        result = object.__new__(DaskRows)
        vars(result).update(vars(self))
        return result

    def map(self, function: Callable[..., T], *columns: Column) -> Iterator[T]:
        parts = self._by_thread(partial(tasks.fetched, function), dict, *columns)
        return (
            result for _, result in sorted(item for part in self._scheduler.results(parts) for item in part.items())
        )

    def reduce(self, function: Callable[..., T], combine: Callable[[T, T], T], *columns: Column) -> T:
        """Results are combined in a fixed tree, so it does not matter which worker has which chunk."""
        if len(self._chunks) <= _COMBINED_AT_ONCE:
            return super().reduce(function, combine, *columns)
        return self._combined(self._by_chunk(partial(tasks.fetched, function), *columns), combine)

    def reduce_in_any_order(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        """Each thread combines its own chunks, so the scheduler's work and the network's do not grow with them."""
        return self._combined(self._by_thread(function, partial(tasks.combined, combine)), combine)

    def column(self, function: Callable[..., Array], *columns: Column) -> Column:
        return self._scheduler.stored(self._by_chunk(function, *columns))

    def column_of(self, values: Any, name: str = "labels") -> Column:
        return self._parts(beside(self._array, values, name))

    def joined(self, column: Column) -> Array:
        meta, name = self._meta(None), f"labels-{uuid.uuid4().hex}"
        # The labels must be computed now, while the workers still have their trackers.
        done = self._scheduler.finished(list(self.column(partial(tasks.like, meta), column)))
        parts = dict(zip(self._filled, done, strict=True))
        graph = {(name, number): parts.get(number, meta) for number in range(self._array.numblocks[0])}
        return da.Array(graph, name, self._array.chunks[:1], meta=meta)

    def output(self, function: Callable[[Block], Array], width: int | None) -> Array:
        X, meta, recipe = self._array, self._meta(width), self._recipe
        starts = list(accumulate(X.chunks[0], initial=0))

        def of_chunk(chunk: Array, block_id: Any = None) -> Array:
            return tasks.output_of(chunk, recipe, function, starts[block_id[0]], meta)

        shape = {"drop_axis": 1, "chunks": X.chunks[:1]} if width is None else {"chunks": (X.chunks[0], (width,))}
        return X.map_blocks(of_chunk, meta=meta, name=f"xpcluster-{uuid.uuid4().hex}", **shape)

    def persist(self) -> Rows:
        """Stores the chunks on the workers, or without a cluster in this process.

        If they do not fit its memory, each pass computes them again.
        """
        scheduler, result = self._scheduler, copy.copy(self)
        if not (scheduler.is_cluster or scratch.suits_memory(self.n_rows * self.n_columns * self.dtype.itemsize)):
            return self
        result._chunks = scheduler.stored(self._chunks)
        # Chunks that need no conversion are not stored again, as Dask would count their memory twice.
        if not all(result.map(lambda block, chunk: block.values is chunk, result._chunks)):
            result._chunks, result._recipe = (
                result.column(lambda block: block.values),
                self._recipe._replace(changes=()),
            )
        if self.is_weighted:
            result._weights = result.weights()
        result.find_homes()
        return result

    def find_homes(self) -> None:
        """Notes which worker has each chunk. Tasks are sent there, and so find the chunk's tracker too."""
        self._homes = self._scheduler.homes(self._chunks)

    def in_memory(self) -> Rows:
        require_memory_to_load(self._array)
        values = np.concatenate(list(self.map(lambda block: block.values)))
        return Rows([values], self.engine, self.whole_weights())

    def whole_weights(self) -> Array | None:
        return self.host_weights() if self.is_weighted else None

    def with_values(self, function: Callable[[Block], Array]) -> Rows:
        result, first = copy.copy(self), self._probe(function)
        result._recipe = self._recipe._replace(changes=(*self._recipe.changes, function))
        result.n_columns, result.dtype = first.shape[1], first.dtype
        return result

    def tracker(self, distance: Distance | None = None) -> RowTracker:
        self._trackers.append(uuid.uuid4().hex)
        return tracker.DaskTracker(self, distance, self._trackers[-1])

    def where(self) -> tuple[str, str]:
        return self._scheduler.results([self._scheduler.task(tasks.where, self._recipe, self._meta(1))])[0]

    def close(self) -> None:
        if self._trackers:
            self._scheduler.everywhere(tracker.discard, self._trackers)

    def _combined(self, parts: list[Any], combine: Callable[[T, T], T]) -> T:
        while len(parts) > _COMBINED_AT_ONCE:
            groups = (parts[span] for span in spans(len(parts), _COMBINED_AT_ONCE))
            parts = [self._scheduler.task(partial(functools.reduce, combine), group) for group in groups]
        return functools.reduce(combine, self._scheduler.results(parts))

    def _by_chunk(self, function: Callable[..., Any], *columns: Column) -> list[Any]:
        run = partial(self._recipe.run, function)
        return [self._scheduler.task(run, *inputs, home=home and home[0]) for home, inputs in self._inputs(*columns)]

    def _by_thread(self, function: Callable[..., Any], collect: Callable[..., Any], *columns: Column) -> list[Any]:
        """A task takes Dask some milliseconds, so chunks that lie together share one."""
        groups: dict[Any, list[Any]] = {}
        for home, inputs in self._inputs(*columns):
            groups.setdefault(home or (None, inputs[0]), []).append(inputs)
        run = partial(tasks.run_together, self._recipe, function, collect)
        return [
            self._scheduler.task(run, *map(list, zip(*group, strict=True)), home=home)
            for (home, _), group in groups.items()
        ]

    def _inputs(self, *columns: Column) -> Iterator[tuple[Any, list[Any]]]:
        for home, *inputs in zip(self._homes, self._starts[:-1], self._chunks, self._weights, *columns, strict=True):
            if all(part is not None for part in inputs[3:]):
                yield home, inputs

    def _parts(self, array: Any) -> list[Any]:
        return array.to_delayed().ravel()[self._filled].tolist()

    def _meta(self, width: int | None) -> Array:
        """An empty result, of the chunks' kind."""
        shape, dtype = ((0,), np.int32) if width is None else ((0, width), self.dtype)
        return np.empty_like(self._array._meta, dtype, shape=shape)
