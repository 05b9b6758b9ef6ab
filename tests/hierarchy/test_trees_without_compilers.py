"""Trees and scores in a process that can import neither Numba nor Triton."""

import subprocess
import sys

import pytest

SETUP = """
import sys

sys.modules["numba"] = sys.modules["triton"] = None

import numpy as np
from scipy.cluster import hierarchy
from sklearn import metrics

import xpcluster as xc

portable = {"backend": "numpy+portable"}
truth = np.repeat([0, 1, 2], [15, 10, 5])
X = np.random.default_rng(0).normal(size=(30, 3)) + 20 * truth[:, None]
"""
TREES = """
for method in ("single", "complete", "average", "weighted", "centroid", "median", "ward"):
    tree = xc.linkage(X, method, **portable)
    np.testing.assert_allclose(tree, hierarchy.linkage(X, method))
    np.testing.assert_array_equal(xc.cut(tree, 3), truth)
assert hierarchy.is_valid_linkage(xc.linkage(X, "bhattacharyya", **portable))
"""
SCORES = """
for name in ("silhouette_samples", "silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"):
    np.testing.assert_allclose(getattr(xc.metrics, name)(X, truth, **portable), getattr(metrics, name)(X, truth))
means = np.array([X[truth == cluster].mean(axis=0) for cluster in range(3)])
errors = np.linalg.norm(X - means[truth], axis=1)
np.testing.assert_allclose(xc.metrics.cluster_error(X, truth, **portable), np.bincount(truth, errors) / [15, 10, 5])
np.testing.assert_allclose(xc.metrics.clustering_error(X, truth, **portable), errors.mean())
between = ((means - X.mean(axis=0)) ** 2).sum(axis=1)
np.testing.assert_allclose(xc.metrics.scatter_ratio(X, truth, **portable), (errors**2).mean() / between.mean())
gap = xc.metrics.cluster_distance(X[:15], X[15:25], "centroid", **portable)
np.testing.assert_allclose(gap, np.linalg.norm(means[0] - means[1]))
"""
ESTIMATORS = """
models = xc.AgglomerativeClustering(3), xc.AgglomerativeClustering(3, n_prototypes=9), xc.DivisiveClustering(3)
for model in models:
    np.testing.assert_array_equal(model.set_params(random_state=0, **portable).fit(X).predict(X), truth)
"""


@pytest.mark.parametrize("checks", [TREES + SCORES, ESTIMATORS], ids=["functions", "estimators"])
def test_trees_and_scores_need_no_compiler(checks):
    result = subprocess.run([sys.executable, "-c", SETUP + checks], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
