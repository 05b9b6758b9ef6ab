"""The loop of gradient k-means, for every optimiser and device."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, as_float64
from xpcluster.backend.checks import NotFiniteError
from xpcluster.distances import Distance
from xpcluster.distances.distance import UndefinedDistanceError
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.kmeans.gradient.optimizers import Newton, Optimizer, Secant, Textbook
from xpcluster.kmeans.gradient.scales import Scales
from xpcluster.kmeans.lloyd import Stopping, repair_empty
from xpcluster.rows import Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress

_MEMORY_OF_A_PASS = 0.25  # Earlier passes count for less, because they assigned their rows to worse centres.


class Plan(NamedTuple):
    distance: Distance
    textbook: bool
    rate: float | None
    batch_size: int | None
    stopping: Stopping

    def optimizer(self, transformed: Rows, start: Array, centers: Array) -> Optimizer:
        if self.distance.mean_is_best and not self.textbook:
            return Newton(self.distance)
        scales = Scales.of(transformed, self.distance, centers)
        return (
            Textbook(self.distance, scales, start, centers, self.rate)
            if self.textbook
            else Secant(self.distance, scales)
        )


class Descent(NamedTuple):
    clusters: Clusters
    centers: Array  # In the data's own columns.
    costs: list[float]  # Of the start and of each iteration.
    settled: bool


def descend(
    transformed: Rows, tracker: RowTracker, start: Array, plan: Plan, rng: np.random.Generator, progress: Progress
) -> Descent:
    """One run from `start`, which is in the data's own columns."""
    xp = transformed.place.xp
    max_iter, tol = plan.stopping.max_iter, plan.stopping.tol
    tracker.forget()
    clusters = tracker.assign(plan.distance.transformed(start))
    optimizer, costs, settled = plan.optimizer(transformed, start, clusters.centers), [clusters.cost], False
    tol *= optimizer.pace if isinstance(optimizer, Textbook) else 1
    seen = xp.zeros_like(clusters.weights)
    in_batches = plan.batch_size is not None and plan.batch_size < transformed.n_rows
    while len(costs) <= max_iter and not settled:
        progress.show("iterations", len(costs) - 1, max_iter)
        had_no_empty = not clusters.n_empty
        try:
            if in_batches:
                if not plan.textbook:  # The clusters have changed, and their scales with them.
                    optimizer = plan.optimizer(transformed, start, clusters.centers)
                centers, seen = _pass_in_batches(
                    transformed, optimizer, clusters.centers, seen * _MEMORY_OF_A_PASS, plan, rng
                )
            else:
                centers, at_rest = optimizer.step(clusters, tracker, tol)
            clusters = tracker.assign(repair_empty(clusters._replace(means=centers), transformed, tracker))
        except (NotFiniteError, UndefinedDistanceError) as error:
            if not isinstance(optimizer, Textbook):
                raise
            raise _diverges(optimizer, costs, f"no number ({error})" if error.args else "infinity") from None
        if isinstance(optimizer, Textbook) and clusters.cost - costs[0] > abs(costs[0]) > 0:
            raise _diverges(optimizer, costs, f"{clusters.cost:.6g}")
        # In full batches, the default optimisers' cost can rise only by rounding, which the history leaves out.
        costs.append(min(clusters.cost, costs[-1]) if optimizer.never_rises and not in_batches else clusters.cost)
        fall = costs[-2] - costs[-1]
        is_level = fall <= tol * abs(costs[-1]) if in_batches else at_rest and abs(fall) <= tol * abs(costs[-1])
        settled = (is_level and had_no_empty and not clusters.n_empty) or clusters.cost == 0
    centers = xp.astype(optimizer.as_rows(clusters.centers), transformed.dtype)
    if plan.distance.transform is not None:  # The labels must be those of the centres as they are stored.
        clusters = tracker.assign(plan.distance.transformed(centers))
    return Descent(clusters, centers, costs, settled)


def _pass_in_batches(
    transformed: Rows, optimizer: Optimizer, centers: Array, seen: Array, plan: Plan, rng: np.random.Generator
) -> tuple[Array, Array]:
    for batch in transformed.batches(rng.permutation(transformed.n_rows), plan.batch_size or transformed.n_rows):
        labels, _ = batch.engine.closest(plan.distance, batch.values, centers)
        sums = batch.engine.gradient_sums(plan.distance, batch.values, batch.weights, as_float64(centers), labels)
        seen = seen + sums.weights
        centers = optimizer.batch_step(centers, sums, seen)
    return centers, seen


def _diverges(optimizer: Textbook, costs: list[float], now: str) -> ValueError:
    return ValueError(
        f"Gradient descent diverges at learning_rate={optimizer.rate:g}: by iteration {len(costs)} the cost went "
        f"from {costs[0]:.6g} to {now}. Lower the rate, or use optimizer='auto', which needs none."
    )
