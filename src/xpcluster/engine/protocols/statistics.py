"""Means, scales and scatter matrices of columns."""

from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, namespace
from xpcluster.backend.checks import require_finite


class Moments(NamedTuple):
    """Total weight, float64 column means, and weighted sums of products of deviations from them."""

    weight: float
    mean: Array
    scatter: Array  # (d,) squares alone, or the (d, d) matrix
    rounding: float = 2.0**-52  # typical error of an entry, relative to its columns' spread

    @staticmethod
    def about(origin: Array, weight: float, offsets: Array, squares: Array) -> "Moments":
        """From Σw(x − origin) and Σw(x − origin)². With the heaviest row as origin, few digits cancel."""
        require_finite(float(namespace(squares).max(squares)))
        offset = offsets / (weight or 1)
        return Moments(weight, origin + offset, abs(squares - offset * offsets))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan's update)."""
        if not self.weight or not other.weight:
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = gap * gap if self.scatter.ndim == 1 else gap[:, None] * gap[None, :]
        scatter *= self.weight * share
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.mean + gap * share, scatter, max(self.rounding, other.rounding))


class Statistics(Protocol):
    def moments(self, X: Array, weights: Array | None) -> Moments:
        """Means and each column's scatter."""

    def scatter(self, X: Array, precise: bool) -> Moments:
        """Means and the scatter matrix. Unless `precise`, float32 accuracy will do for float32 rows."""

    def standardize(self, X: Array, shift: Array, factor: Array) -> Array:
        """(X − shift) · factor for float64 vectors, rounded once to X's type."""

    def scatter_times(self, X: Array, mean: Array, vectors: Array) -> Array:
        """The scatter matrix about `mean` times `vectors`, multiplied in their type; float64."""
