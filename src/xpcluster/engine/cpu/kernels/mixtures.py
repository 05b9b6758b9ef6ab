"""Gaussian densities and weighted moments in float64, a chunk of rows at a time.

For densities, 32 rows are transposed into a tile, so that each lane of a vector holds one row. For moments, each
component gathers the few rows that have a share in it, and the lanes hold columns.
"""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.jit import helper, kernel, subroutine
from xpcluster.engine.cpu.kernels.maths import exp, log
from xpcluster.engine.cpu.kernels.vectors import (
    lanes,
    load,
    maximum,
    store,
    transpose_square,
    value_at,
    wide_zeros,
    zeros,
)
from xpcluster.engine.protocols.mixtures import NEGLIGIBLE_SHARE

FULL, DIAGONAL, TIED = range(3)
LANES = 8
TILE_ROWS = 4 * LANES
CHUNK_ROWS = 8 * TILE_ROWS
PANEL = 4  # A tile is multiplied by this many columns of a matrix at once.

Quad = tuple[Any, Any, Any, Any]  # Four vectors, which stay in registers.


class Model(NamedTuple):
    """The densities as the kernels read them. Matrices are flat, and cut into panels of shape (d, PANEL)."""

    form: int
    centers: HostArray  # Of shape (K, d). If the form is TIED, each row is the origin.
    factors: HostArray
    slopes: HostArray
    constants: HostArray


class Workspace(NamedTuple):
    """One thread's buffers. The width is d, rounded up to a multiple of `TILE_ROWS`."""

    tile: HostArray  # (width, TILE_ROWS)
    gaps: HostArray  # The tile less one centre.
    scores: HostArray  # (K rounded up to PANEL, CHUNK_ROWS): log-densities, which then become shares.
    gathered: HostArray  # (CHUNK_ROWS, width): the gaps of the rows that have a share in one component.
    per_row: HostArray  # (2, CHUNK_ROWS): the shares of those rows; each row's log-likelihood.
    members: HostArray  # The numbers of those rows.
    numbers: HostArray  # 0, 1, 2 and so on.


class Sums(NamedTuple):
    """`WeightedMoments` with padded rows. Of full squares, only the lower triangle is complete."""

    weights: HostArray
    sums: HostArray
    squares: HostArray


@kernel
def log_densities(X: HostArray, model: Model, work: Workspace, staging: HostArray, result: HostArray) -> None:
    for first in range(0, len(X), CHUNK_ROWS):
        count = min(CHUNK_ROWS, len(X) - first)
        _score_chunk(X[first : first + count], model, work, staging, model.form == TIED)
        for row in range(count):
            for component in range(result.shape[1]):
                result[first + row, component] = work.scores[component, row]


@kernel
def weighted_moments(
    X: HostArray, weights: HostArray, shares: HostArray, model: Model, work: Workspace, sums: Sums
) -> None:
    for first in range(0, len(X), CHUNK_ROWS):
        count = min(CHUNK_ROWS, len(X) - first)
        for row in range(count):
            for component in range(shares.shape[1]):
                work.scores[component, row] = shares[first + row, component]
        _add_chunk(X[first : first + count], weights[first : first + count], model, work, sums)


@kernel
def mixture_moments(
    X: HostArray, weights: HostArray, model: Model, work: Workspace, staging: HostArray, sums: Sums
) -> float:
    """Returns the log-likelihood. Empty `weights` stand for ones."""
    total = 0.0
    for first in range(0, len(X), CHUNK_ROWS):
        count = min(CHUNK_ROWS, len(X) - first)
        _score_chunk(X[first : first + count], model, work, staging, np.bool_(False))
        _normalize(work.scores, len(model.constants), count, work.per_row)
        for row in range(count):
            total += work.per_row[1, row] * (weights[first + row] if weights.size else 1.0)
        _add_chunk(X[first : first + count], weights[first : first + count], model, work, sums)
    return total


@helper
def _load_quad(zero: Any, array: HostArray, offset: int, available: int) -> Quad:
    return (
        load(zero, array, offset, available),
        load(zero, array, offset + LANES, available - LANES),
        load(zero, array, offset + 2 * LANES, available - 2 * LANES),
        load(zero, array, offset + 3 * LANES, available - 3 * LANES),
    )


@helper
def _store_quad(quad: Quad, array: HostArray, offset: int) -> None:
    store(quad[0], array, offset)
    store(quad[1], array, offset + LANES)
    store(quad[2], array, offset + 2 * LANES)
    store(quad[3], array, offset + 3 * LANES)


