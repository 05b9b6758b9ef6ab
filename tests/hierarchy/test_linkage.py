"""Trees against SciPy and against the definitions."""

import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import adjusted_rand_score
from tree_oracle import assert_greedy

import xpcluster as xc
from xpcluster.engine.cpu.fast_paths import small_trees
from xpcluster.engine.cpu.linkage import CpuClusterMatrix

CLASSIC = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
ALL = [*CLASSIC, "bhattacharyya"]
HAR_HEIGHTS = {
    "single": (8.534419, 23025.4096),
    "complete": (30.134365, 28451.7510),
    "average": (24.334373, 26214.6393),
    "weighted": (20.774712, 26404.2532),
    "centroid": (24.559176, 22802.4136),
    "median": (21.984648, 22525.6662),
    "ward": (683.519178, 34915.0955),
}
TUNED = pytest.mark.parametrize("device", ["numpy", pytest.param("cupy", marks=pytest.mark.heavy)], indirect=True)


@pytest.fixture(autouse=True, params=["with the fast path", "without it"])
def _small_tree_fast_path(request, monkeypatch):
    """The CPU builds small trees in one kernel, so each test also runs with that switched off."""
    if request.param == "without it":
        if request.node.callspec.params.get("device", "numpy") != "numpy" or "data_file" in request.fixturenames:
            pytest.skip("the fast path does not apply here")
        monkeypatch.setattr(small_trees, "MOST_ROWS", 0)


def assert_same_tree(Z, expected, rtol=1e-10):
    assert Z.dtype == np.float64
    np.testing.assert_array_equal(Z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(Z[:, 2], expected[:, 2], rtol=rtol)


@pytest.mark.parametrize("method", CLASSIC)
def test_equals_scipy(device, method):
    X = blobs(device.size(150), 7, 3, np.float32)
    assert_same_tree(device.linkage(X, method), hierarchy.linkage(X.astype(float), method))


@TUNED
@pytest.mark.parametrize("method", CLASSIC)
@pytest.mark.parametrize(("n", "d"), [(4500, 2), (1500, 13), (700, 90), (40, 700), (2, 1)])
def test_equals_scipy_at_other_sizes(device, method, n, d):
    X = blobs(n, d, 5) * np.linspace(3, 0.1, d)
    assert_same_tree(device.linkage(X, method), hierarchy.linkage(X, method))


@TUNED
@pytest.mark.parametrize("method", CLASSIC)
def test_har(device, har, method):
    heights = device.linkage(har, method)[:, 2]
    np.testing.assert_allclose([heights[-1], heights.sum()], HAR_HEIGHTS[method], rtol=1e-7)


@TUNED
def test_suite(device, data_file):
    paths = sorted(data_file("suite").glob("*.npz"))
    assert paths
    for path in paths:
        X = np.load(path)["X"][:3000]
        np.testing.assert_allclose(device.linkage(X, "single")[:, 2], hierarchy.linkage(X, "single")[:, 2], rtol=1e-12)
        # These sets are full of ties, which a little noise breaks.
        X = X + np.random.default_rng(0).normal(size=X.shape) * X.std() * 1e-5
        for method in CLASSIC[1:]:
            assert_same_tree(device.linkage(X, method), hierarchy.linkage(X, method), rtol=1e-8)


def awkward(kind, n):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 3))
    if kind == "grid":
        return np.stack(np.unravel_index(rng.permutation(n), (n, 5)), axis=1).astype(float)
    if kind == "repeats":
        return rng.integers(3, size=(n, 2)).astype(float)
    if kind == "chain":
        return 3.0 ** np.arange(-n, n, 2)[:, None]
    if kind == "wild":
        X[3, 1], X[5, 0] = 1e30, -3e12
    if kind == "tight groups":
        X += np.where(np.arange(n) % 2, 3e4, -3e4)[:, None]
    return X.astype(np.float32)


@pytest.mark.parametrize("method", ["single", "average", "median", "ward"])
@pytest.mark.parametrize("kind", ["grid", "repeats", "chain", "wild", "tight groups"])
def test_awkward_rows(device, method, kind):
    X = awkward(kind, device.size(40))
    assert_greedy(device.linkage(X, method), X, method)


@TUNED
@pytest.mark.parametrize("method", ["single", "centroid", "ward"])
def test_a_screen_loses_nothing_beside_wild_rows_and_tight_groups(device, method):
    X = blobs(2000, 20, 4)
    X[::2] = X[::2] * 1e-4 + 1e4
    X[[5, 701, 1503], [1, 2, 3]] = 1e30, -1e18, 1e7
    assert_same_tree(device.linkage(X, method), hierarchy.linkage(X, method), rtol=1e-6)


