"""The linkages from their definitions, with no update rule and nothing kept between merges."""

from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import cdist


class Definition:
    """A cluster is a list of its rows, and one of how much each counts in it."""

    def __init__(self, X, method, metric="euclidean", weights=None, reg=1, full=True):
        self.X, self.method, self.metric, self.reg, self.full = X.astype(float), method, metric, reg, full
        self.weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
        gaps = self.X - np.average(self.X, 0, self.weights)
        self.variances = np.average(gaps**2, 0, self.weights)

    def union(self, a, b):
        rows = a[0] + b[0]
        if self.method in ("weighted", "median"):
            return rows, [share / 2 for share in a[1] + b[1]]
        return rows, list(self.weights[rows] / self.weights[rows].sum())

    def between(self, a, b):
        (A, u), (B, v) = ((self.X[rows], np.array(shares)) for rows, shares in (a, b))
        sizes = self.weights[a[0]].sum(), self.weights[b[0]].sum()
        if self.method in ("single", "complete", "average", "weighted"):
            pairs = cdist(A, B, self.metric)
            return {"single": pairs.min(), "complete": pairs.max()}.get(self.method, u @ pairs @ v)
        if self.method == "bhattacharyya":
            first, second = self._covariance(A, u, sizes[0]), self._covariance(B, v, sizes[1])
            gap, pooled = u @ A - v @ B, (first + second) / 2
            logs = [np.linalg.slogdet(matrix)[1] for matrix in (pooled, first, second)]
            return gap @ np.linalg.solve(pooled, gap) / 8 + (logs[0] - (logs[1] + logs[2]) / 2) / 2
        factor = np.sqrt(2 * np.prod(sizes) / sum(sizes)) if self.method == "ward" else 1
        return cdist([A[0] + u @ (A - A[0])], [B[0] + v @ (B - B[0])], self.metric)[0, 0] * factor

    def _covariance(self, rows, shares, size):
        gaps = rows - shares @ rows
        covariance = (gaps.T * shares) @ gaps + np.diag(self.variances) * self.reg / size
        return covariance if self.full else np.diag(np.diag(covariance))


def assert_greedy(Z, X, *arguments, **parameters):
    """Each merge joins a closest pair, at their distance. Ties may go either way."""
    assert is_valid_linkage(Z)
    definition, n = Definition(X, *arguments, **parameters), len(X)
    clusters = {row: ([row], [1.0]) for row in range(n)}
    gaps = {pair: definition.between(*map(clusters.get, pair)) for pair in combinations(clusters, 2)}
    for step, (left, right, height, count) in enumerate(Z):
        np.testing.assert_allclose(
            [gaps[left, right], min(gaps.values())], height, rtol=1e-9, atol=1e-13 * Z[:, 2].min()
        )
        union = definition.union(clusters.pop(left), clusters.pop(right))
        gaps = {pair: gap for pair, gap in gaps.items() if left not in pair and right not in pair}
        gaps.update({(other, n + step): definition.between(cluster, union) for other, cluster in clusters.items()})
        clusters[n + step] = union
        assert count == len(union[0])


def cluster_errors(X, labels, metric="euclidean"):
    X = X.astype(float)
    return np.array([cdist(X[labels == g], [X[labels == g].mean(0)], metric).mean() for g in np.unique(labels)])


def clustering_error(X, labels, metric="euclidean"):
    return np.average(cluster_errors(X, labels, metric), weights=np.unique(labels, return_counts=True)[1])
