"""Distances that the user has measured already."""

import math
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, Place, as_float64, block_rows, namespace, spans, to_host
from xpcluster.backend.checks import as_floats, as_matrix
from xpcluster.distances.distance import Distance

_ROUNDING = 1e-5  # of the typical entry: float32 libraries give matrices that are this far from symmetric


def is_precomputed(metric: Any) -> bool:
    return isinstance(metric, str) and metric == "precomputed"


def as_square(distances: Any) -> Array:
    """A square matrix, from one or from SciPy's condensed form."""
    values = as_floats(distances, "X")
    if values.ndim == 1:
        from scipy.spatial.distance import squareform

        n = math.isqrt(2 * values.shape[0]) + 1
        if n * (n - 1) != 2 * values.shape[0]:
            raise ValueError(f"Condensed distances have N(N − 1)/2 entries for some N; X has {values.shape[0]}.")
        return Place.of(values).put(squareform(to_host(values)))
    return as_matrix(values)


class Precomputed(Distance):
    """Its transform replaces each row by the row's number."""

    name, is_symmetric, has_mean = "precomputed", True, False

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    def require_defined(self, X: Array, name: str = "X", first_row: int = 0) -> None:
        xp, n = namespace(X), X.shape[0]
        if X.shape[1] != n:
            raise ValueError(f"Precomputed distances must form a square matrix; {name} has shape {tuple(X.shape)}.")
        noise, side = _ROUNDING * float(xp.mean(xp.abs(X[0, :]))), math.isqrt(block_rows(X, 4))
        for rows in spans(n, side):
            for row in np.flatnonzero(np.abs(to_host(X[rows, rows]).diagonal()) > 100 * noise)[:1] + rows.start:
                raise ValueError(f"Precomputed distances must be 0 on the diagonal; {self._show(name, row, row)}.")
            for columns in (span for span in spans(n, side) if span.start >= rows.start):
                block = X[rows, columns]
                bad = (block < -noise) | (xp.abs(block - X[columns, rows].T) > noise + _ROUNDING * block)
                if xp.any(bad):
                    row, column = np.argwhere(to_host(bad))[0] + (rows.start, columns.start)
                    raise ValueError(
                        "Precomputed distances must be symmetric and not negative; "
                        f"{self._show(name, row, column)}, and {self._show(name, column, row)}."
                    )

    def transformed(self, X: Array) -> Array:
        return as_float64(Place.of(X).arange(X.shape[0]))[:, None]

    def without_transform(self) -> Distance:
        return _Numbered(self._matrix)

    def between(self, X: Array, Y: Array) -> Array:
        xp, n = namespace(X), self._matrix.shape[0]
        rows, columns = (xp.astype(transformed[:, 0], xp.int64) for transformed in (X, Y))
        cells = xp.reshape(rows[:, None] * n + columns, (-1,))
        return xp.reshape(as_float64(xp.take(xp.reshape(self._matrix, (-1,)), cells)), (X.shape[0], Y.shape[0]))

    def _show(self, name: str, row: int, column: int) -> str:
        return f"{name} has {float(self._matrix[int(row), int(column)]):g} at row {row}, column {column}"


class _Numbered(Precomputed):
    def transformed(self, X: Array) -> Array:
        return X
