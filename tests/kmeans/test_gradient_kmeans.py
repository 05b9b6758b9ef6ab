import numpy as np
import pytest
from oracle import blobs, host, same_partition
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import xpcluster as xc

SIX = [2, 4, 6, 10, 12, 14]
NAMES = [name + ":3" * (name == "minkowski") for name in xc.distances.NAMES]
MANHATTAN = xc.Distance(lambda x, c: abs(x - c).sum(axis=-1))


def textbook(device, **parameters):
    parameters = {"optimizer": "gd", "learning_rate": 1, "init": device.column([2, 14]), **parameters}
    return device.gradient(2, "half_sqeuclidean", **parameters).fit(device.column(SIX))


def test_the_textbook_step(device):
    one = textbook(device, max_iter=1)
    assert (host(one.cluster_centers_).ravel().tolist(), one.cost_history_.tolist()) == ([3, 13], [20, 11])
    limit = textbook(device, learning_rate="auto")
    np.testing.assert_allclose(host(limit.cluster_centers_).ravel(), [4, 12], atol=1e-3)
    assert limit.cost_ == pytest.approx(8)


@pytest.mark.parametrize("name", NAMES)
def test_the_textbook_step_is_taken_in_the_data_s_own_columns(name):
    X = np.exp(blobs(40, 3, 2) / 3)
    start = X[:2] * 1.1
    model = xc.GradientKMeans(2, name, optimizer="gd", learning_rate=0.01, init=start, max_iter=2).fit(X)
    for _ in range(2):
        own = model.distance_.value(X[:, None], start).argmin(axis=1)[:, None] == np.arange(2)
        start = start - 0.01 * (model.distance_.gradient(X[:, None], start) * own[:, :, None]).sum(axis=0) / 40
    np.testing.assert_allclose(model.cluster_centers_, start, rtol=1e-10)


@pytest.mark.heavy
def test_a_rate_that_is_too_high(device):
    for rate in (5, 100, 1e300):
        with pytest.raises(ValueError, match="diverges at learning_rate"):
            textbook(device, learning_rate=rate)
    with pytest.warns(ConvergenceWarning, match="swinging"):  # at a constant cost
        assert textbook(device, learning_rate=4, max_iter=20).n_iter_ == 20


