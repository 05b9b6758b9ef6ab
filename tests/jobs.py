"""Whole jobs whose results must not depend on where the rows are."""

import numpy as np
from oracle import host

import xpcluster as xc

N_ROWS = 600
WEIGHTS = np.arange(N_ROWS) % 3.0
LABELS = np.array(["b", "a", "c"])[np.arange(N_ROWS) ** 2 // 1000 % 3]


def _centers(model, X, weights=None):
    model.fit(X, sample_weight=weights)
    cost = model.cost_ if hasattr(model, "cost_") else model.inertia_
    applied = model.predict(X), model.transform(X), model.score(X, sample_weight=weights)
    return model.labels_, model.cluster_centers_, cost, model.n_iter_, *applied


def _round_trip(model, X, **options):
    transformed = model.fit_transform(X, **options)
    return transformed, model.transform(X), model.inverse_transform(transformed), model.mean_


def _tree(model, X):
    return model.fit(X).labels_, model.linkage_matrix_, model.predict(X)


def _scores(X, **options):
    names = "cluster_error", "clustering_error", "scatter_ratio", "calinski_harabasz_score", "davies_bouldin_score"
    return [getattr(xc.metrics, name)(X, LABELS, sample_weight=WEIGHTS, **options) for name in names]


def _gradient(distance, **options):
    return xc.GradientKMeans(3, distance, n_init=1, max_iter=4, random_state=0, **options)


def _with_an_empty_cluster(X, **options):
    return _centers(xc.KMeans(3, init=np.outer([0, 1, 1e3], np.ones(6)), max_iter=4, **options), X)


JOBS = {
    "k-means": lambda X, **options: _centers(xc.KMeans(4, random_state=0, **options), X),
    "weighted k-means||": lambda X, **options: _centers(
        xc.KMeans(4, init="k-means||", refine=False, random_state=0, **options), X, WEIGHTS
    ),
    "gaussian starts": lambda X, **options: _centers(
        xc.KMeans(4, init="gaussian", n_init=2, refine=False, random_state=0, **options), X
    ),
    "partition": lambda X, **options: _centers(xc.KMeans(3, init=np.arange(N_ROWS) % 3, **options), X, WEIGHTS),
    "empty cluster": _with_an_empty_cluster,
    "mini-batches": lambda X, **options: _centers(
        xc.MiniBatchKMeans(4, batch_size=100, random_state=0, **options), X, WEIGHTS
    ),
    "manhattan": lambda X, **options: _centers(_gradient("manhattan", **options), X, WEIGHTS),
    "cosine": lambda X, **options: _centers(_gradient("cosine", **options), X),
    "mahalanobis in batches": lambda X, **options: _centers(_gradient("mahalanobis", batch_size=200, **options), X),
    "scaler": lambda X, **options: _round_trip(xc.StandardScaler(**options), X, sample_weight=WEIGHTS),
    "PCA": lambda X, **options: _round_trip(xc.PCA(3, whiten=True, **options), X),
    "scores": _scores,
    "silhouette": lambda X, **options: [
        xc.metrics.silhouette_score(X, LABELS, sample_size=90, random_state=0, **options)
    ],
    "prototypes": lambda X, **options: _tree(
        xc.AgglomerativeClustering(3, "average", "cosine", n_prototypes=20, random_state=0, **options), X
    ),
    "ward": lambda X, **options: _tree(xc.AgglomerativeClustering(3, **options), X),
    "divisive": lambda X, **options: _tree(xc.DivisiveClustering(3, random_state=0, **options), X),
}


def assert_same(found, expected, rtol=1e-8):
    for pair in zip(found, expected, strict=True):
        first, second = (np.asarray(value) if np.isscalar(value) else host(value) for value in pair)
        np.testing.assert_allclose(first, second, rtol=rtol, atol=rtol, strict=True)
