"""What runs on a worker: a chunk becomes a `Block`, and results go back as host arrays."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import reduce
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, namespace, to_host
from xpcluster.backend.checks import as_floats, checked_weights
from xpcluster.backend.choice import Backend
from xpcluster.engine import engine_for
from xpcluster.rows.base import Rows
from xpcluster.rows.block import Block
from xpcluster.rows.faults import naming_faults
from xpcluster.rows.placement import place_for
from xpcluster.runtime.threads import in_one_thread


class Recipe(NamedTuple):
    """How a chunk becomes a block."""

    backend: Backend
    on_cluster: bool  # On a cluster, each task has one core.
    changes: tuple[Callable[[Block], Array], ...] = ()

    def run(self, function: Callable[..., Any], start: int, chunk: Array, weights: Array | None, *parts: Any) -> Any:
        place = place_for(self.backend, chunk)
        with place.active(), np.errstate(all="ignore"), in_one_thread() if self.on_cluster else nullcontext():
            engine = engine_for(place, self.backend.portable)
            values = engine.in_row_order(place.put(as_floats(chunk, "X")))
            for change in self.changes:
                values = change(Block(values, None, start, engine))
            return function(Block(values, None if weights is None else place.put(weights), start, engine), *parts)


def run_together(recipe: Recipe, function: Callable[..., Any], collect: Callable[..., Any], *inputs: list[Any]) -> Any:
    """`collect` gets each chunk's first row and result."""
    return collect((own[0], recipe.run(function, *own)) for own in zip(*inputs, strict=True))


def combined(combine: Callable[[Any, Any], Any], results: Iterable[tuple[int, Any]]) -> Any:
    return reduce(combine, (result for _, result in results))


def fetched(function: Callable[..., Any], block: Block, *parts: Any) -> Any:
    return on_host(function(block, *parts))


def on_host(result: Any) -> Any:
    if isinstance(result, tuple):
        return getattr(type(result), "_make", tuple)(map(on_host, result))
    return to_host(result) if compat.is_array_api_obj(result) and not isinstance(result, np.generic) else result


def weights_of(start: int, chunk: Array) -> HostArray:
    return checked_weights(to_host(as_floats(chunk, "sample_weight")).astype(np.float64), start)


def where(recipe: Recipe, example: Array) -> tuple[str, str]:
    place = place_for(recipe.backend, example)
    with place.active():
        return place.name, engine_for(place, recipe.backend.portable).name


def output_of(chunk: Array, recipe: Recipe, function: Callable[[Block], Array], start: int, empty: Array) -> Array:
    """A lazy result is computed after its call has returned, so the task itself names a cell with NaN."""

    def named(block: Block) -> Array:
        with naming_faults(Rows([block.values], block.engine), first_row=block.start):
            return Place.of(chunk).put(function(block))

    return recipe.run(named, start, chunk, None) if chunk.shape[0] else empty


def like(example: Array, _: Block, part: Array) -> Array:
    return to_host(part) if isinstance(example, np.ndarray) else namespace(example).asarray(part)
