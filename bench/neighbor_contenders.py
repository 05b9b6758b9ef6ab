"""As `contenders`, for neighbours. Each library builds its index and finds the k nearest of every row."""

from importlib.util import find_spec

import numpy as np
from contenders import backend_of
from sklearn import neighbors

import xpcluster as xc


def k_nearest(X, k):
    def mean_distance(found):
        return float(found[0].mean())

    ours = xc.NearestNeighbors(k, backend=backend_of(X), progress=False)
    yield "xpcluster", lambda: ours.fit(X).kneighbors(X), mean_distance
    if isinstance(X, np.ndarray):
        theirs = neighbors.NearestNeighbors(n_neighbors=k, n_jobs=-1)
        yield "scikit-learn", lambda: theirs.fit(X).kneighbors(X), mean_distance
        if find_spec("faiss"):
            import faiss

            yield "faiss flat", lambda: faiss.knn(X, X, k), lambda found: float(np.sqrt(found[0]).mean())
    elif find_spec("cuml"):
        import cuml

        yield "cuML", lambda: cuml.NearestNeighbors(n_neighbors=k).fit(X).kneighbors(X), mean_distance
