"""Fitting the projection and the clusterer, which is the heavy work, on one device or on a Dask cluster."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.choice import Backend
from xpcluster.rows.placement import placed
from xpcluster.rows.sources import is_dask
from xpcluster.workflows.auto.method import Fitted, Search
from xpcluster.workflows.auto.placement import backend_for
from xpcluster.workflows.auto.projection import Projection
from xpcluster.workflows.auto.scaling import Scaled
from xpcluster.workflows.auto.settings import MOST_CLUSTERS, Settings

_LEAST_GROUPS_TO_HOLD_OUT = 5


class HeavyWork(NamedTuple):
    projection: Projection
    scores: Array  # Where the matrix lies.
    fitted: Fitted
    backend: str  # It names the device that did the work.


def project_and_cluster(
    matrix: Array, groups: pd.Series | None, scaled: Scaled, settings: Settings, client: Any = None
) -> HeavyWork:
    """One device is chosen for the whole job. `matrix` holds the usable rows of `scaled`.

    Estimators give their results in the kind of array that they were given. A host matrix is therefore passed as it
    is, also for work on a GPU, and its model then needs no GPU.
    """
    method, ks, n = settings.method, settings.ks, matrix.shape[0]
    if isinstance(ks, int) and ks > n:
        raise ValueError(f"{ks} clusters are more than the {n} rows that have readings (n_samples={n}).")
    if not n:
        raise ValueError(f"No row can be clustered: for the {method.distance.name} distance, {method.distance.reason}.")
    held_out, coarsest, seed = _groups_to_hold_out(groups), scaled.coarsest_steps(), settings.random_state
    steps = scaled.steps() if method.needs_resolution(ks, groups is not None) else np.zeros(matrix.shape[1])
    coarse = np.flatnonzero(steps) if steps.any() else np.zeros(1, np.intp)
    moves = steps * (coarse[:, None] == np.arange(len(steps)))

    def work(X: Any, backend: str) -> HeavyWork:
        projection, scores = method.project(X, settings.pca, backend, settings.progress)
        if is_dask(scores) and scores is not X:
            scores = scores.persist()
        clustered, resolution = (scores, projection.in_scores(moves)) if method.takes_scores() else (X, steps)
        search = Search(ks, settings.criterion, seed, held_out, resolution, groups is not None, coarsest)
        return HeavyWork(projection, scores, method.cluster(clustered, search, backend, settings.progress), backend)

    if client is not None:
        from xpcluster.rows.dask.visiting import gathered, on_cluster

        def work_and_gather(X: Any) -> HeavyWork:
            result = work(X, settings.backend)
            return result._replace(scores=matrix if result.scores is X else like_input(gathered(result.scores), matrix))

        return on_cluster(client, to_host(matrix), work_and_gather)
    workload = method.workload(matrix, ks if isinstance(ks, int) else MOST_CLUSTERS)
    with placed(Backend.parse(settings.backend), matrix, workload) as place:
        method.require_memory(place, n)
        return work(matrix, backend_for(place, settings.backend))


def _groups_to_hold_out(groups: pd.Series | None) -> HostArray | None:
    if groups is None:
        return None
    numbers, names = pd.factorize(groups, use_na_sentinel=False)
    return numbers if len(names) >= _LEAST_GROUPS_TO_HOLD_OUT else None