def test_the_median(device):
    model = device.gradient(1, "manhattan").fit(device.column([0, 1, 2, 3, 100]))
    assert (float(host(model.cluster_centers_)[0, 0]), model.cost_) == pytest.approx((2, 102), rel=1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("start", ["k-means++", "far"])
def test_known_optima_in_any_units(scale, start, dtype):
    X = (np.random.default_rng(0).exponential(size=(301, 4)) * [1, 5, 0.1, 1] * scale).astype(dtype)
    init, unit = np.full((1, 4), 1e4 * scale) if start == "far" else start, X.astype(float) / scale
    geometric = minimize(lambda c: cdist(unit, [c]).sum(), unit.mean(axis=0), tol=1e-9).x * scale
    direction = (unit / np.linalg.norm(unit, axis=1, keepdims=True)).sum(axis=0)
    own_euclidean = xc.Distance(
        lambda x, c: np.linalg.norm(x - c, axis=-1),
        lambda x, c: (c - x) / np.linalg.norm(x - c, axis=-1, keepdims=True),
    )
    for distance, expected in (
        ("manhattan", np.median(X, axis=0)),
        (MANHATTAN, np.median(X, axis=0)),
        ("euclidean", geometric),
        (own_euclidean, geometric),
        ("cosine", direction / np.linalg.norm(direction)),
        ("kullback_leibler", X.mean(axis=0, dtype=float)),
        ("itakura_saito", X.mean(axis=0, dtype=float)),
    ):
        found = xc.GradientKMeans(1, distance, init=init, random_state=0).fit(X).cluster_centers_[0]
        np.testing.assert_allclose(found, expected, rtol=1e-3, err_msg=str(distance))


def test_angles_meet_across_the_seam(device):
    X = device.column([350, 355, 5, 10, 170, 175, 185, 190, 720])
    for init in ("k-means++", [0, 0, 0, 0, 1, 1, 1, 1, 0]):
        model = device.gradient(2, "periodic:360", init=init).fit(X)
        assert host(model.labels_).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 0]
        np.testing.assert_allclose(abs(host(model.cluster_centers_)).ravel(), [0, 180], atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_labels_centres_and_cost_belong_together(device, name):
    n, max_iter = (30, 2) if device.is_interpreted else (200, 300)
    X, weights = np.exp(blobs(n, 5, 4, np.float32) / 2), np.random.default_rng(0).integers(3, size=n)
    model = device.gradient(3, name, max_iter=max_iter).fit(device.put(X), sample_weight=weights)
    expected = model.distance_.value(X[:, None], host(model.cluster_centers_))
    np.testing.assert_array_equal(host(model.labels_), expected.argmin(axis=1))
    np.testing.assert_array_equal(host(model.predict(device.put(X, np.float64))), host(model.labels_))
    np.testing.assert_allclose(host(model.transform(device.put(X))), expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(
        [model.cost_, -model.score(device.put(X), sample_weight=weights)], expected.min(axis=1) @ weights, rtol=1e-10
    )
    assert (np.diff(np.bincount(host(model.labels_), weights)) <= 0).all()


@pytest.mark.parametrize("name", [*NAMES, MANHATTAN], ids=str)
def test_the_cost_never_rises(name):
    X = np.exp(blobs(150, 6, 4) / 2)
    fits = [xc.GradientKMeans(4, name, init=X[:4], max_iter=count).fit(X) for count in range(1, 9)]
    costs = [-model.score(X) for model in fits]
    assert (np.diff(costs) <= 1e-12 * costs[0]).all()
    np.testing.assert_allclose(fits[-1].cost_history_[1:], costs[: fits[-1].n_iter_], rtol=1e-11)


@pytest.mark.parametrize("device", ["numpy", "cupy"], indirect=True)
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev"])
@pytest.mark.heavy
def test_bounds_lose_no_label(device, metric, dtype):
    X = blobs(3000, 70, 9, dtype, apart=0.4) + 500
    model = device.gradient(20, metric, max_iter=15).fit(device.put(X))
    distances = cdist(X.astype(float), host(model.cluster_centers_).astype(float), metric)
    np.testing.assert_array_equal(host(model.labels_), distances.argmin(axis=1))


def test_squared_distance_equals_lloyd(device):
    X = blobs(device.size(300), 5, 6, apart=1)
    ours, lloyd = device.gradient(4, init=X[:4]).fit(device.put(X)), xc.KMeans(4, init=X[:4]).fit(X)
    np.testing.assert_array_equal(host(ours.labels_), lloyd.labels_)
    assert ours.cost_ == pytest.approx(lloyd.inertia_)


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["sqeuclidean", "manhattan", "euclidean", "cosine"])
def test_units_blocks_and_weights(device, name, uneven_blocks):
    X, counts = blobs(90, 3, 3, apart=5), np.random.default_rng(0).integers(4, size=90)
    first = device.gradient(3, name).fit(device.put(X))
    np.testing.assert_array_equal(
        host(device.gradient(3, name).fit(device.put(X)).cluster_centers_), host(first.cluster_centers_)
    )
    uneven_blocks()
    for factor in (2.0**-40, 2.0**40):
        np.testing.assert_array_equal(
            host(device.gradient(3, name).fit_predict(device.put(X * factor))), host(first.labels_)
        )
    model = device.gradient(3, name, init=first.cluster_centers_)
    assert model.fit(device.put(X), sample_weight=counts).cost_ == pytest.approx(
        model.fit(device.put(np.repeat(X, counts, axis=0))).cost_, rel=1e-5
    )


@pytest.mark.parametrize("name", ["sqeuclidean", "manhattan", "huber", "cosine", "kullback_leibler"])
@pytest.mark.parametrize("optimizer", ["auto", "gd"])
@pytest.mark.filterwarnings("ignore:The centres")
def test_mini_batches_come_near_the_optimum(name, optimizer):
    X = abs(blobs(3000, 6, 3, apart=4))
    full = xc.GradientKMeans(3, name, random_state=0).fit(X)
    start = full.cluster_centers_ * 1.3 + 0.1
    model = xc.GradientKMeans(3, name, optimizer=optimizer, batch_size=200, init=start, random_state=0).fit(X)
    assert model.cost_ == pytest.approx(-model.score(X))
    assert model.cost_ < 1.01 * full.cost_ < model.cost_history_[0]


@pytest.mark.parametrize("name", ["manhattan", "euclidean", "huber"])
@pytest.mark.parametrize("seed", range(3))
def test_a_robust_distance_recovers_centres_that_k_means_misses(name, seed):
    rng, truth = np.random.default_rng(seed), 10 * np.eye(4, 8)
    X = np.repeat(truth, 250, axis=0) + rng.normal(size=(1000, 8))
    X[::20] = rng.uniform(-60, 60, size=(50, 8))
    robust, plain = xc.GradientKMeans(4, name, random_state=seed).fit(X), xc.KMeans(4, random_state=seed).fit(X)
    assert (
        cdist(truth, robust.cluster_centers_).min(axis=1).max()
        < 0.5
        < 3
        < cdist(truth, plain.cluster_centers_).min(axis=1).max()
    )


@pytest.mark.parametrize("name", ["manhattan", "sqeuclidean"])
def test_empty_clusters(device, name):
    model = device.gradient(3, name, init=device.column([0, 1e3, 2e3])).fit(device.column([0, 0, 10, 10, 20, 20]))
    assert same_partition(model.labels_, [0, 0, 1, 1, 2, 2])
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5 clusters hold rows: X has no more") as caught:
        assert device.gradient(5, name).fit(device.column([2, 7, 9] * 10)).cost_ == 0
    assert len(caught) == 1


@pytest.mark.parametrize(
    "parameters", [{}, {"optimizer": "gd", "learning_rate": 0.05}, {"init": "gaussian"}, {"batch_size": 9}]
)
@pytest.mark.filterwarnings("ignore:The centres")
def test_centres_stay_positive(parameters):
    counts = np.random.default_rng(0).poisson(np.repeat([[9, 0, 1], [0, 5, 5]], 30, axis=0))
    model = xc.GradientKMeans(
        2, "kullback_leibler", random_state=0, **{"init": [[5, 1, 1], [1, 4, 4]], **parameters}
    ).fit(counts)
    assert (model.cluster_centers_ > 0).all()
    assert same_partition(model.labels_, np.repeat([0, 1], 30))


def test_own_distance_runs_on_the_data_s_device(device):
    X, xp, largest = blobs(60, 3, 3, apart=6), device.place.xp, []

    def value(x, c):
        largest.append(np.prod(np.broadcast_shapes(x.shape, c.shape)))
        return xp.sum(xp.abs(x - c) ** 1.5, axis=-1)

    by_differences = device.gradient(3, xc.Distance(value)).fit(device.put(X))
    given = device.gradient(3, xc.Distance(value, lambda x, c: 1.5 * xp.sign(c - x) * xp.abs(x - c) ** 0.5)).fit(
        device.put(X)
    )
    assert by_differences.cost_ == pytest.approx(given.cost_, rel=1e-6)
    assert given.cost_ == pytest.approx(
        (cdist(X, host(given.cluster_centers_), "minkowski", p=1.5).min(axis=1) ** 1.5).sum()
    )
    given.predict(device.put(np.zeros((600_000, 3))))
    assert max(largest) <= 1 << 20


def squares(x, c):
    return ((x - c) ** 2).sum(axis=-1)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"distance": xc.Distance(lambda x, c: (x - c) ** 2)}, "value function returned shape"),
        ({"distance": xc.Distance(lambda x, c: np.log(x - c).sum(axis=-1))}, "returned (NaN|infinity) for row"),
        ({"distance": xc.Distance(squares, lambda x, c: 2 * (x - c))}, "gradient disagrees"),
        ({"distance": xc.Distance(squares, lambda x, c: (c - x) * [2, 2, 1])}, "disagrees .* column 2"),
        ({"distance": xc.Distance(squares, squares)}, "gradient function returned shape"),
        ({"distance": xc.Distance(squares, lambda x, c: (c - x) * np.nan)}, "gradient function returned NaN"),
        ({"distance": "itakura_saito"}, "undefined at row 0, column"),
        ({"distance": "cosine", "init": np.zeros((2, 3))}, "row 0 of init"),
        ({"optimizer": "adam"}, "optimizer must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"batch_size": 0}, "batch_size must be"),
    ],
)
def test_refusals(parameters, message):
    X = blobs(30, 3, 2)
    X[0, 0] = -1
    with pytest.raises(ValueError, match=message):
        xc.GradientKMeans(2, random_state=0, **parameters).fit(X)


def test_the_har_study(har):
    X = xc.PCA(3).fit_transform(har)[:, [0, 2]]
    lloyd = xc.KMeans(3, random_state=0, tol=0).fit(X)
    start = lloyd.cluster_centers_ + 0.5
    for model in (
        xc.GradientKMeans(3, "half_sqeuclidean", optimizer=optimizer, init=start, tol=1e-6).fit(X)
        for optimizer in ("gd", "auto")
    ):
        assert (lloyd.inertia_ / 2, model.cost_) == pytest.approx((12348.38, 12348.38), abs=0.1)
        assert sorted(np.bincount(model.labels_)) == pytest.approx([1466, 2590, 3296], abs=3)


def test_a_rate_that_is_too_low_is_not_taken_for_rest():
    with pytest.warns(ConvergenceWarning, match="still moving"):
        assert xc.GradientKMeans(2, optimizer="gd", learning_rate=1e-6, init=[[2], [14]]).fit(np.c_[SIX]).n_iter_ == 300
