"""The leading eigenvectors of a normalised graph, by Chebyshev-filtered subspace iteration.

A graph's leading eigenvalues lie close together, so any method needs hundreds of products. Lanczos would keep and
orthogonalise a vector for each. A Chebyshev polynomial converges at a like rate with three blocks in memory, and
a GPU need not be waited for between its products.
"""

import math

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, in_row_order, round_up
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols.graphs import GraphProduct
from xpcluster.estimator import warn_of_convergence
from xpcluster.runtime.progress import Progress

_MOST_DENSE_ROWS = 128  # Up to this size the block spans the whole space, which gives the answer in one step.
_MOST_GROWTH = 1e5  # Of one direction against another in a filter. More would cost the weaker one its digits.
_MOST_DEGREE = 500
_MOST_ROUNDS = 100
_LEAST_GAP = 1e-9


def block_width(count: int) -> int:
    """Spare vectors widen the gap between the wanted eigenvalues and those that the filter damps."""
    return round_up(count + 4 + count // 4, 4)


def leading_eigenvectors(
    product: GraphProduct,
    place: Place,
    known: HostArray,
    count: int,
    tolerance: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Array:
    """(N, count) orthonormal eigenvectors of a symmetric matrix whose eigenvalues lie between −1 and 1.

    The columns of `known` are the eigenvectors of eigenvalue 1. The iteration ends when each residual is at most
    `tolerance` times the gap from the wanted eigenvalues to the block's lowest, which estimates the angle of error.
    """
    xp, n = place.xp, len(known)
    width = n if n <= _MOST_DENSE_ROWS else min(block_width(count), n)
    block = place.put(np.hstack([known, rng.standard_normal((n, width - known.shape[1]))]))
    for done in range(_MOST_ROUNDS):
        progress.show("eigenvectors", done, _MOST_ROUNDS)
        basis = in_row_order(xp.linalg.qr(block)[0])
        products = product(basis)
        small = basis.T @ products
        values, mixes = xp.linalg.eigh((small + small.T) / 2)
        block = basis @ mixes
        residuals = xp.linalg.vector_norm(products @ mixes - block * values, axis=0)
        values, residuals = fetch(values, residuals)
        error = residuals[-count:].max() / (tolerance * max(values[-count] - values[0], _LEAST_GAP))
        if error <= 1 or width == n:
            break
        if done + 1 < _MOST_ROUNDS:
            block = _filtered(product, block, float(values[0]))
    else:
        warn_of_convergence("The graph's eigenvectors have not converged. Raise n_neighbors or eigen_tol.")
    return xp.flip(block[:, width - count :], axis=1)


def _filtered(product: GraphProduct, block: Array, cut: float) -> Array:
    """The block times a Chebyshev polynomial of the matrix, which is small from −1 to `cut` and rises beyond it."""
    cut = min(max(cut, -0.9), 1 - _LEAST_GAP)
    scale = 2 / (cut + 1)  # The scale and the shift map the damped interval onto [−1, 1].
    shift = scale - 1
    degree = min(math.ceil(math.acosh(_MOST_GROWTH) / math.acosh(scale + shift)), _MOST_DEGREE)
    previous, current = block, product(block, scale, shift)
    for _ in range(degree - 1):
        previous, current = current, product(current, 2 * scale, 2 * shift, previous)
    return current
