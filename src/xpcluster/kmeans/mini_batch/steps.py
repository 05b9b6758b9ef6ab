"""Centres as running means, and the batches that feed them."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocols.assignment import Sums
from xpcluster.kmeans.lloyd import Stopping, farthest_rows
from xpcluster.kmeans.plus_plus import draw_by_weight
from xpcluster.rows import Block, Rows
from xpcluster.runtime.progress import Progress

_FIRST_DRAW = 16  # Batches that are drawn together at first.
_MOST_DRAWN = 1 << 20  # The most rows that are drawn together.
_LEAST_GAIN = 1e-3
_LEAST_ROWS_PER_CLUSTER = 128  # A mean of n rows costs a share of 1/n more than the best centre.


class Plan(NamedTuple):
    batch_size: int
    patience: int | None
    stopping: Stopping


class RunningMeans:
    """Host arrays that change in place.

    `means` are float64, so that small steps are not lost. `centers` are the means in the rows' type.
    """

    def __init__(self, means: HostArray, weights: HostArray, rows: Rows) -> None:
        self.means, self.weights = np.array(means, np.float64), np.array(weights)
        self.centers = self.means.astype(f"float{rows.bits}")

    @staticmethod
    def of(start: Array, rows: Rows) -> "RunningMeans":
        return RunningMeans(to_host(start), np.zeros(start.shape[0]), rows)

    def absorb(self, rows: Rows, memory: float = 1.0) -> tuple[float, float]:
        """Adds the rows to the means of their nearest centres. Earlier rows keep `memory` of their weight.

        Returns the rows' cost before the step, and the centres' summed squared moves.
        """
        used, sums = rows.reduce(partial(_sums_of_used, self.centers), _add_sums)
        cost, before = require_finite(float(sums.costs.sum())), self.means[used]
        self.weights *= memory
        self.weights[used] += sums.weights
        steps = (self.centers[used] - before) * sums.weights[:, None] + sums.vectors
        steps /= np.maximum(self.weights[used, None], 1e-300)
        self.centers[used] = self.means[used] = before + steps
        if len(unused := np.flatnonzero(self.weights == 0)):
            tracker, centers = rows.tracker(), rows.place.put(self.centers)
            tracker.assign(centers)
            if len(farthest := farthest_rows(rows, tracker, centers, len(unused))):
                repaired = unused[: len(farthest)]
                self.centers[repaired] = self.means[repaired] = to_host(rows.take(farthest))
        return cost, float(np.einsum("ij,ij->", steps, steps))


def _sums_of_used(centers: HostArray, block: Block) -> tuple[HostArray, Sums]:
    return block.engine.nearest_sums(block.values, block.weights, centers)


def _add_sums(*parts: tuple[HostArray, Sums]) -> tuple[HostArray, Sums]:
    used = np.union1d(parts[0][0], parts[1][0])
    total = np.zeros((len(used), parts[0][1].packed.shape[1]))
    for own, sums in parts:
        total[np.searchsorted(used, own)] += sums.packed
    return used, Sums(total)


def take_steps(rows: Rows, means: RunningMeans, plan: Plan, rng: np.random.Generator, progress: Progress) -> int:
    """Returns the number of batches taken. Afterwards the means' weights add up to the rows' total weight."""
    size = min(plan.batch_size, rows.n_rows)
    max_iter, tol = plan.stopping.max_iter, plan.stopping.tol
    most, pace = max_iter * rows.n_rows // size, min(2 * size / (rows.n_rows + 1), 1)
    fewest = min(_LEAST_ROWS_PER_CLUSTER * len(means.means), 2 * rows.n_rows) // size
    smoothed, n_idle = 0.0, 0
    least = last = np.inf
    progress.prefix = ""
    for step, batch in enumerate(_batches(rows, size, most, rng), 1):
        progress.show("mini-batches", step, most)
        # The first batches were shared out among worse centres, so a batch counts in proportion to its number.
        cost, shift = means.absorb(batch, memory=(1 - 1 / step) * (size < rows.n_rows))
        smoothed += (cost - smoothed) * max(pace, 1 / step)
        least, n_idle = (smoothed, 0) if smoothed < least * (1 - _LEAST_GAIN) else (least, n_idle + 1)
        is_at_rest = not cost or shift <= tol * cost / size
        if size == rows.n_rows:  # With all rows in each batch, the cost has no noise to smooth.
            is_at_rest, last = is_at_rest or cost > last * (1 - _LEAST_GAIN), cost
        if is_at_rest or (plan.patience is not None and n_idle >= plan.patience and step >= fewest):
            break
    means.weights *= rows.total_weight() / means.weights.sum()
    return step


def _batches(rows: Rows, size: int, count: int, rng: np.random.Generator) -> Iterator[Rows]:
    """Rows are drawn in proportion to their weights, so a batch is unweighted unless it is all rows."""
    engine = rows.engine.for_batches()
    if size == rows.n_rows:
        yield from repeat(Rows([rows.whole()], engine, rows.whole_weights()), count)
        return
    at_once = _FIRST_DRAW
    while count:
        at_once = min(at_once, count, max(_MOST_DRAWN // size, 1))
        for batch in rows.batches(draw_by_weight(rows, rng.random(at_once * size)), size):
            yield Rows([batch.values], engine)
        count, at_once = count - at_once, at_once + at_once // 2