@helper
def _same(value: Any) -> Quad:
    return value, value, value, value


@helper
def _minus(a: Quad, b: Quad) -> Quad:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]


@helper
def _times(a: Quad, b: float) -> Quad:
    return a[0] * b, a[1] * b, a[2] * b, a[3] * b


@helper
def _plus_product(total: Quad, a: Quad, b: Quad) -> Quad:
    return total[0] + a[0] * b[0], total[1] + a[1] * b[1], total[2] + a[2] * b[2], total[3] + a[3] * b[3]


@subroutine
def _score_chunk(X: HostArray, model: Model, work: Workspace, staging: HostArray, with_common_term: bool) -> None:
    """`staging` has X's type. Lanes past the last row repeat that row."""
    d, step, wide = X.shape[1], lanes(X), wide_zeros(X)
    numbers = work.numbers[: len(X)]
    for first in range(0, len(X), TILE_ROWS):
        for lane in range(0, TILE_ROWS, step):
            for half in range(0, step, step // 2):
                for column in range(0, d, step // 2):
                    transpose_square(X, numbers, first + lane, half, column, staging)
            for column in range(d):
                store(load(wide, staging, column * step, step), work.tile, column * TILE_ROWS + lane)
        _score_tile(model, work, first, with_common_term)


@subroutine
def _score_tile(model: Model, work: Workspace, first: int, with_common_term: bool) -> None:
    k, d = model.centers.shape
    zero, matrix_size = zeros(work.tile), (d + PANEL - 1) // PANEL * PANEL * d
    squares = _same(zero)
    if model.form == TIED:
        _subtract_center(model, work, 0)
        for component in range(0, k, PANEL):
            products = _panel_product(work.gaps, model.slopes, component * d, d)
            for i in range(PANEL):
                _store_quad(products[i], work.scores, (component + i) * CHUNK_ROWS + first)
    for component in range(k):
        offset = component * CHUNK_ROWS + first
        scores = _load_quad(zero, work.scores, offset, TILE_ROWS) if model.form == TIED else _same(zero)
        if model.form == DIAGONAL:
            squares = _diagonal_squares(model, work.tile, component)
        elif model.form == FULL or (with_common_term and component == 0):
            _subtract_center(model, work, component)
            squares = _whitened_squares(work.gaps, model.factors, component * matrix_size, d)
        scores = _minus(_minus(scores, _times(squares, 0.5)), _same(zero - model.constants[component]))
        _store_quad(scores, work.scores, offset)


@helper
def _subtract_center(model: Model, work: Workspace, component: int) -> None:
    zero, d = zeros(work.tile), model.centers.shape[1]
    for j in range(d):
        center = _same(value_at(model.centers, component * d + j))
        _store_quad(_minus(_load_quad(zero, work.tile, j * TILE_ROWS, TILE_ROWS), center), work.gaps, j * TILE_ROWS)


@helper
def _panel_product(gaps: HostArray, panels: HostArray, start: int, depth: int) -> tuple[Quad, Quad, Quad, Quad]:
    """The first `depth` columns of the gaps times the panel at `start`."""
    zero = zeros(gaps)
    a = b = c = e = _same(zero)
    for j in range(depth):
        column = _load_quad(zero, gaps, j * TILE_ROWS, TILE_ROWS)
        a = _plus_product(a, column, _same(value_at(panels, start + j * PANEL)))
        b = _plus_product(b, column, _same(value_at(panels, start + j * PANEL + 1)))
        c = _plus_product(c, column, _same(value_at(panels, start + j * PANEL + 2)))
        e = _plus_product(e, column, _same(value_at(panels, start + j * PANEL + 3)))
    return a, b, c, e


@helper
def _whitened_squares(gaps: HostArray, factors: HostArray, start: int, d: int) -> Quad:
    """The factor is upper triangular, so each panel ends at the diagonal."""
    total = _same(zeros(gaps))
    for column in range(0, d, PANEL):
        a, b, c, e = _panel_product(gaps, factors, start + column * d, min(column + PANEL, d))
        total = _plus_product(_plus_product(total, a, a), b, b)
        total = _plus_product(_plus_product(total, c, c), e, e)
    return total


@helper
def _diagonal_squares(model: Model, tile: HostArray, component: int) -> Quad:
    zero, d = zeros(tile), model.centers.shape[1]
    total = _same(zero)
    for j in range(d):
        center = _same(value_at(model.centers, component * d + j))
        gaps = _minus(_load_quad(zero, tile, j * TILE_ROWS, TILE_ROWS), center)
        whitened = _times(gaps, value_at(model.factors, component * d + j))
        total = _plus_product(total, whitened, whitened)
    return total


@subroutine
def _normalize(scores: HostArray, k: int, count: int, per_row: HostArray) -> None:
    """Turns log-densities into shares, and notes each row's log-likelihood."""
    zero = zeros(scores)
    for row in range(0, count, LANES):
        cells = range(row, k * CHUNK_ROWS, CHUNK_ROWS)
        greatest = load(zero, scores, row, LANES)
        for cell in cells:
            greatest = maximum(greatest, load(zero, scores, cell, LANES))
        total = zero
        for cell in cells:
            # Smaller shares count for nothing, and the processor is slow with subnormal numbers.
            share = exp(maximum(load(zero, scores, cell, LANES) - greatest, -100.0))
            store(share, scores, cell)
            total = total + share
        inverse = 1.0 / total
        for cell in cells:
            store(load(zero, scores, cell, LANES) * inverse, scores, cell)
        store(greatest + log(total), per_row, CHUNK_ROWS + row)


@subroutine
def _add_chunk(X: HostArray, weights: HostArray, model: Model, work: Workspace, sums: Sums) -> None:
    """Adds the rows' moments, for the shares in `work.scores`."""
    d, width, zero = X.shape[1], sums.sums.shape[1], zeros(work.tile)
    for component in range(len(model.constants)):
        count = _list_members(component, len(X), weights, work, sums)
        for j in range(0, d if count else 0, TILE_ROWS):
            center = _load_quad(zero, model.centers, component * d + j, d - j)
            total = _load_quad(zero, sums.sums, component * width + j, TILE_ROWS)
            squares = _same(zero)
            if model.form == DIAGONAL:
                squares = _load_quad(zero, sums.squares, component * width + j, TILE_ROWS)
            for item in range(count):
                share = value_at(work.per_row, item)
                gaps = _minus(_load_quad(zero, X, value_at(work.members, item) * d + j, d - j), center)
                total = _plus_product(total, gaps, _same(share))
                if model.form == DIAGONAL:
                    squares = _plus_product(squares, _times(gaps, share), gaps)
                elif model.form == FULL:
                    _store_quad(_times(gaps, np.sqrt(share)), work.gathered, item * width + j)
            _store_quad(total, sums.sums, component * width + j)
            if model.form == DIAGONAL:
                _store_quad(squares, sums.squares, component * width + j)
        if model.form == FULL and count:
            _add_products(work.gathered, count, d, sums.squares, component * width * width)


@helper
def _list_members(component: int, n_rows: int, weights: HostArray, work: Workspace, sums: Sums) -> int:
    """Lists the rows that have a share in the component, with those shares, and returns their number."""
    count = 0
    for row in range(n_rows):
        store(row, work.members, count)
        count += value_at(work.scores, component * CHUNK_ROWS + row) > NEGLIGIBLE_SHARE
    total = 0.0
    for item in range(count):
        row = value_at(work.members, item)
        share = value_at(work.scores, component * CHUNK_ROWS + row) * (value_at(weights, row) if weights.size else 1.0)
        store(share, work.per_row, item)
        total += share
    sums.weights[component] += total
    return count


@subroutine
def _add_products(gathered: HostArray, count: int, d: int, squares: HostArray, start: int) -> None:
    """Adds gatheredᵀ gathered to the matrix at `start`, in squares of 8 × 8 up to the diagonal."""
    zero, width = zeros(gathered), gathered.shape[1]
    for i in range(0, d, LANES):
        for j in range(0, i + 1, LANES):
            upper = lower = _same(zero)
            for row in range(0, count * width, width):
                columns = _same(load(zero, gathered, row + j, LANES))
                upper = _plus_product(upper, columns, _four_values(gathered, row + i))
                lower = _plus_product(lower, columns, _four_values(gathered, row + i + 4))
            for line in range(4):
                cell = start + (i + line) * width + j
                store(load(zero, squares, cell, LANES) + upper[line], squares, cell)
                store(load(zero, squares, cell + 4 * width, LANES) + lower[line], squares, cell + 4 * width)


@helper
def _four_values(array: HostArray, at: int) -> Quad:
    return value_at(array, at), value_at(array, at + 1), value_at(array, at + 2), value_at(array, at + 3)
