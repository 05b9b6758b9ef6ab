"""PCA, the choice of K and the clustering, on one device or on a cluster."""

from typing import Any, NamedTuple

import pandas as pd

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.backend.choice import Backend
from xpcluster.hierarchy.linkage import planned_work
from xpcluster.hierarchy.methods import METHODS
from xpcluster.preprocessing.pca import PCA
from xpcluster.rows.opening import overflows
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
    work = 0.0 if settings.distance.formula is None else d / 2 + 6 * k
    if auto.method in METHODS and auto.n_prototypes is None:
        work = planned_work(matrix, METHODS[auto.method], settings.distance, auto.backend) / 4
    choice = Backend.parse(auto.backend)
    place = choice.place_for(matrix, work)
    X = matrix if overflows(matrix, place) else place.put(matrix)
    return _fit(auto, X, settings, units, place.name + "+portable" * choice.portable)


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
