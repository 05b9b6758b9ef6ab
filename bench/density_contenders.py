"""As `contenders`, for density and spectral clustering. All libraries get the same rows, projected beforehand."""

from importlib.util import find_spec

import numpy as np
from contenders import backend_of
from sklearn import cluster

import xpcluster as xc

_MOST_ROWS_FOR_PRIM = 30_000  # scikit-learn's HDBSCAN measures every pair.


def _projected(X, n_components):
    """Standardised and projected on so many components. With 0, the rows as they are."""
    return xc.PCA(n_components).fit_transform(xc.StandardScaler().fit_transform(X)) if n_components else X


def hdbscan(n_components):
    def entries(X, _):
        X = _projected(X, n_components)
        yield "xpcluster", lambda: xc.HDBSCAN(25, 10, backend=backend_of(X), progress=False).fit(X), None
        if not isinstance(X, np.ndarray):
            return
        if len(X) <= _MOST_ROWS_FOR_PRIM:
            algorithm = "auto" if n_components else "brute"
            yield (
                "scikit-learn",
                lambda: cluster.HDBSCAN(25, 10, algorithm=algorithm, n_jobs=-1, copy=True).fit(X),
                None,
            )
        if find_spec("fast_hdbscan") and n_components:
            import fast_hdbscan

            # Its min_samples does not count the row itself. Without weights, it takes a slow, approximate search
            # for more than 30 columns.
            peer = fast_hdbscan.HDBSCAN(min_cluster_size=25, min_samples=9)
            weights = np.ones(len(X), np.float32) if n_components > 30 else None
            yield "fast_hdbscan", lambda: peer.fit(X, sample_weight=weights), None

    return entries


def dbscan(n_components):
    def entries(X, _):
        X = _projected(X, n_components)
        eps = float(np.median(xc.HDBSCAN(25, 11, progress=False).fit(X).core_distances_.tolist()))
        yield "xpcluster", lambda: xc.DBSCAN(eps, 10, backend=backend_of(X), progress=False).fit(X), None
        if not isinstance(X, np.ndarray):
            return
        yield "scikit-learn", lambda: cluster.DBSCAN(eps, min_samples=10, n_jobs=-1).fit(X), None
        if find_spec("dbscan") and X.shape[1] <= 20:  # It takes no more columns.
            from dbscan import DBSCAN

            yield "dbscan", lambda: DBSCAN(X.astype(np.float64), eps=eps, min_samples=10), None

    return entries


def spectral(X, k):
    X = _projected(X, 102)
    ours = xc.SpectralClustering(k, 10, random_state=0, backend=backend_of(X), progress=False)
    yield "xpcluster", lambda: ours.fit(X), None
    if isinstance(X, np.ndarray):
        theirs = cluster.SpectralClustering(k, affinity="nearest_neighbors", n_neighbors=10, random_state=0, n_jobs=-1)
        yield "scikit-learn", lambda: theirs.fit(X), None


TASKS = {
    "HDBSCAN": hdbscan(0),
    "DBSCAN": dbscan(0),
    **{f"HDBSCAN on PCA {n}": hdbscan(n) for n in (8, 32)},
    **{f"DBSCAN on PCA {n}": dbscan(n) for n in (8, 32)},
    "spectral on PCA 102": spectral,
}
