"""As `contenders`, for trees and scores."""

from importlib.util import find_spec

import numpy as np
from contenders import backend_of
from sklearn import cluster, metrics

import xpcluster as xc


def linkage(method):
    def entries(X, _):
        on_gpu = not isinstance(X, np.ndarray)
        rows = X.get() if on_gpu else X  # cuhc takes host input, so both pay for the copy
        yield "xpcluster", lambda: xc.linkage(rows, method, backend=backend_of(X), progress=False), None
        if on_gpu and find_spec("cuhc"):
            import cuhc

            yield "cuhc", lambda: cuhc.linkage(rows, method=method), None
        if not on_gpu and find_spec("fastcluster") and method != "bhattacharyya" and len(X) <= 20_000:
            import fastcluster

            function = fastcluster.linkage_vector if X.shape[1] <= 32 else fastcluster.linkage
            yield f"fastcluster {function.__name__}", lambda: function(X, method), None

    return entries


def silhouette(X, k):
    labels = np.arange(len(X)) * k // len(X)
    yield "xpcluster", lambda: xc.metrics.silhouette_score(X, labels, backend=backend_of(X), progress=False), None
    if isinstance(X, np.ndarray):
        yield "scikit-learn", lambda: metrics.silhouette_score(X, labels), None


def divisive(X, k):
    def error(model):
        return xc.metrics.clustering_error(X, model.labels_)

    ours = xc.DivisiveClustering(k, random_state=0, backend=backend_of(X), progress=False)
    yield "xpcluster", lambda: ours.fit(X), error
    if isinstance(X, np.ndarray):
        yield "BisectingKMeans", lambda: cluster.BisectingKMeans(k, random_state=0).fit(X), error
