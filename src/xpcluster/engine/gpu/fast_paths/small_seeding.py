"""The fast path for `kmeans.plus_plus.one_at_a_time`: two launches for each centre, and one wait at the end."""

import numpy as np
import triton
import triton.language as tl

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, to_host
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.exact import exact_distances
from xpcluster.engine.gpu.kernels.kinds import Int, Pointer
from xpcluster.engine.gpu.kernels.launch import Launch, power_of_two


@triton.jit
def _try_candidates(
    X: Pointer, weights: Pointer, picks: Pointer, before: Pointer, after: Pointer, block_costs: Pointer, n: Int, d: Int,
    TRIALS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """For one block of rows and each candidate: the rows' costs if it became a centre, and their weighted sum."""
    pairs = tl.arange(0, TRIALS * ROWS)
    trials, rows = pairs // ROWS, tl.program_id(0) * ROWS + pairs % ROWS
    squared = exact_distances(X, X, rows, tl.maximum(tl.load(picks + trials), 0), rows < n, d, COLUMNS)
    costs = tl.minimum(squared, tl.load(before + tl.load(picks + TRIALS) * n + rows, rows < n, 0.0))
    tl.store(after + trials * n + rows, costs, rows < n)
    weighted = tl.reshape(costs * tl.load(weights + rows, rows < n, 0.0), (TRIALS, ROWS))
    tl.store(block_costs + tl.program_id(0) * TRIALS + tl.arange(0, TRIALS), tl.sum(weighted, 1))


@triton.jit
def _choose_and_draw(
    weights: Pointer, costs: Pointer, block_costs: Pointer, draws: Pointer, tolerance: Pointer, picks: Pointer,
    chosen: Pointer, n: Int, step: Int, TRIALS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """Records the best candidate and draws the next ones: first a block for each, then a row within it."""
    trials, n_blocks = tl.arange(0, TRIALS), tl.cdiv(n, ROWS)
    totals = tl.zeros((TRIALS,), tl.float64)
    for first in range(0, n_blocks, ROWS):
        blocks = (first + tl.arange(0, ROWS))[None, :]
        totals += tl.sum(tl.load(block_costs + blocks * TRIALS + trials[:, None], blocks < n_blocks, 0.0), 1)
    best = tl.min(tl.where(totals <= tl.min(totals, 0) * (1 + tl.load(tolerance)), trials, TRIALS - 1), 0)
    total = tl.sum(tl.where(trials == best, totals, 0.0), 0)
    tl.store(chosen + step, tl.load(picks + best))

    targets = tl.load(draws + step * TRIALS + trials) * total
    n_passed, passed, so_far = tl.zeros((TRIALS,), tl.int32), tl.zeros((TRIALS,), tl.float64), tl.zeros_like(total)
    for first in range(0, n_blocks, ROWS):
        numbers = first + tl.arange(0, ROWS)
        sums = tl.load(block_costs + numbers * TRIALS + best, numbers < n_blocks, 0.0)
        is_passed = ((so_far + tl.cumsum(sums, 0))[None, :] <= targets[:, None]) & (numbers < n_blocks - 1)[None, :]
        n_passed += tl.sum(is_passed.to(tl.int32), 1)
        passed += tl.sum(tl.where(is_passed, sums[None, :], 0.0), 1)
        so_far += tl.sum(sums, 0)
    rows = n_passed[:, None] * ROWS + tl.arange(0, ROWS)[None, :]
    masses = tl.load(costs + best * n + rows, rows < n, 0.0) * tl.load(weights + rows, rows < n, 0.0)
    is_beyond = (passed[:, None] + tl.cumsum(masses, 1) > targets[:, None]) & (masses > 0)
    # Rounding may leave a target beyond its block. It then gets the block's last row that has any mass.
    drawn = tl.minimum(tl.min(tl.where(is_beyond, rows, n), 1), tl.max(tl.where(masses > 0, rows, 0), 1))
    tl.debug_barrier()  # Every warp must have read the old candidates.
    tl.store(picks + trials, tl.where((total > 0) & (total < float("inf")), drawn, -1))
    tl.store(picks + TRIALS, best)


def choose_rows(X: Array, weights: Array | None, draws: HostArray, tolerance: float) -> HostArray:
    """The numbers of the chosen rows. There are fewer than lines of `draws` if no row has any cost left."""
    place, (n, d), k = Place.of(X), X.shape, len(draws)
    xp, n_trials, tile = place.xp, power_of_two(draws.shape[1], least=8), tiles.small_seeding(d)
    n_blocks = cdiv(n, tile["ROWS"])
    running = np.arange(1.0, n + 1) if weights is None else np.cumsum(to_host(weights))
    first = np.searchsorted(running[:-1], draws[0, 0] * running[-1], side="right")
    weights = xp.ones(n, dtype=xp.float64, device=place.device) if weights is None else weights
    # Each step draws for the next. Trials that only fill the tile repeat an earlier one, and so are never first.
    next_draws = place.put(np.roll(draws, -1, axis=0)[:, np.arange(n_trials) % draws.shape[1]])
    # The candidates' row numbers, or −1 if there are none, and then the trial that won the last step.
    picks = place.put(np.array([first] * n_trials + [0], np.int32))
    before, after = (xp.full((n_trials, n), np.inf, dtype=xp.float64, device=place.device) for _ in range(2))
    block_costs, chosen = place.empty((n_blocks, n_trials), xp.float64), place.empty(k, xp.int32)
    allowance = xp.full(1, tolerance, dtype=xp.float64, device=place.device)
    for step in range(k):
        Launch(
            _try_candidates, n_blocks, X, weights, picks, before, after, block_costs, n, d, TRIALS=n_trials, **tile
        )()
        Launch(
            _choose_and_draw, 1, weights, after, block_costs, next_draws, allowance, picks, chosen, n, step,
            TRIALS=n_trials, ROWS=tile["ROWS"],
        )()  # fmt: skip
        before, after = after, before
    numbers = to_host(chosen).astype(np.intp)
    return numbers[numbers >= 0]