@pytest.mark.heavy
@pytest.mark.parametrize("method", ALL)
def test_units_and_offsets_change_nothing(device, method):
    X = np.round(blobs(60, 4, 3) * 2**12)
    Z = device.linkage(X, method)
    for factor in (2.0**-40, 2.0**40):
        scale = 1 if method == "bhattacharyya" else factor
        assert_same_tree(device.linkage(X * factor, method), Z * [1, 1, scale, 1])
    assert_same_tree(device.linkage(X + 2.0**50, method), Z, rtol=1e-9 if method != "bhattacharyya" else 1e-6)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"])
@pytest.mark.parametrize("method", ["single", "complete", "centroid"])
def test_metrics(device, method, metric):
    X = blobs(device.size(36), 5, 3)
    assert_greedy(device.linkage(X, method, metric), X, method, metric)


@TUNED
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev", "cosine", "mahalanobis"])
def test_spanning_trees_of_many_rows(device, metric):
    X = blobs(2500, 6, 8, apart=4)
    assert_same_tree(device.linkage(X, "single", metric), hierarchy.linkage(X, "single", metric), rtol=1e-7)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
def test_own_and_precomputed_distances(device, method):
    X, xp = blobs(device.size(70), 4, 3), device.place.xp
    expected = hierarchy.linkage(X, method, "cityblock")
    assert_same_tree(device.linkage(X, method, xc.Distance(lambda x, c: xp.sum(abs(x - c), axis=-1))), expected)
    assert_same_tree(device.linkage(cdist(X, X, "cityblock"), method, "precomputed"), expected)
    assert_same_tree(device.linkage(pdist(X, "cityblock"), method, "precomputed"), expected)


@pytest.mark.parametrize(("covariance", "d"), [("full", 3), ("diagonal", 3), ("auto", 9), ("auto", 19)])
def test_bhattacharyya(device, covariance, d):
    X = blobs(device.size(30), d, 3) * 10.0 ** np.linspace(-3, 3, d)
    with_constant = np.column_stack([X, np.full(len(X), 3.3)])
    Z = device.linkage(with_constant, "bhattacharyya", covariance=covariance, reg=0.5)
    assert_greedy(Z, X, "bhattacharyya", reg=0.5, full=covariance != "diagonal" and d <= 16)


@pytest.mark.parametrize("seed", range(3))
def test_bhattacharyya_separates_shapes_that_ward_confuses(seed):
    rng, truth = np.random.default_rng(seed), np.repeat([0, 1], 200)
    cigars = rng.normal(size=(400, 2)) * [10, 0.5] + truth[:, None] * [0, 4]
    quiet_and_noisy = rng.normal(size=(400, 40)) * np.where(truth, 3, 0.5)[:, None]
    for X in (cigars, quiet_and_noisy):
        assert adjusted_rand_score(truth, xc.cut(xc.linkage(X, "bhattacharyya"), 2)) > 0.95
        assert adjusted_rand_score(truth, xc.cut(xc.linkage(X, "ward"), 2)) < 0.3


@pytest.mark.parametrize("method", ALL)
def test_weights(device, method):
    X = blobs(device.size(30), 3, 3)
    weights = np.random.default_rng(0).uniform(0.1, 30, len(X))
    assert_greedy(device.linkage(X, method, sample_weight=weights), X, method, weights=weights)


@pytest.mark.heavy
@pytest.mark.parametrize("method", ALL)
def test_weights_are_repeats(device, method):
    X, counts = blobs(40, 3, 3), np.random.default_rng(0).integers(4, size=40)
    weighted = device.agglomerative(4, method).fit(device.put(X), sample_weight=counts)
    repeated = device.agglomerative(4, method).fit(device.put(np.repeat(X, counts, axis=0)))
    np.testing.assert_allclose(weighted.distances_[-20:], repeated.distances_[-20:], rtol=1e-9)
    np.testing.assert_array_equal(host(weighted.labels_), host(repeated.predict(device.put(X))))
    assert hierarchy.is_valid_linkage(weighted.linkage_matrix_)


@TUNED
@pytest.mark.parametrize("method", ALL)
def test_ties(device, method):
    assert device.linkage([[0.0], [5.0], [10.0]], method)[0, :2].tolist() in ([0, 1], [1, 2])
    grid = np.indices((30, 30)).reshape(2, -1).T.astype(float)
    assert hierarchy.is_valid_linkage(device.linkage(grid, method))
    equal = device.linkage(np.ones((5000, 3)), method)
    assert hierarchy.is_valid_linkage(equal)
    assert not equal[:, 2].any()
    assert device.linkage([[1.0, 2.0]], method).shape == (0, 4)


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_searches_grow_as_the_rows_do(shape, monkeypatch):
    """These trees have one merge in each round. In the star, every cluster loses its neighbour each time."""
    n, searched, nearest = 400, [], CpuClusterMatrix.nearest
    monkeypatch.setattr(CpuClusterMatrix, "nearest", lambda self, some: searched.append(some) or nearest(self, some))
    lengths = 1.05 ** np.arange(n)
    distances = abs(lengths - lengths[:, None]) if shape == "chain" else (lengths + lengths[:, None]) * (1 - np.eye(n))
    assert_same_tree(
        xc.linkage(distances, "average", "precomputed"), hierarchy.linkage(distances[np.triu_indices(n, 1)], "average")
    )
    assert n <= sum(map(len, searched)) < 25 * n


