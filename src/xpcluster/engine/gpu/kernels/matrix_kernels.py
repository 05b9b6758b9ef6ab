"""Searching and joining the rows of a matrix of distances between clusters."""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.kinds import Int, Pointer


@triton.jit
def join_lines(
    matrix: Pointer, survivors: Pointer, absorbed: Pointer, shares: Pointer, others: Pointer, n_pairs: Int,
    n_others: Int, n: Int, JOIN: tl.constexpr, BY_COLUMNS: tl.constexpr, PAIRS: tl.constexpr, OTHERS: tl.constexpr,
) -> None:  # fmt: skip
    """Join the two rows, or the two columns, of each pair, at the positions that `others` lists."""
    across = tl.cdiv(n_pairs, PAIRS)
    pairs = (tl.program_id(0) % across * PAIRS + tl.arange(0, PAIRS))[:, None]
    items = (tl.program_id(0) // across * OTHERS + tl.arange(0, OTHERS))[None, :]
    inside, other = (pairs < n_pairs) & (items < n_others), tl.load(others + items, items < n_others, 0)
    first, second = tl.load(survivors + pairs, pairs < n_pairs, 0), tl.load(absorbed + pairs, pairs < n_pairs, 0)
    target = matrix + (other * n + first if BY_COLUMNS else first * n + other)
    source = matrix + (other * n + second if BY_COLUMNS else second * n + other)
    joined = JOIN(tl.load(target, inside), tl.load(source, inside), tl.load(shares + pairs, pairs < n_pairs), 0)
    tl.store(target, joined, inside)
    if BY_COLUMNS:
        tl.debug_barrier()  # The warp that overwrites a cell need not be the one that reads it.
        tl.store(source, tl.full((PAIRS, OTHERS), float("inf"), tl.float64), inside)


@triton.jit
def least_of_rows(
    matrix: Pointer, rows: Pointer, results: Pointer, n_rows: Int, n: Int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    """`results` has two rows: the first column with each row's least value, and that value."""
    items, lanes = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    starts = matrix + tl.load(rows + items, items < n_rows, 0)[:, None] * n
    least, columns = tl.full((ROWS, COLUMNS), float("inf"), tl.float64), tl.zeros((ROWS, COLUMNS), tl.int32)
    for offset in range(0, n, COLUMNS):
        values = tl.load(starts + offset + lanes, offset + lanes < n, float("inf"))
        columns, least = tl.where(values < least, offset + lanes, columns), tl.minimum(values, least)
    best = tl.min(least, 1)
    tl.store(results + items, tl.min(tl.where(least == best[:, None], columns, n), 1).to(tl.float64), items < n_rows)
    tl.store(results + n_rows + items, best, items < n_rows)
