"""A few components of very many columns, by block Lanczos iteration run to convergence."""

import math
from operator import add

import numpy as np

from xpcluster.backend.arrays import Array, namespace, round_up, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.rows import Rows
from xpcluster.runtime.progress import Progress

_USUAL_PASSES = 12
_SMALLEST_IN_FLOAT32 = 1e-4  # of the largest eigenvalue; smaller ones need float64 products


def krylov_pays(rows: Rows, count: int) -> bool:
    return min(rows.n_rows, rows.n_columns) > 256 and _affordable_passes(rows, count) >= _USUAL_PASSES


def _block_width(count: int) -> int:
    return round_up(count + 6 + count // 4, 8)


def _affordable_passes(rows: Rows, count: int) -> int:
    """The number of passes that would cost as much as the whole eigendecomposition."""
    size, side, width = rows.n_rows * rows.n_columns, min(rows.n_rows, rows.n_columns), _block_width(count)
    whole = size * side / 2 + 8 * side**3
    return min(int(whole / (size * (3 * width + 40))), side // (2 * width), 64)


def leading_by_krylov(
    rows: Rows, moments: Moments, count: int, progress: Progress, precise: bool = False
) -> tuple[Array, Array] | None:
    """Eigenvalues of the scatter and their axes as rows; None if they do not converge in good time."""
    xp, width, passes = rows.place.xp, _block_width(count), _affordable_passes(rows, count)
    dtype = xp.float64 if precise else rows.dtype
    tolerance = 1e-8 if rows.dtype == xp.float64 else 1e-4
    # Products are taken in units of the data's spread, so that float32 cannot overflow.
    total = require_finite(float(xp.sum(moments.scatter)))
    unit = 2.0 ** math.frexp(math.sqrt(total))[1]

    def multiply(vectors: Array) -> Array:
        return scatter_times(rows, moments.mean, xp.astype(vectors.T / unit, dtype)).T / unit

    fresh = rows.place.put(np.random.default_rng(0).standard_normal((width, rows.n_columns)))
    basis = products = fresh[:0, :]
    for done in range(passes):
        progress.show("PCA passes", done, passes)
        fresh = orthonormal(fresh, basis)
        basis, products = xp.concat([basis, fresh]), xp.concat([products, multiply(fresh)])
        small = basis @ products.T
        values, mixes = xp.linalg.eigh((small + small.T) / 2)
        values, mixes = xp.flip(values[-width:]), xp.flip(mixes[:, -width:].T, axis=0)
        fresh = mixes @ products - (mixes @ small.T) @ basis
        found, residuals = to_host(values[:count]), to_host(xp.linalg.vector_norm(fresh[:count, :], axis=1))
        smallest = min(found[-1], total / unit**2 - found.sum())  # what is left out must be right too
        if dtype == xp.float32 and done and smallest < _SMALLEST_IN_FLOAT32 * found[0]:
            return leading_by_krylov(rows, moments, count, progress, precise=True)
        if (done or dtype != xp.float32) and smallest <= 1e-8 * found[0]:
            return None  # Products with the scatter matrix are not precise enough for these.
        if done and (residuals <= tolerance * found).all():
            return values[:count] * unit**2, mixes[:count, :] @ basis
    return None


def scatter_times(rows: Rows, mean: Array, vectors: Array) -> Array:
    return rows.reduce(
        lambda block: block.engine.scatter_times(block.values, block.place.put(mean), block.place.put(vectors)), add
    )


def orthonormal(vectors: Array, basis: Array) -> Array:
    """Rows that are orthonormal, also to the basis. Two passes are enough, even for dependent rows."""
    xp = namespace(vectors)
    for _ in range(2):
        vectors = xp.linalg.qr((vectors - (vectors @ basis.T) @ basis).T)[0].T
    return vectors
