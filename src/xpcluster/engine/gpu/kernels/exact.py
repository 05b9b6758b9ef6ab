"""Float64 distances by direct differences."""

from typing import Any

import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, Place, cdiv, in_row_order
from xpcluster.distances.formulas import Formula
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.kinds import Block, Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch


@triton.jit
def _paired(
    X: Pointer, centers: Pointer, rows: Block, labels: Block, wanted: Block, columns: Block, d: Int
) -> tuple[Block, Block]:
    inside = wanted[:, None] & (columns < d)
    x = tl.load(X + rows.to(tl.int64)[:, None] * d + columns, inside, 1.0)  # every term of 1 and 1 is 0
    return x.to(tl.float64), tl.load(centers + labels.to(tl.int64)[:, None] * d + columns, inside, 1.0).to(tl.float64)


@triton.jit
def exact_distances(
    X: Pointer, centers: Pointer, rows: Block, labels: Block, wanted: Block, d: Int, COLUMNS: tl.constexpr
) -> Block:
    """Squared Euclidean."""
    squares = tl.zeros((rows.shape[0], COLUMNS), tl.float64)
    for offset in range(0, d, COLUMNS):
        x, center = _paired(X, centers, rows, labels, wanted, (offset + tl.arange(0, COLUMNS))[None, :], d)
        squares += (x - center) * (x - center)
    return tl.sum(squares, 1)


@triton.jit
def _own_distances(
    X: Pointer, centers: Pointer, labels: Pointer, parameter: Pointer, result: Pointer, n: Int, d: Int,
    TERM: tl.constexpr, FINISH: tl.constexpr, GREATEST: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    rows, p = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.load(parameter)
    own, totals = tl.load(labels + rows, rows < n, 0), tl.zeros((ROWS, COLUMNS), tl.float64)
    for offset in range(0, d, COLUMNS):
        x, center = _paired(X, centers, rows, own, rows < n, (offset + tl.arange(0, COLUMNS))[None, :], d)
        totals = tl.maximum(totals, TERM(x, center, p)) if GREATEST else totals + TERM(x, center, p)
    tl.store(result + rows, FINISH(tl.max(totals, 1) if GREATEST else tl.sum(totals, 1), p), rows < n)


@triton.jit
def _pairwise(
    X: Pointer, centers: Pointer, parameter: Pointer, result: Pointer, n: Int, k: Int, d: Int, TERM: tl.constexpr,
    FINISH: tl.constexpr, GREATEST: tl.constexpr, ROWS: tl.constexpr, CENTERS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    across, p = tl.cdiv(k, CENTERS), tl.load(parameter)
    rows = (tl.program_id(0) // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    labels = (tl.program_id(0) % across).to(tl.int64) * CENTERS + tl.arange(0, CENTERS)
    left = X + tl.minimum(rows, n - 1)[:, None, None] * d
    right = centers + tl.minimum(labels, k - 1)[None, :, None] * d
    totals = tl.zeros((ROWS, CENTERS, COLUMNS), tl.float64)
    for offset in range(0, d, COLUMNS):
        columns = (offset + tl.arange(0, COLUMNS))[None, None, :]
        x, center = tl.load(left + columns, columns < d, 1.0), tl.load(right + columns, columns < d, 1.0)
        terms = TERM(x.to(tl.float64), center.to(tl.float64), p)
        totals = tl.maximum(totals, terms) if GREATEST else totals + terms
    inside = (rows < n)[:, None] & (labels < k)[None, :]
    distances = FINISH(tl.max(totals, 2) if GREATEST else tl.sum(totals, 2), p)
    tl.store(result + rows[:, None] * k + labels[None, :], distances, inside)


def parameter_of(formula: Formula, place: Place) -> Array:
    """In memory, since Triton rounds float arguments to float32."""
    return place.xp.full(1, formula.p, dtype=place.xp.float64, device=place.device)


def _functions(formula: Formula) -> dict[str, Any]:
    return {"TERM": formula.term, "FINISH": formula.finish, "GREATEST": formula.takes_greatest}


def pairwise(formula: Formula, X: Array, centers: Array) -> Array:
    place, (n, d), k, tile = Place.of(X), X.shape, centers.shape[0], tiles.pairwise(X.shape[1])
    result, programs = place.empty((n, k), place.xp.float64), cdiv(n, tile["ROWS"]) * cdiv(k, tile["CENTERS"])
    arrays = in_row_order(X), in_row_order(centers), parameter_of(formula, place), result
    Launch(_pairwise, programs, *arrays, n, k, d, **_functions(formula), **tile)()
    return result


def own_distances(formula: Formula, X: Array, centers: Array, labels: Array) -> Array:
    place, (n, d), tile = Place.of(X), X.shape, tiles.own_distances(X.shape[1])
    result = place.empty(n, place.xp.float64)
    arrays = in_row_order(X), in_row_order(centers), in_row_order(labels), parameter_of(formula, place), result
    Launch(_own_distances, cdiv(n, tile["ROWS"]), *arrays, n, d, **_functions(formula), **tile)()
    return result
