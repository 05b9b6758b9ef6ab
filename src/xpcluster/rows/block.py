"""Some consecutive rows, on the device and with the engine that work on them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xpcluster.backend.arrays import Array, Place
from xpcluster.engine.protocols import Engine

# One value for each row, block by block. Algorithms pass it back to `Rows` and never look inside.
Column: TypeAlias = Sequence[Any]


class Block:
    """A function of a block may run in another process, so it takes its place and engine from here."""

    def __init__(self, values: Array, weights: Array | None, start: int, engine: Engine) -> None:
        self._values, self.weights, self.start, self.engine = values, weights, start, engine
        self.place, self.n_rows = Place.of(values), values.shape[0]

    @property
    def values(self) -> Array:
        return self._values

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights
