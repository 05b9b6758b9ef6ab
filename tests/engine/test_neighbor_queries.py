"""The k nearest, radius and reachability queries of a neighbour index, against float64 brute force."""

import numpy as np
import pytest
from oracle import blobs
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster.hierarchy.spanning import components_within, spanning_tree
from xpcluster.runtime.progress import Progress

RNG = np.random.default_rng(0)
TIGHT = RNG.integers(0, 16, (150, 3)) * 0.5
CASES = {
    "blobs": blobs(150, 5, 3),
    "wide": blobs(150, 40, 3).astype(np.float32),
    "grid": RNG.permutation(np.indices((12, 12)).reshape(2, -1).T).astype(np.float32),
    "wide ties": RNG.integers(0, 2, (150, 20)).astype(np.float32),
    "copies": RNG.integers(0, 3, (150, 1)).astype(np.float64),
    "offset": (TIGHT + 50000).astype(np.float32),
    "far groups": (np.tile(TIGHT, 7) + RNG.choice([-30000, 30000], (150, 1))).astype(np.float32),
    "wild reading": np.vstack([blobs(149, 20, 3), np.full((1, 20), 9.9e37)]),
    "tiny units": TIGHT * 2.0**-40,
    "huge units": np.tile(TIGHT, 7) * 2.0**40,
}
EUCLIDEAN = [(name, "euclidean") for name in CASES]
OTHERS = [("grid", "cityblock"), ("grid", "chebyshev"), ("wide ties", "sqeuclidean"), ("wide", "cosine")]
each_case = pytest.mark.parametrize(("name", "metric"), EUCLIDEAN + OTHERS)


def radius_for(distances):
    """A distance that occurs, if it is exact in any order of summing; or else one between two that occur."""
    radius = np.median(np.sort(distances)[:, 6], overwrite_input=True)
    return radius if (distances == radius).sum() > 2 else radius * (1 + 1e-7)


def assert_found(found, distances):
    """`distances` is infinite for the pairs that must not be found."""
    least = distances.min(axis=1)
    np.testing.assert_array_equal(found[0], np.where(least < np.inf, distances.argmin(axis=1), -1))
    np.testing.assert_allclose(found[1], least, rtol=1e-9, atol=1e-15 * (least == 0).any())


@each_case
@pytest.mark.parametrize("are_new", [False, True])
def test_nearest_and_radius_queries(device, name, metric, are_new):
    X = CASES[name]
    n = 100 if are_new else len(X)
    asked = np.arange(len(X))[:59:-1]
    distances = cdist(X[asked], X[:n], metric)
    radius = radius_for(distances)
    is_within = distances <= radius
    weights = np.arange(n) % 4 * 0.5
    with device.open(X[:n]) as rows:
        index = rows.engine.neighbor_index(xc.distances.get(metric), rows.whole())
        queries = rows.place.put(X[asked]) if are_new else asked
        for k in (7, n):
            neighbors, found = index.k_nearest(queries, k)
            np.testing.assert_array_equal(neighbors, np.argsort(distances, kind="stable")[:, :k])
            np.testing.assert_allclose(found, np.sort(distances)[:, :k], rtol=1e-9, atol=1e-15 * (metric == "cosine"))

        listed = np.zeros(distances.shape, int)
        for pairs in index.within(queries, radius):
            np.add.at(listed, pairs[:2], 1)
            np.testing.assert_allclose(pairs.distances, distances[pairs[:2]], rtol=1e-9, atol=1e-15)
        np.testing.assert_array_equal(listed, is_within)
        np.testing.assert_array_equal(index.weight_within(queries, radius), is_within.sum(axis=1))
        np.testing.assert_array_equal(
            index.weight_within(queries, radius, weights, 4), (is_within @ weights).clip(0, 4)
        )
        np.testing.assert_array_equal(index.weight_within(queries, np.inf), n)
        found = index.nearest_marked(queries, weights == 1, radius)
        assert_found(found, np.where(is_within & (weights == 1), distances, np.inf))


@each_case
def test_reachability_tree_is_kruskals_under_the_rule_for_ties(device, name, metric):
    X = CASES[name]
    n, distances = len(X), cdist(X, X, metric)
    cores = np.sort(distances)[:, 4]
    first, second = np.triu_indices(n, 1)
    lengths = np.maximum(distances[first, second], np.maximum(cores[first], cores[second]))
    sets = DisjointSet(range(n))
    edges = [
        e for e in np.lexsort((second, first, distances[first, second], lengths)) if sets.merge(first[e], second[e])
    ]
    with device.open(X) as rows:
        index = rows.engine.neighbor_index(xc.distances.get(metric), rows.whole())
        tree = spanning_tree(index, n, Progress(), index.k_nearest(np.arange(n), 5)[1][:, -1])
    np.testing.assert_allclose(tree.heights, lengths[edges], rtol=1e-9)
    np.testing.assert_array_equal(tree[:2], (first[edges], second[edges]))


@each_case
def test_components_within_a_radius(device, name, metric):
    X = CASES[name]
    distances = cdist(X, X, metric)
    radius, is_marked = radius_for(distances), np.arange(len(X)) % 3 > 0
    with device.open(X) as rows:
        index = rows.engine.neighbor_index(xc.distances.get(metric), rows.whole())
        labels = components_within(index, is_marked, radius, Progress())
    expected = connected_components(distances[is_marked][:, is_marked] <= radius)[1]
    np.testing.assert_array_equal(labels[is_marked], expected)
    assert (labels[~is_marked] == -1).all()
