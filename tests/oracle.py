"""Float64 brute force and test data, sharing no arithmetic with the package."""

import numpy as np
from scipy.spatial.distance import cdist

from xpcluster.backend.arrays import to_host as host


def squared_distances(X, centers):
    return cdist(host(X).astype(float), host(centers).astype(float), "sqeuclidean")


def assert_nearest(X, centers, labels):
    """Exactly the nearest, but for float64's own rounding; ties to the lowest number."""
    squared, labels = squared_distances(X, centers), host(labels)
    own, least = squared[np.arange(len(labels)), labels], squared.min(axis=1)
    assert np.count_nonzero(own > least * (1 + 1e-11)) == 0
    assert np.count_nonzero((own == least) & (labels != squared.argmin(axis=1))) == 0
    return own


def assert_belong_together(model, X, weights=None):
    own = assert_nearest(X, model.cluster_centers_, model.labels_)
    np.testing.assert_allclose(model.inertia_, np.sum(own if weights is None else own * weights), rtol=1e-10)


def lloyd(X, centers, iterations, weights=None):
    """Centres are rounded to X's type, as stored centres are. No cluster may fall empty."""
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(iterations):
        labels = squared_distances(X, centers).argmin(axis=1)
        members = [labels == cluster for cluster in range(len(centers))]
        centers = np.array([np.average(X[own].astype(float), 0, weights[own]) for own in members], X.dtype)
    return centers, squared_distances(X, centers).argmin(axis=1)


def principal_axes(X):
    """Variances and axes by the singular value decomposition, each axis's largest loading positive."""
    X = host(X).astype(float)
    _, lengths, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return lengths**2 / (len(X) - 1), axes * signs[:, None]


def blobs(n, d, k, dtype=np.float64, apart=1.5, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(k, d)) * apart
    return (centers[rng.integers(k, size=n)] + rng.normal(size=(n, d))).astype(dtype)


def decaying(n, d, dtype=np.float64, rank=30, seed=0):
    """Rows whose variances fall steadily, over a little noise."""
    rng = np.random.default_rng(seed)
    signal = (rng.normal(size=(n, rank)) * 0.8 ** np.arange(rank)) @ rng.normal(size=(rank, d))
    return (signal + 0.01 * rng.normal(size=(n, d)) + rng.normal(size=d)).astype(dtype)


def same_partition(labels, expected):
    pairs = set(zip(host(labels).tolist(), np.asarray(expected).tolist(), strict=True))
    return len(pairs) == len({left for left, _ in pairs}) == len({right for _, right in pairs})
