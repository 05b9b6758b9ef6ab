"""Trees from precomputed distances, and silhouettes from a sample."""

import numpy as np
import pytest
from oracle import blobs, same_partition
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import xpcluster as xc


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
def test_euclidean_linkages_from_distances(device, method):
    distances = pdist(blobs(device.size(70), 4, 3))
    np.testing.assert_allclose(device.linkage(distances, method, "precomputed"), hierarchy.linkage(distances, method))


def test_ward_from_distances_with_weights_and_in_any_units():
    X, weights = blobs(30, 3, 3), np.arange(30) % 3
    expected = hierarchy.linkage(np.repeat(X, weights, axis=0), "ward")[-19:, 2]
    for unit in (2.0**-40, 2.0**40):
        tree = xc.linkage(pdist(X) * unit, "ward", "precomputed", sample_weight=weights)
        np.testing.assert_allclose(tree[-19:, 2] / unit, expected)
    labels = xc.AgglomerativeClustering(3, metric="precomputed").fit_predict(squareform(pdist(X)))
    assert same_partition(labels, hierarchy.fcluster(hierarchy.linkage(X, "ward"), 3, "maxclust"))


def test_a_sample_that_misses_a_rare_cluster_is_blamed():
    X, labels = blobs(3000, 2, 1), np.arange(3000) < 2
    with pytest.raises(ValueError, match=r"sample of 200 rows holds 1 of the 2 clusters.*sample_size"):
        xc.metrics.silhouette_score(X, labels, sample_size=200, random_state=0)
    with pytest.raises(ValueError, match="Number of labels is 1"):
        xc.metrics.silhouette_score(X, np.zeros(3000), sample_size=200)
