"""Distances between rows, by any formula.

Squared distances come from matrix products, with direct differences wherever those may mislead.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import cast

import numpy as np

from xpcluster.backend.arrays import (
    Array,
    Place,
    as_float64,
    block_rows,
    has_full_float32,
    in_common_type,
    in_row_order,
    namespace,
    replace_where,
    spans,
)
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.engine.portable.linalg import PortableLinalg
from xpcluster.engine.protocols.assignment import Assignment
from xpcluster.engine.protocols.pairwise import Runs

_ROUNDING = 2.0**-52
_FLOAT32_FROM = 1 << 24  # Multiply-adds; for fewer, float64 takes no time either.
_LEAST_FLOAT32_SHARE = 1 / 8  # Of |x|² + |c|². A smaller distance has lost too many digits to cancellation.
_LEAST_FLOAT32_SQUARE = 1e-30
_MOST_DOUBTFUL_SHARE = 1 / 16


class PortablePairwise(PortableLinalg):
    def transformed(self, distance: Distance, X: Array) -> Array:
        if distance.transform is None:
            return distance.transformed(X)
        result = Place.of(X).empty((X.shape[0], distance.transformed(X[:1, :]).shape[1]), namespace(X).float64)

        def transform_block(rows: slice) -> None:
            result[rows, :] = distance.transformed(X[rows, :])

        for _ in self._each_block(X, transform_block):
            pass
        return result

    def distances(self, distance: Distance, X: Array, Y: Array, precise: bool = True) -> Array:
        if isinstance(formula := distance.formula, Squares):
            return formula.finish(pairwise(X, Y, precise), formula.p)
        return distance.between(X, Y)

    def own_distances(self, distance: Distance, X: Array, centers: Array, labels: Array) -> Array:
        xp, centers = namespace(X), as_float64(centers)
        return xp.concat(
            [
                distance.measure(as_float64(X[rows, :]), xp.take(centers, labels[rows], axis=0))
                for rows in spans(X.shape[0], block_rows(X, 4 * X.shape[1]))
            ]
        )

    def closest(self, distance: Distance, X: Array, centers: Array) -> tuple[Array, Array]:
        xp = namespace(X)
        if isinstance(formula := distance.formula, Squares):
            X, centers = in_common_type(X, centers)
            labels, squared = cast(Assignment, self).tracker(X, None).nearest(in_row_order(centers))
            return labels, formula.finish(squared, formula.p)
        labels, distances = least_of_rows(
            X, X.shape[0], centers.shape[0], lambda rows, some: self.distances(distance, X[rows, :], centers[some, :])
        )
        return xp.astype(labels, xp.int32), distances

    def run_sums(self, matrix: Array, rows: Runs, columns: Runs) -> tuple[Array, Array]:
        def members(runs: Runs) -> Array:
            return Place.of(matrix).put(
                (runs.numbers[:, None] == np.arange(runs.numbers[-1] + 1)) * runs.weights[:, None]
            )

        return matrix @ members(columns), matrix.T @ members(rows)


def pairwise(X: Array, Y: Array, precise: bool) -> Array:
    """Float64 squared distances. Unless `precise`, those of float32 rows are accurate to about 1e-6."""
    xp, (n, d), m = namespace(X), X.shape, Y.shape[0]
    is_rough = not precise and X.dtype == xp.float32
    in_float32 = is_rough and Y.dtype == xp.float32 and n * m * d >= _FLOAT32_FROM and has_full_float32(Place.of(X))
    expansion, blocks = _Expansion(Y), []
    for rows in spans(n, block_rows(X, max(m, d))):
        block = X[rows, :]
        if in_float32:
            squared, doubtful = expansion.in_float32(block)
            pairs = xp.nonzero(doubtful)
            in_float32 = pairs[0].shape[0] <= _MOST_DOUBTFUL_SHARE * block.shape[0] * m
        if not in_float32:
            squared, error = expansion.in_float64(block)
            doubtful = ~(error <= (1e-7 if is_rough else 1e-11) * squared)
            pairs = xp.nonzero(doubtful)
        blocks.append(_measured(as_float64(squared), doubtful, pairs, block, Y))
    return blocks[0] if len(blocks) == 1 else xp.concat(blocks)


def exact_labels(X: Array, centers: Array, rows: Array) -> Array:
    """The nearest centre of the rows with these numbers, the lowest in a tie."""
    xp, expansion, labels = namespace(X), _Expansion(centers), []
    for _, block in _blocks(X, rows, max(centers.shape)):
        squared, error = expansion.in_float64(block)
        possible = ~(squared - error > xp.min(squared + error, axis=1, keepdims=True))
        contested = possible & (xp.sum(xp.astype(possible, xp.int32), axis=1, keepdims=True) > 1)
        labels.append(xp.argmin(_measured(squared, contested, xp.nonzero(contested), block, centers), axis=1))
    return xp.astype(xp.concat(labels), xp.int32)


def own_distances(X: Array, centers: Array, labels: Array, rows: Array | None = None) -> Array:
    """If `rows` are given, of the rows with those numbers, and `labels` are theirs."""
    xp, blocks = namespace(X), _blocks(X, rows, 4 * X.shape[1])
    return xp.concat([squared_lengths(gaps(block, xp.take(centers, labels[span], axis=0))) for span, block in blocks])


def gaps(left: Array, right: Array) -> Array:
    return as_float64(left) - as_float64(right)


def squared_lengths(vectors: Array) -> Array:
    xp = namespace(vectors)
    # NumPy's vecdot needs no temporary. Elsewhere it is a batch of tiny matrix products, which is slow.
    return xp.vecdot(vectors, vectors) if Place.of(vectors).is_host else xp.sum(vectors * vectors, axis=1)


def origin_among(centers: Array) -> Array:
    """Each column's median over a few centres, so that one far centre does not draw it away."""
    some = centers[:: max(1, centers.shape[0] // 7), :]
    return namespace(centers).sort(some, axis=0)[some.shape[0] // 2, :]


class _Expansion:
    """|x − c|² as |x|² − 2x·c + |c|², about an origin among the centres."""

    def __init__(self, centers: Array) -> None:
        self._centers, self._origin = centers, origin_among(centers)

    def in_float64(self, X: Array) -> tuple[Array, Array]:
        """The distances, and a bound on the error of each."""
        squared, lengths = _expanded(gaps(X, self._origin), *self._float64_terms)
        lengths *= (X.shape[1] + 8) * _ROUNDING
        return squared, lengths

    def in_float32(self, X: Array) -> tuple[Array, Array]:
        """The distances, and which of them cannot be trusted."""
        squared, lengths = _expanded(X - self._origin, *self._float32_terms)
        lengths *= _LEAST_FLOAT32_SHARE
        lengths += _LEAST_FLOAT32_SQUARE
        return squared, ~((squared > lengths) & namespace(X).isfinite(squared))

    @cached_property
    def _float64_terms(self) -> tuple[Array, Array]:
        return _terms(gaps(self._centers, self._origin))

    @cached_property
    def _float32_terms(self) -> tuple[Array, Array]:
        return _terms(self._centers - self._origin)


def _terms(centers: Array) -> tuple[Array, Array]:
    return (centers * -2).T, squared_lengths(centers)


def _expanded(rows: Array, factors: Array, center_lengths: Array) -> tuple[Array, Array]:
    squared, lengths = rows @ factors, squared_lengths(rows)[:, None] + center_lengths
    squared += lengths
    return squared, lengths


def _blocks(X: Array, rows: Array | None, values_per_row: int) -> Iterator[tuple[slice, Array]]:
    for span in spans((X if rows is None else rows).shape[0], block_rows(X, values_per_row)):
        yield span, X[span, :] if rows is None else namespace(X).take(X, rows[span], axis=0)


def _measured(squared: Array, doubtful: Array, pairs: tuple[Array, Array], X: Array, centers: Array) -> Array:
    """`squared`, with its doubtful entries, which `pairs` list, measured by direct differences."""
    rows, columns = pairs
    return replace_where(squared, doubtful, own_distances(X, centers, columns, rows)) if rows.shape[0] else squared


def tile_spans(X: Array, n_rows: int, n_columns: int) -> tuple[list[slice], list[slice]]:
    """Spans of rows and of columns whose tiles are of bounded size, and square if both sides are long."""
    values = 2 * block_rows(X, 1)
    side = math.isqrt(values)
    height = min(n_rows, max(side, values // n_columns))
    return list(spans(n_rows, height)), list(spans(n_columns, max(side, values // height)))


def least_of_rows(X: Array, n_rows: int, n_columns: int, tile: Callable[[slice, slice], Array]) -> tuple[Array, Array]:
    """The first column with each row's least value, and that value, where `tile(rows, columns)` gives values."""
    xp, (row_spans, column_spans) = Place.of(X).xp, tile_spans(X, n_rows, n_columns)
    columns, values = [], []
    for rows in row_spans:
        for span in column_spans:
            block = tile(rows, span)
            here, value = xp.argmin(block, axis=1) + span.start, xp.min(block, axis=1)
            if span.start == 0:
                column, least = here, value
            else:
                column, least = xp.where(value < least, here, column), xp.minimum(value, least)
        columns.append(column)
        values.append(least)
    return xp.concat(columns), xp.concat(values)
