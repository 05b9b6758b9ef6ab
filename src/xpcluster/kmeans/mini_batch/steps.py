"""Centres as running means, and the batches that feed them."""

from collections.abc import Iterator
from itertools import repeat
from operator import add
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, copy_of, count_true, namespace
from xpcluster.backend.checks import require_finite
from xpcluster.engine.protocol import COST, WEIGHT, Clusters
from xpcluster.kmeans.applying import nearest_centers
from xpcluster.kmeans.lloyd import Stopping, repair_empty
from xpcluster.kmeans.plus_plus import draw_by_weight
from xpcluster.progress import Progress
from xpcluster.rows import Block, Rows

_FIRST_DRAW, _MOST_DRAWN = 16, 1 << 20  # batches, and rows
_LEAST_ROWS_PER_CLUSTER = 256  # a mean of n rows costs 1/n more than the best centre


class Plan(NamedTuple):
    batch_size: int
    patience: int | None
    stopping: Stopping


class RunningMeans:
    """In float64, or small steps would be lost. `weights` are those that each mean stands for."""

    def __init__(self, means: Array, weights: Array) -> None:
        self.means, self.weights = means, weights

    @staticmethod
    def of(start: Array) -> "RunningMeans":
        return RunningMeans(as_float64(start), Place.of(start).zeros(start.shape[0], namespace(start).float64))

    def centers(self, dtype: Any) -> Array:
        return namespace(self.means).astype(self.means, dtype)

    def absorb(self, rows: Rows, memory: float = 1.0) -> float:
        """Returns the rows' cost before the step. Earlier rows keep the share `memory` of their weight."""
        xp, centers = rows.place.xp, self.centers(rows.dtype)

        def block_sums(block: Block) -> Array:
            own = block.place.put(centers)
            return block.engine.group_sums(block.values, block.weights, own, nearest_centers(own, block))

        sums = rows.reduce(block_sums, add)
        cost, self.weights = require_finite(float(xp.sum(sums[:, COST]))), self.weights * memory + sums[:, WEIGHT]
        pulls = sums[:, :COST] + (as_float64(centers) - self.means) * sums[:, WEIGHT:]
        self.means = self.means + pulls / xp.maximum(self.weights, xp.full_like(self.weights, 1e-300))[:, None]
        if n_unused := count_true(self.weights == 0):
            tracker, sums[:, WEIGHT] = rows.tracker(), self.weights
            clusters = tracker.assign(centers)._replace(sums=sums, means=self.centers(rows.dtype), n_empty=n_unused)
            self.means = xp.where(
                self.weights[:, None] == 0, as_float64(repair_empty(clusters, rows, tracker)), self.means
            )
        return cost

    def reorder(self, order: HostArray) -> None:
        xp, order = namespace(self.means), Place.of(self.means).put(order)
        self.means, self.weights = xp.take(self.means, order, axis=0), xp.take(self.weights, order)

    def restart(self, clusters: Clusters) -> None:
        self.means, self.weights = copy_of(as_float64(clusters.centers)), copy_of(clusters.sums[:, WEIGHT])


def take_steps(rows: Rows, means: RunningMeans, plan: Plan, rng: np.random.Generator, progress: Progress) -> int:
    """Returns how many. Afterwards the means stand for the rows' total weight."""
    size, (max_iter, tol) = min(plan.batch_size, rows.n_rows), plan.stopping
    most, pace = max_iter * rows.n_rows // size, min(2 * size / (rows.n_rows + 1), 1)
    fewest = min(_LEAST_ROWS_PER_CLUSTER * means.means.shape[0], 2 * rows.n_rows) // size
    smoothed, least, n_idle, progress.prefix = 0.0, np.inf, 0, ""
    for step, batch in enumerate(_batches(rows, size, most, rng), 1):
        progress.show("mini-batches", step, most)
        # The first batches were shared out among worse centres, so a batch counts in proportion to its number.
        before, cost = means.means, means.absorb(batch, memory=1 - 1 / step) / size
        smoothed += (cost - smoothed) * max(pace, 1 / step)
        least, n_idle = (smoothed, 0) if smoothed < least * (1 - 1e-4) else (least, n_idle + 1)
        is_at_rest = not cost or (tol > 0 and float(rows.place.xp.sum((means.means - before) ** 2)) <= tol * cost)
        if is_at_rest or (plan.patience is not None and n_idle >= plan.patience and step >= fewest):
            break
    means.weights = means.weights * (rows.total_weight() / float(rows.place.xp.sum(means.weights)))
    return step


def _batches(rows: Rows, size: int, count: int, rng: np.random.Generator) -> Iterator[Rows]:
    """Drawn by weight, and so without weights of their own."""
    if size == rows.n_rows:
        yield from repeat(rows.in_memory(), count)
        return
    at_once = _FIRST_DRAW
    while count:
        at_once = min(at_once, count, max(_MOST_DRAWN // size, 1))
        for batch in rows.batches(draw_by_weight(rows, rng.random(at_once * size)), size):
            yield Rows([batch.values], rows.engine)
        count, at_once = count - at_once, at_once + at_once // 2
