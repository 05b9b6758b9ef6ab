"""PCA, the choice of K and the clustering, on one device or on a cluster."""

from typing import Any, NamedTuple

import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.backend.choice import Backend
from xpcluster.hierarchy.linkage import require_matrix_memory, tree_workload
from xpcluster.hierarchy.methods import METHODS
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows import measuring
from xpcluster.rows.placement import must_stream, placed
from xpcluster.rows.sources import is_dask
from xpcluster.workflows.auto.settings import Settings
from xpcluster.workflows.selection.paths import with_clusters
from xpcluster.workflows.selection.select import select_k


class Steps(NamedTuple):
    pca: Any
    selection: Any
    model: Any  # with its labels on the host
    scores: Array  # what was clustered


def fit_steps(auto: Any, matrix: HostArray, settings: Settings, groups: pd.Series | None, client: Any) -> Steps:
    """`auto` has the parameters. The rows are copied once, to one device for the whole job."""
    (n, d), k = matrix.shape, settings.ks if isinstance(settings.ks, int) else 20
    if isinstance(settings.ks, int) and k > n:
        raise ValueError(f"{k} clusters are more than the {n} rows that have readings (n_samples={n}).")
    units = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    units = units if units is not None and units.max() >= 4 else None  # enough to hold whole groups out
    if client is not None:
        from xpcluster.rows.dask.visiting import gathered, on_cluster

        def job(X: Any) -> Steps:
            steps = _fit(auto, X, settings, units, auto.backend)
            return steps._replace(scores=matrix if steps.pca is None else gathered(steps.scores))

        return on_cluster(client, matrix, job)
    choice, workload = Backend.parse(auto.backend), measuring.workload(settings.distance, d / 2 + 6 * k, 4)
    method = METHODS.get(auto.method) if auto.n_prototypes is None else None
    if method is not None:
        tree = tree_workload(matrix, method, settings.distance)
        workload = tree._replace(operations=tree.operations / 4)  # PCA leaves fewer columns.
    with placed(choice, matrix, workload) as place:
        if method is not None:
            require_matrix_memory(place, n, method)
        X = matrix if must_stream(matrix, place, workload) else place.put(matrix)
        steps = _fit(auto, X, settings, units, place.name + "+portable" * choice.portable)
    for fitted in filter(None, (steps.pca, steps.model)):
        _move_to_host(fitted)
    return steps


def _move_to_host(estimator: Any) -> None:
    """The table came from the host, so its model must not need a GPU."""
    for name, value in vars(estimator).items():
        if not Place.of(value).is_host:
            setattr(estimator, name, to_host(value))


def _fit(auto: Any, X: Array, settings: Settings, units: HostArray | None, backend: str) -> Steps:
    pca = selection = None
    if settings.pca is not None and X.shape[0] > 1:
        pca = PCA(settings.pca, backend=backend, progress=auto.progress).set_output(transform="default")
        X = pca.fit_transform(X)
        X, pca.backend = X.persist() if is_dask(X) else X, auto.backend
    if isinstance(settings.ks, int) or X.shape[0] == 1:
        k = settings.ks if isinstance(settings.ks, int) else 1
        model = (
            with_clusters(settings.clusterer, k, backend, auto.random_state).set_params(progress=auto.progress).fit(X)
        )
    else:
        options = {"estimator": settings.clusterer, "groups": units, "backend": backend, "progress": auto.progress}
        selection = select_k(X, settings.ks, "auto", auto.random_state, **options)
        model = selection.model
    model.labels_, model.backend = to_host(model.labels_), auto.backend
    return Steps(pca, selection, model, X)
