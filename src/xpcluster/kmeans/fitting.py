"""Whole k-means jobs on rows: the best of several runs, and the search beyond."""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, copy_of, to_host
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.kmeans.breathing import MOST_CLUSTERS, Breathing, sample_for_search
from xpcluster.kmeans.lloyd import Stopping, lloyd
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.starts import RANDOM_STARTS, given_start
from xpcluster.rows import Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress


class Fit(NamedTuple):
    centers: Array
    labels: Array
    costs: list[float]  # of the start and of each iteration
    n_empty: int


def fit_kmeans(
    rows: Rows,
    k: int,
    init: Any,
    n_runs: int,
    refine: bool,
    stopping: Stopping,
    rng: np.random.Generator,
    progress: Progress,
) -> Fit:
    rows = rows.persist()
    tracker, is_random, runs = rows.tracker(), isinstance(init, str), _Runs()
    for run in range(n_runs):
        progress.prefix = f"k-means run {run + 1}/{n_runs}, " if n_runs > 1 else "k-means "
        start = (
            RANDOM_STARTS[init](rows, tracker, k, rng, progress)
            if is_random
            else given_start(rows, init, k, rows.dtype)
        )
        runs.add(*lloyd(rows, tracker, start, stopping, progress))
    clusters, costs = runs.best(tracker)
    if refine and 1 < k <= MOST_CLUSTERS and costs[-1] and len(costs) <= stopping.max_iter:
        progress.prefix = "k-means "
        sample = sample_for_search(rows, tracker, clusters, rng)
        if (found := Breathing(sample, k, rng).improve(to_host(clusters.centers), progress)) is not None:
            rest = stopping._replace(max_iter=stopping.max_iter - len(costs))
            better, later = lloyd(rows, tracker, rows.place.put(found, rows.dtype), rest, progress)
            runs.add(better, costs + ([cost for cost in later if cost < costs[-1]] if not better.n_empty else []))
            clusters, costs = runs.best(tracker)
    if is_random:
        clusters, _ = number_by_weight(clusters, rows, tracker)
    return Fit(copy_of(clusters.centers), rows.joined(tracker.labels()), costs, clusters.n_empty)


class _Runs:
    """Keeps the best of the runs that one tracker makes."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._tracked: Clusters | None = None

    def add(self, clusters: Clusters, costs: list[float]) -> None:
        self._tracked = None
        if not self._costs or beats(costs[-1], self._costs[-1]):
            self._tracked, self._centers, self._costs = clusters, copy_of(clusters.centers), costs

    def best(self, tracker: RowTracker) -> tuple[Clusters, list[float]]:
        """With the tracker brought back to it."""
        if self._tracked is None:
            self._tracked = tracker.assign(self._centers)
        return self._tracked, self._costs


def beats(cost: float, best: float) -> bool:
    """By more than rounding, or engines would keep different runs of equal cost."""
    return cost < best - 1e-9 * abs(best)