def test_scipy_takes_the_tree():
    X = blobs(50, 3, 3, apart=9)
    Z = xc.linkage(X)
    assert sorted(hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(50))
    np.testing.assert_allclose(hierarchy.cophenet(Z), hierarchy.cophenet(hierarchy.linkage(X, "ward")))
    for k in (1, 3, 17, 50):
        assert same_partition(xc.cut(Z, k), hierarchy.cut_tree(Z, k)[:, 0])
    assert same_partition(xc.cut(Z, height=Z[30, 2]), hierarchy.fcluster(Z, Z[30, 2], "distance"))


def test_cut():
    Z = xc.linkage([[0, 0], [2, 0], [1, 1.8]], "centroid")
    assert Z[1, 2] < Z[0, 2]
    assert xc.cut(Z).tolist() == xc.cut(Z, 2).tolist() == [0, 0, 1]
    assert xc.cut(Z, height=1.9).tolist() == xc.cut(Z, 1, height=1.9).tolist() == [0, 1, 2]
    assert xc.cut(Z, height=np.inf).tolist() == [0, 0, 0]
    assert xc.cut(Z, 2, height=9, sample_weight=[1, 1, 3]).tolist() == [1, 1, 0]
    for bad, message in ((Z[:, :3], "shape"), (Z[::-1], "row 0"), (Z[[0, 0]], "row 1"), (Z * np.nan, "row 0")):
        with pytest.raises(ValueError, match=message):
            xc.cut(bad)
    with pytest.raises(ValueError, match="n_clusters=4 is more"):
        xc.cut(Z, 4)


@pytest.mark.parametrize(
    ("X", "method", "metric", "message"),
    [
        (np.eye(3), "ward", "cosine", "no meaning with the cosine distance: .* variance"),
        (np.eye(3), "median", "manhattan", "no meaning"),
        (np.eye(3), "bhattacharyya", "sqeuclidean", "no meaning"),
        (np.eye(3), "centroid", "periodic", "angles have none"),
        (np.eye(3), "single", "kullback_leibler", "symmetric"),
        (np.eye(3), "wards", "euclidean", "must be one of"),
        (np.eye(3), "single", "euclid", "not a known distance"),
        (np.eye(3), "single", lambda x, c: 0, "wrapped"),
        ([[1, 2], [0, 0], [2, 1]], "average", "cosine", "row 1 of X"),
        ([[1, 2], [2, 1], [3.3, 3.3]], "average", "correlation", "row 2 of X"),
        ([[1, 2], [2, np.nan]], "single", "euclidean", "NaN at row 1, column 1"),
        ([[1e300], [-1e300]], "ward", "euclidean", "too large"),
        (np.ones((2, 3)), "single", "precomputed", "square"),
        (np.ones((2, 2)), "single", "precomputed", "diagonal; X has 1 at row 0, column 0"),
        ([[0, 1], [2, 0]], "single", "precomputed", "symmetric .* 1 at row 0, column 1"),
        ([[0, -1], [-1, 0]], "single", "precomputed", "not negative"),
        (np.ones(4), "single", "precomputed", "Condensed"),
        ([[1], [2]], "single", xc.Distance(lambda x, c: (x - c).sum(axis=-1)), "symmetric.* from row 0 to row 1"),
        ([[1], [2]], "single", xc.Distance(lambda x, c: abs(x - c).sum()), "axis=-1"),
        ([[1], [-2]], "single", xc.Distance(lambda x, c: np.log(x + 0 * c).sum(axis=-1)), "NaN for row 1"),
    ],
)
def test_refusals(X, method, metric, message):
    with pytest.raises(ValueError, match=message):
        xc.linkage(X, method, metric)


@pytest.mark.heavy
def test_a_matrix_that_cannot_fit_is_refused(device):
    X = np.zeros((1_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match=r"8,000,000,000,000 bytes .* Ward"):
        device.linkage(X, "complete")
    with pytest.raises(MemoryError, match="8,000,000,000,000 bytes"):
        device.agglomerative(2, "average").fit(device.put(X))


def test_distances_in_place_of_rows():
    X = blobs(9, 2, 2)
    with pytest.raises(ValueError, match="precomputed"):
        xc.linkage(pdist(X), "average")
    with pytest.warns(UserWarning, match="looks like a matrix of distances"):
        xc.linkage(cdist(X, X), "average")
