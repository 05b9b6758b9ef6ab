"""A whole k-means fit on rows: restarts, refinement, and the numbering of the clusters."""

from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, copy_of, to_host
from xpcluster.kmeans.breathing import MOST_CLUSTERS, Breathing, sample_for_search
from xpcluster.kmeans.lloyd import Run, Stopping, lloyd
from xpcluster.kmeans.numbering import number_by_weight
from xpcluster.kmeans.restarts import BestRun, restart
from xpcluster.kmeans.starts import RANDOM_STARTS, given_start
from xpcluster.rows import Rows
from xpcluster.rows.tracker import RowTracker
from xpcluster.runtime.progress import Progress


class Fit(NamedTuple):
    centers: Array
    labels: Array
    costs: list[float]  # Of the start and of each iteration.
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
    """`init` is the name of a random start, or centres, or a partition."""
    rows = rows.persist()
    tracker = rows.tracker()
    is_random = isinstance(init, str)

    def one_run() -> Run:
        if is_random:
            start = RANDOM_STARTS[init](rows, tracker, k, rng, progress)
        else:
            start = given_start(rows, init, k, rows.dtype)
        return lloyd(rows, tracker, start, stopping, progress)

    best = restart(one_run, n_runs, tracker, progress)
    has_converged = len(best.run.costs) <= stopping.max_iter
    if refine and 1 < k <= MOST_CLUSTERS and best.run.costs[-1] and has_converged:
        progress.prefix = "k-means "
        _refine(rows, tracker, best, stopping, rng, progress)
    clusters = best.clusters()
    if is_random:
        clusters, _ = number_by_weight(clusters, rows, tracker)
    return Fit(copy_of(clusters.centers), rows.joined(tracker.labels()), best.run.costs, clusters.n_empty)


def _refine(
    rows: Rows,
    tracker: RowTracker,
    best: BestRun[Run],
    stopping: Stopping,
    rng: np.random.Generator,
    progress: Progress,
) -> None:
    """Searches a sample for better centres, and adds a run from those on all rows."""
    clusters, costs = best.clusters(), best.run.costs
    sample = sample_for_search(rows, tracker, clusters, rng)
    found = Breathing(sample, clusters.centers.shape[0], rng).improve(to_host(clusters.centers), progress)
    if found is None:
        return
    remaining = stopping._replace(max_iter=stopping.max_iter - len(costs))
    run = lloyd(rows, tracker, rows.place.put(found, rows.dtype), remaining, progress)
    # The history must never rise. With no lower cost added to it, the new run is not kept.
    lower = [] if run.clusters.n_empty else [cost for cost in run.costs if cost < costs[-1]]
    best.add(Run(run.clusters, costs + lower))
