"""K-means gives the defined answers."""

import numpy as np
import oracle
import pytest
from oracle import assert_belong_together, assert_nearest, blobs, host, same_partition, squared_distances
from sklearn.exceptions import ConvergenceWarning

STARTS = ["k-means++", "k-means||", "random", "gaussian"]


def test_worked_example_from_a_partition(device, dtype):
    X = device.column([2, 4, 6, 10, 12, 14], dtype)
    model = device.kmeans(2, init=[0, 0, 1, 0, 1, 1]).fit(X)
    assert model.engine_ == device.engine
    assert host(model.labels_).tolist() == [0, 0, 0, 1, 1, 1]
    assert host(model.cluster_centers_).tolist() == [[4], [12]]
    assert model.inertia_ == pytest.approx(16, rel=1e-12)
    from_first_centers = squared_distances(X, np.array([[16 / 3], [32 / 3]])).min(axis=1).sum()
    assert model.cost_history_[0] == pytest.approx(from_first_centers, rel=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_iteration_is_lloyds(device, dtype, weighted):
    X = blobs(400, 37, 3, dtype, apart=0.3)
    weights = np.random.default_rng(0).uniform(0.1, 3, 400) if weighted else None
    model = device.kmeans(6, init=X[:6], max_iter=4, tol=0).fit(device.put(X), sample_weight=weights)
    centers, labels = oracle.lloyd(X, X[:6], 4, weights)
    np.testing.assert_array_equal(host(model.labels_), labels)
    np.testing.assert_allclose(host(model.cluster_centers_), centers, rtol=2 * np.finfo(dtype).eps, atol=1e-14)
    assert_belong_together(model, X, weights)
    costs = [squared_distances(X, oracle.lloyd(X, X[:6], done, weights)[0]).min(axis=1) for done in range(5)]
    np.testing.assert_allclose(
        model.cost_history_, np.array(costs) @ (weights if weighted else np.ones(400)), rtol=1e-7
    )
    assert model.n_iter_ == 4


def test_zero_tolerance_runs_until_no_row_moves(device):
    X = blobs(150, 4, 2)
    model = device.kmeans(3, tol=0).fit(device.put(X))
    centers, labels = oracle.lloyd(X, host(model.cluster_centers_), 1)
    np.testing.assert_allclose(host(model.cluster_centers_), centers, atol=1e-13)
    np.testing.assert_array_equal(host(model.labels_), labels)
    assert device.kmeans(3, tol=10, refine=False).fit(device.put(X)).n_iter_ == 1 < model.n_iter_


@pytest.mark.parametrize("init", STARTS)
def test_every_start_gives_a_whole_fit_numbered_by_weight(device, init):
    X, weights = blobs(120, 5, 4, np.float32, apart=6), np.random.default_rng(0).integers(4, size=120)
    model = device.kmeans(4, init=init, n_init=1).fit(device.put(X), sample_weight=weights)
    assert_belong_together(model, X, weights)
    totals = np.bincount(host(model.labels_), weights, minlength=4)
    assert totals.min() > 0
    assert (np.diff(totals) <= 0).all()


def test_equal_weights_are_numbered_by_first_row(device):
    for seed in range(2):
        model = device.kmeans(3, random_state=seed).fit(device.column([50, 0, 100, 1, 51, 101]))
        assert host(model.labels_).tolist() == [0, 1, 2, 1, 0, 2]


def test_a_given_start_keeps_its_numbers(device):
    model = device.kmeans(2, init=[[9], [0]]).fit(device.column([0, 1, 2, 9]))
    assert host(model.labels_).tolist() == [1, 1, 1, 0]


@pytest.mark.heavy
def test_ties_go_to_the_lowest_final_number(device):
    grid = np.indices((6, 6)).reshape(2, -1).T.astype(np.float32)
    for seed in range(12):
        model = device.kmeans(7, random_state=seed, max_iter=1 + seed % 3).fit(device.put(grid))
        assert_belong_together(model, grid)
        np.testing.assert_array_equal(host(model.predict(device.put(grid))), host(model.labels_))
        assert (np.diff(np.bincount(host(model.labels_))) <= 0).all()


def test_empty_clusters_take_the_farthest_distinct_rows(device):
    X = device.column([0, 1, 2, 50, 50, 90])
    model = device.kmeans(3, init=[[1], [1000], [2000]]).fit(X)
    assert same_partition(model.labels_, [0, 0, 0, 1, 1, 2])
    assert model.inertia_ == pytest.approx(2)


def test_a_partition_may_leave_a_cluster_out(device):
    model = device.kmeans(2, init=np.zeros(4, int)).fit(device.column([0, 1, 10, 11]))
    assert same_partition(model.labels_, [0, 0, 1, 1])


def test_a_start_far_from_the_data(device):
    model = device.kmeans(1, init=[[1e30]]).fit(device.column([1, 2, 6]))
    assert host(model.cluster_centers_).tolist() == [[3]]
    assert model.inertia_ == pytest.approx(14)


@pytest.mark.heavy
def test_restarts_keep_the_best(device):
    X = device.put(blobs(300, 2, 12, apart=8))
    rng = np.random.default_rng(3)
    runs = [
        device.kmeans(12, init="random", n_init=1, refine=False, random_state=rng).fit(X).inertia_ for _ in range(10)
    ]
    best = device.kmeans(12, init="random", refine=False, random_state=3).fit(X)
    assert best.inertia_ == min(runs) < max(runs)
    assert_belong_together(best, X)


def test_predict_transform_and_score(device, dtype):
    X, new, weights = blobs(80, 9, 3, dtype), blobs(30, 9, 3, dtype, seed=1), np.arange(30.0)
    model = device.kmeans(3, init=X[:3], max_iter=2).fit(device.put(X))
    own = assert_nearest(new, model.cluster_centers_, model.predict(device.put(new)))
    distances = host(model.transform(device.put(new)))
    assert distances.dtype == dtype
    np.testing.assert_allclose(
        distances**2, squared_distances(new, model.cluster_centers_), rtol=20 * np.finfo(dtype).eps
    )
    assert model.score(device.put(new)) == pytest.approx(-own.sum(), rel=1e-12)
    assert model.score(device.put(new), sample_weight=device.put(weights)) == pytest.approx(-own @ weights, rel=1e-12)


def test_large_offset(device):
    X = device.column([50000, 50000.5, 50003, 50003.5], np.float32)
    model = device.kmeans(2).fit(X)
    assert host(model.labels_).tolist() == host(model.predict(X)).tolist() == [0, 0, 1, 1]


def test_tight_groups_far_apart(device):
    half = np.array([-30000, -29999.5, -29997, -29996.5])
    model = device.kmeans(4).fit(device.column([*half, *-half], np.float32))
    assert host(model.labels_).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert model.inertia_ == pytest.approx(0.5, rel=1e-12)


def test_units_do_not_matter(device, dtype):
    X = blobs(100, 6, 3, dtype)
    plain = device.kmeans(3).fit(device.put(X))
    for unit in (2.0**-40, 2.0**40):
        scaled = device.kmeans(3).fit(device.put(X * unit))
        np.testing.assert_array_equal(host(scaled.labels_), host(plain.labels_))
        np.testing.assert_array_equal(host(scaled.cluster_centers_), host(plain.cluster_centers_) * unit)


@pytest.mark.parametrize("reading", [3e12, 9.97e36])
def test_a_wild_reading_that_leaves_a_cluster_takes_no_digits_with_it(device, reading):
    X = device.column([0.001, 0.002, 0.006, 5, 7, reading], np.float32)
    model = device.kmeans(3, init=[[0], [5], [-50]]).fit(X)
    assert same_partition(model.labels_, [0, 0, 0, 1, 1, 2])
    np.testing.assert_allclose(np.sort(host(model.cluster_centers_)[:, 0]), [0.003, 6, reading], rtol=1e-6)
    assert_belong_together(model, X)


@pytest.mark.parametrize("init", STARTS)
def test_fewer_distinct_rows_than_k(device, init):
    X = device.column(np.repeat([0.2, 0.7, 0.9] if init == "gaussian" else [2, 7, 9], 10))
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5 .* distinct rows") as caught:
        model = device.kmeans(5, init=init, n_init=2).fit(X)
    assert len(caught) == 1
    assert model.inertia_ == 0
    assert model.n_iter_ <= (1 if init.startswith("k-means") else 4)
    assert host(model.labels_).tolist() == [0] * 10 + [1] * 10 + [2] * 10


def test_weights(device):
    model = device.kmeans(1).fit(device.column([0, 4]), sample_weight=[3, 1])
    assert host(model.cluster_centers_).tolist() == [[1]]
    assert model.inertia_ == pytest.approx(12, rel=1e-14)


def test_weights_equal_repeats(device):
    X, weights = blobs(90, 3, 3), np.random.default_rng(0).integers(4, size=90)
    X[weights == 0] *= 1000
    start = np.vstack([X[weights > 0][:2], [[40, 0, 0], [0, 40, 0]]])  # two need repair
    weighted = device.kmeans(4, init=start, max_iter=5).fit(device.put(X), sample_weight=weights)
    repeated = device.kmeans(4, init=start, max_iter=5).fit(device.put(np.repeat(X, weights, axis=0)))
    np.testing.assert_allclose(host(weighted.cluster_centers_), host(repeated.cluster_centers_), atol=1e-13)
    np.testing.assert_array_equal(np.repeat(host(weighted.labels_), weights), host(repeated.labels_))
    np.testing.assert_allclose(weighted.cost_history_, repeated.cost_history_, rtol=1e-12)


def test_mixed_dtypes_round_neither_side(device):
    narrow = device.kmeans(2, init=[[0], [2]]).fit(device.column([0, 2], np.float32))
    assert host(narrow.predict(device.column([1 - 1e-9, 1 + 1e-9]))).tolist() == [0, 1]
    wide = device.kmeans(2, init=[[0], [2]]).fit(device.column([0, 2 - 1e-9]))
    assert host(wide.predict(device.column([1], np.float32))).tolist() == [1]


def test_narrow_dtypes(device):
    model = device.kmeans(1).fit(device.column([10, 250], np.uint8))
    assert host(model.cluster_centers_).tolist() == [[130]]
    assert model.inertia_ == 28800


def test_ten_fits_give_identical_bits(device):
    n, repeats = (200, 2) if device.is_interpreted else (20_000, 10)
    X, weights = device.put(blobs(n, 40, 5, apart=0.3)), np.random.default_rng(0).random(n)
    fits = [device.kmeans(7, max_iter=4).fit(X, sample_weight=weights) for _ in range(repeats)]
    assert len({(host(f.cluster_centers_).tobytes(), host(f.labels_).tobytes(), f.inertia_) for f in fits}) == 1


@pytest.mark.heavy
@pytest.mark.parametrize("offset", [0, 1000])
def test_har_labels_agree_with_brute_force(device, har, offset):
    X = har + np.float32(offset)
    model = device.kmeans(6, refine=device.engine != "portable").fit(device.put(X))
    assert_belong_together(model, X)
    np.testing.assert_array_equal(host(model.predict(device.put(X))), host(model.labels_))


@pytest.mark.heavy
def test_one_wild_reading_does_not_end_the_fit_early(device, har):
    X = har.copy()
    X[100, 7] = 1e6
    others = np.delete(har, 100, axis=0)
    with_it = device.kmeans(7, init=np.vstack([others[::1400], X[100]])).fit(device.put(X))
    without = device.kmeans(6, init=others[::1400]).fit(device.put(others))
    np.testing.assert_array_equal(np.delete(host(with_it.labels_), 100), host(without.labels_))
