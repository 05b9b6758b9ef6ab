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


def rows_of(name, device):
    """Triton's interpreter gets fewer."""
    return CASES[name][-30:] if device.is_interpreted else CASES[name]


def radius_for(distances):
    """A distance that occurs, if it is exact in any order of summing; or else one between two that occur."""
    radius = np.median(np.sort(distances)[:, 6])
    return radius if (distances == radius).sum() > 2 else radius * (1 + 1e-7)


def assert_found(found, distances):
    """`distances` is infinite for the pairs that must not be found."""
    least = distances.min(axis=1)
    np.testing.assert_array_equal(found[0], np.where(least < np.inf, distances.argmin(axis=1), -1))
    np.testing.assert_allclose(found[1], least, rtol=1e-9, atol=1e-15 * (least == 0).any())


@each_case
@pytest.mark.parametrize("are_new", [False, True])
def test_nearest_and_radius_queries(device, name, metric, are_new):
    X = rows_of(name, device)
    n = len(X) * 2 // 3 if are_new else len(X)
    asked = np.arange(len(X))[: len(X) // 2 : -1]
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
    X = rows_of(name, device)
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
    X = rows_of(name, device)
    distances = cdist(X, X, metric)
    radius, is_marked = radius_for(distances), np.arange(len(X)) % 3 > 0
    with device.open(X) as rows:
        index = rows.engine.neighbor_index(xc.distances.get(metric), rows.whole())
        labels = components_within(index, is_marked, radius, Progress())
    expected = connected_components(distances[is_marked][:, is_marked] <= radius)[1]
    np.testing.assert_array_equal(labels[is_marked], expected)
    assert (labels[~is_marked] == -1).all()


@pytest.mark.parametrize("d", [3, 24])
def test_queries_across_many_tiles(device, d):
    """The CPU's tree gets several top nodes. The wide rows lie in groups too tight for float16."""
    n = 1100 if device.is_interpreted else 14_000
    rng = np.random.default_rng(1)
    X = rng.integers(0, 20, (n, d)) + (d > 3) * rng.choice([-1e5, 1e5], (n, 1))
    asked = rng.choice(n, 30 if device.is_interpreted else 150, replace=False)
    distances = cdist(X[asked], X)
    radius = np.sort(distances[0])[400]
    groups, cores = np.digitize(X[:, 1] % 1e3, [5, 10]), rng.choice(np.sort(distances[0])[:99], n)
    reach = np.maximum(distances, np.maximum(cores[asked, None], cores))
    reach[groups[asked, None] == groups] = np.inf
    with device.open(X) as rows:
        index = rows.engine.neighbor_index(xc.distances.get("euclidean"), rows.whole())
        for queries in (asked, rows.place.put(X[asked])):
            np.testing.assert_array_equal(index.k_nearest(queries, 40)[0], np.argsort(distances, kind="stable")[:, :40])
        np.testing.assert_array_equal(index.weight_within(asked, radius), (distances <= radius).sum(axis=1))
        cells = np.concatenate([pairs.queries * n + pairs.neighbors for pairs in index.within(asked, radius)])
        np.testing.assert_array_equal(np.sort(cells), np.flatnonzero(distances <= radius))
        found = index.nearest_reachable(asked, groups, cores, np.full(len(asked), np.inf))
    np.testing.assert_array_equal(found.neighbors, np.lexsort((distances, reach))[:, 0])
    np.testing.assert_array_equal(found.reachabilities, reach.min(axis=1))


@pytest.mark.parametrize("device", ["cupy"], indirect=True)
def test_pairs_that_overflow_the_gpus_buffer_come_in_parts(device, monkeypatch):
    monkeypatch.setattr("xpcluster.engine.gpu.neighbor_queries._PAIRS_AT_ONCE", 500)
    with device.open(CASES["blobs"]) as rows:
        index = rows.engine.neighbor_index(xc.distances.get("euclidean"), rows.whole())
        cells = [pairs.queries * 150 + pairs.neighbors for pairs in index.within(np.arange(9), np.inf)]
    assert max(map(len, cells)) <= 500
    np.testing.assert_array_equal(np.sort(np.concatenate(cells)), np.arange(9 * 150))
