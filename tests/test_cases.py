"""Inputs that break other clustering libraries, put to every estimator and function that they apply to."""

import warnings

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host, principal_axes, same_partition
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import calinski_harabasz_score, silhouette_samples
from sklearn.neighbors import KNeighborsClassifier
from tree_oracle import assert_greedy, cluster_errors

import xpcluster as xc
from xpcluster.hierarchy.methods import METHODS

# Each makes an unfitted model of k clusters. The tests take what its parameters and attributes allow.
CLUSTERERS = {
    "kmeans": lambda device, k: device.kmeans(k),
    "mini-batches": lambda device, k: xc.MiniBatchKMeans(k, max_iter=20, random_state=0, backend=device.backend),
    "prototypes": lambda device, k: device.agglomerative(k, n_prototypes=16, random_state=0),
    "gradient": lambda device, k: device.gradient(k),
    "manhattan": lambda device, k: device.gradient(k, "manhattan"),
    "ward": lambda device, k: device.agglomerative(k),
    "average": lambda device, k: device.agglomerative(k, "average"),
    "divisive": lambda device, k: device.divisive(k),
}
SCORES = {
    "silhouette_samples": silhouette_samples,
    "calinski_harabasz_score": calinski_harabasz_score,
    "cluster_error": cluster_errors,
}

GROUPS = np.arange(12) % 3
X = np.round(8 * np.eye(3)[GROUPS] + 2 * np.random.default_rng(0).random((12, 3)), 3).astype(np.float32)
WHOLE = np.rint(X * 24).astype(np.uint8)
PAIRS = np.array([50_000, 50_000.5, 50_003, 50_003.5], np.float32)[:, None]
FAR_PAIRS = np.array([[-30_000, -29_999.5, -29_997, -29_996.5]], np.float32).T
FAR_PAIRS = np.concatenate([FAR_PAIRS, -FAR_PAIRS])


def auto(device, k, **parameters):
    return xc.AutoCluster(k, use=["x0"], backend=device.backend, **parameters)


def clusterwise(device, k):
    return xc.ClusterwiseClassifier(device.kmeans(k), KNeighborsClassifier(1), backend=device.backend)


def mixture(device, k=3):
    return xc.GaussianMixture(k, "diag", n_init=1, init_params="k-means++", random_state=0, backend=device.backend)


def hidden_markov(device, k=3):
    return xc.GaussianHMM(k, n_init=1, n_iter=1, random_state=0, backend=device.backend)


def fitted_and_applied(model, rows):
    model.fit(rows)
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows)


def selected(device, rows):
    return xc.select_k(rows, range(1, 4), random_state=0, cv=2, estimator=device.kmeans(1), backend=device.backend)


# Everything that takes rows, as a function of them that gives an array.
JOBS = {
    **{name: lambda on, rows, make=make: fitted_and_applied(make(on, 3), rows) for name, make in CLUSTERERS.items()},
    "scaler": lambda on, rows: fitted_and_applied(on.scaler(), rows),
    "pca": lambda on, rows: fitted_and_applied(on.pca(2, whiten=True), rows),
    **{
        f"{method} linkage": lambda on, rows, method=method: xc.linkage(rows, method, backend=on.backend)[:, [0, 1, 3]]
        for method in ("single", "complete", "centroid", "bhattacharyya")
    },
    **{
        name: lambda on, rows, name=name: getattr(xc.metrics, name)(rows, GROUPS, backend=on.backend)
        for name in ("silhouette_samples", "calinski_harabasz_score", "davies_bouldin_score", "scatter_ratio")
    },
    "cluster_distance": lambda on, rows: xc.metrics.cluster_distance(
        rows, rows[:5, :], "bhattacharyya", backend=on.backend
    ),
    "clusterwise": lambda on, rows: clusterwise(on, 2).fit(rows, GROUPS).predict_proba(rows),
    "mixture": lambda on, rows: mixture(on).fit(rows).predict_proba(rows),
    "hidden Markov": lambda on, rows: hidden_markov(on).fit(rows).predict_proba(rows),
    "neighbours": lambda on, rows: xc.NearestNeighbors(3, backend=on.backend).fit(rows).kneighbors(rows[:5, :])[1],
    "hdbscan": lambda on, rows: xc.HDBSCAN(3, backend=on.backend).fit(rows).probabilities_,
    "spectral": lambda on, rows: xc.SpectralClustering(3, 4, backend=on.backend).fit(rows).predict(rows),
    "select_k": lambda on, rows: selected(on, rows).scores["gap"].to_numpy(),
    "auto": lambda on, rows: xc.AutoCluster(3, backend=on.backend).fit(rows).rows_["distance"].to_numpy(),
}


def done(job, device, rows):
    result = JOBS[job](device, rows)
    return np.asarray(result) if np.isscalar(result) else host(result)


@pytest.fixture(params=CLUSTERERS)
def make(request, device):
    return lambda k: CLUSTERERS[request.param](device, k)


def cost_of(model, rows, weights=1):
    """By brute force, beside the model's own figure; or None if it reports none."""
    if hasattr(model, "clustering_error_"):
        gaps = rows - host(model.cluster_centers_)[host(model.labels_)].astype(float)
        return np.average(np.linalg.norm(gaps, axis=1), weights=np.ones(len(rows)) * weights), model.clustering_error_
    if not hasattr(model, "cluster_centers_"):
        return None
    gaps = rows - host(model.cluster_centers_)[host(model.labels_)].astype(float)
    terms = abs(gaps) if getattr(model, "distance", "") == "manhattan" else gaps**2
    return np.sum(terms.sum(axis=1) * weights), model.inertia_ if hasattr(model, "inertia_") else model.cost_


def assert_cost(model, rows, weights=1):
    if (costs := cost_of(model, rows, weights)) is not None:
        np.testing.assert_allclose(*costs, rtol=1e-6)


@pytest.mark.parametrize("rows", [pytest.param(PAIRS, marks=pytest.mark.heavy), FAR_PAIRS], ids=["offset", "far apart"])
def test_pairs_far_from_the_origin(device, make, rows):
    model, pairs = make(len(rows) // 2).fit(device.put(rows)), np.arange(len(rows)) // 2
    assert same_partition(model.labels_, pairs)
    assert_cost(model, rows)
    for dtype in (np.float32, np.float64):
        np.testing.assert_array_equal(host(model.predict(device.put(rows, dtype))), host(model.labels_))


@pytest.mark.parametrize("rows", [pytest.param(PAIRS, marks=pytest.mark.heavy), FAR_PAIRS], ids=["offset", "far apart"])
def test_pairs_in_workflows_trees_and_scores(device, rows):
    pairs, exact = np.arange(len(rows)) // 2, rows.astype(float)
    model = auto(device, len(rows) // 2).fit(device.put(rows))
    assert same_partition(model.labels_, pairs)
    assert same_partition(model.predict(device.put(exact)), pairs)
    classifier = clusterwise(device, len(rows) // 2).fit(device.put(rows), pairs)
    assert host(classifier.predict(device.put(exact))).tolist() == pairs.tolist()
    for method in METHODS:
        assert_greedy(device.linkage(rows, method), rows, method)
    for name in ("silhouette_samples", "calinski_harabasz_score", "cluster_error"):
        found = device.score(name, rows, pairs)
        np.testing.assert_allclose(found if np.isscalar(found) else host(found), SCORES[name](exact, pairs), rtol=1e-5)
    assert device.score("davies_bouldin_score", rows, pairs) == pytest.approx(0.5 / 3)
    assert xc.metrics.cluster_distance(device.put(rows[:2]), rows[2:4], "centroid", backend=device.backend) == 3


@pytest.mark.heavy
def test_k_is_chosen_far_from_the_origin(device):
    rows = blobs(60, 2, 3, apart=12).round(1).astype(np.float32) + np.float32(50_000)
    near, far = selected(device, device.put(rows - np.float32(50_000))), selected(device, device.put(rows))
    assert far.best_k == near.best_k == 3
    np.testing.assert_allclose(far.scores["error"], near.scores["error"], rtol=1e-2)


def test_the_table_job_centres_before_it_takes_the_covariance(device):
    rows = (np.random.default_rng(0).normal(size=(device.size(1000), 1)) * [0.6, 0.8] + 20_000).astype(np.float32)
    model = xc.AutoCluster(1, scale="none", pca=1, backend=device.backend).fit(device.put(rows))
    np.testing.assert_allclose(host(model.pca_.components_)[0], principal_axes(rows)[1][0], atol=1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize("job", JOBS)
def test_units(device, job):
    expected = done(job, device, device.put(X))
    for unit in (2.0**-40, 2.0**40):
        np.testing.assert_allclose(done(job, device, device.put(X * np.float32(unit))), expected, rtol=1e-5, atol=1e-9)


@pytest.mark.heavy
def test_a_wild_reading_takes_one_cluster_and_leaves_the_others(device, make):
    rows = np.concatenate([X, X[:1]])
    rows[-1, 1] = 1e6
    model = make(4).fit(device.put(rows))
    assert same_partition(model.labels_, [*GROUPS, 3])
    assert_cost(model, rows)


@pytest.mark.heavy
def test_a_wild_reading_does_not_end_a_descent_early(device, make):
    if "init" not in make(1).get_params():
        pytest.skip("it takes no start")
    rows = blobs(200, 5, 4, np.float32, apart=0.8)
    expected = host(make(4).set_params(init=rows[:4]).fit(device.put(rows)).labels_)
    wild = np.concatenate([rows, rows[:1]])
    wild[-1, 1] = 1e6
    model = make(5).set_params(init=wild[[0, 1, 2, 3, -1]]).fit(device.put(wild))
    assert host(model.labels_).tolist() == [*expected, 4]


def assert_three_clusters_and_one_warning(model, device):
    rows = np.repeat([2.0, 7.0, 9.0], 10)[:, None]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(device.put(rows))
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert same_partition(model.labels_, rows[:, 0])
    assert set(host(model.predict(device.column(np.linspace(-20, 20, 41))))) == set(host(model.labels_))
    return rows


@pytest.mark.heavy
def test_fewer_distinct_rows_than_clusters(device, make):
    rows = assert_three_clusters_and_one_warning(model := make(5), device)
    assert cost_of(model, rows) in (None, (0, 0))
    assert getattr(model, "n_iter_", 0) <= 2


@pytest.mark.heavy
@pytest.mark.parametrize(
    "parameters", [{}, {"distance": "manhattan"}, {"method": "ward"}, {"method": "divisive"}], ids=str
)
def test_fewer_distinct_rows_in_the_table_job(device, parameters, tmp_path):
    assert_three_clusters_and_one_warning(model := auto(device, 5, **parameters), device)
    xc.save(model, tmp_path / "model")
    assert xc.load(tmp_path / "model").n_clusters_ == 3


@pytest.mark.heavy
def test_weights(device, make):
    model = make(1).fit(device.column([0, 4]), sample_weight=[3, 1])
    assert_cost(model, np.array([[0], [4]]), np.array([3, 1]))
    if hasattr(model, "cluster_centers_"):
        expected = 0 if getattr(model, "distance", "") == "manhattan" else 1
        assert float(model.cluster_centers_[0, 0]) == pytest.approx(expected, abs=1e-2)
    weights, rows = np.array([2, 1, 3, 0, 1, 1, 4, 0, 1, 1, 2, 1]), X.astype(float)
    rows[3] = 1e3
    start = {"init": rows[:3]} if "init" in model.get_params() else {}
    weighted = make(3).set_params(**start).fit(device.put(rows), sample_weight=weights)
    repeated = make(3).set_params(**start).fit(device.put(rows.repeat(weights, axis=0)))
    np.testing.assert_array_equal(host(weighted.labels_).repeat(weights), host(repeated.labels_))
    if (costs := cost_of(weighted, rows, weights)) is not None:
        np.testing.assert_allclose(costs, cost_of(repeated, rows.repeat(weights, axis=0)), rtol=1e-3)


@pytest.mark.heavy
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("narrow", "wide"), [(np.uint8, np.float64), (np.float16, np.float32)])
def test_narrow_types_do_not_wrap_or_round(device, job, narrow, wide):
    if device.name == "strict" and narrow == np.float16:
        pytest.skip("the array API has no float16")
    np.testing.assert_array_equal(
        done(job, device, device.put(WHOLE, narrow)), done(job, device, device.put(WHOLE, wide))
    )


@pytest.mark.heavy
def test_narrow_sums(device, make):
    model = make(1).fit(device.column([10, 250], np.uint8))
    assert_cost(model, np.array([[10], [250]]))
    if hasattr(model, "cluster_centers_") and getattr(model, "distance", "") != "manhattan":
        halves = np.resize(np.float16([100, 102]), (device.size(2000) // 2 * 2, 1))
        many = make(1).fit(halves if device.name == "strict" else device.put(halves))
        assert (float(model.cluster_centers_[0, 0]), float(many.cluster_centers_[0, 0])) == (130, 101)


@pytest.mark.parametrize("kind", ["scaler", "pca"])
def test_transformers_mix_types(device, kind):
    model = getattr(device, kind)()
    together = host(model.fit_transform(device.put(X)))
    np.testing.assert_array_equal(host(model.transform(device.put(X))), together)
    np.testing.assert_allclose(host(model.transform(device.put(X, np.float64))), together, atol=1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize("job", [job for job in JOBS if job not in ("pca", "scaler", "select_k")])
def test_a_constant_column_changes_nothing(device, job):
    rows = X.astype(float)
    padded = np.column_stack([rows, np.full(12, 3.3)])
    np.testing.assert_allclose(done(job, device, device.put(padded)), done(job, device, device.put(rows)), rtol=1e-9)


@pytest.mark.heavy
@pytest.mark.parametrize("job", JOBS)
def test_layout_and_repetition_change_no_bit_and_input_is_untouched(device, job, tmp_path):
    np.save(tmp_path / "X.npy", X)
    expected = done(job, device, device.put(X))
    layouts = [device.put(X.T).T, device.put(X.repeat(2, axis=0).repeat(2, axis=1))[::2, ::2]]
    for rows in layouts + [np.load(tmp_path / "X.npy", mmap_mode="r")] * device.place.is_host:
        # The array API cannot ask for a layout, so its strict form may add in another order.
        np.testing.assert_allclose(done(job, device, rows), expected, rtol=1e-14 * (device.name == "strict"))
        np.testing.assert_array_equal(host(rows), X)


@pytest.mark.heavy
def test_fit_transform_is_fit_then_transform(device, make):
    model = make(3)
    together = (model.fit_transform if hasattr(model, "transform") else model.fit_predict)(device.put(X))
    apart = (model.transform if hasattr(model, "transform") else model.predict)(device.put(X))
    np.testing.assert_array_equal(host(together), host(apart))


@pytest.mark.parametrize("job", JOBS)
def test_a_missing_value_is_named(device, job):
    rows = X.copy()
    rows[3, 1] = np.nan
    if job == "auto":
        with pytest.raises(ValueError, match="row 3, column 'x1'"):
            xc.AutoCluster(3, fill=False, backend=device.backend).fit(device.put(rows))
    else:
        with pytest.raises(ValueError, match="NaN at row 3, column 1"):
            done(job, device, device.put(rows))


@pytest.mark.heavy
def test_a_missing_value_is_named_in_new_rows(device, make):
    rows = X.copy()
    rows[3, 1] = np.nan
    model = make(2).fit(device.put(X[:4]))
    for method in (getattr(model, name) for name in ("predict", "transform", "score") if hasattr(model, name)):
        with pytest.raises(ValueError, match="NaN at row 3, column 1"):
            method(device.put(rows))


def test_falling_heights(device):
    rows = np.array([[0, 0], [2, 0], [1, 1.8]])
    for method in ("centroid", "median"):
        table_job = xc.AutoCluster(2, method, scale="none", pca=None, backend=device.backend)
        assert xc.cut(device.linkage(rows, method), 2).tolist() == [0, 0, 1]
        for model in (device.agglomerative(2, method), table_job):
            assert host(model.fit_predict(device.put(rows))).tolist() == [0, 0, 1]


@pytest.mark.heavy
def test_a_grid_of_ties(device, make):
    grid = np.indices((12, 12)).reshape(2, -1).T.astype(np.float32)
    model = make(4).fit(device.put(grid))
    assert set(host(model.labels_)) == {0, 1, 2, 3}
    np.testing.assert_array_equal(host(model.predict(device.put(grid))), host(model.labels_))
    assert_cost(model, grid)


@pytest.mark.heavy
def test_equal_rows(device, make):
    with pytest.warns(ConvergenceWarning, match="Only 1 of the 2"):
        model = make(2).fit(device.put(np.full((device.size(5000) // 10, 2), 3.3)))
    assert not host(model.labels_).any()


def test_an_undefined_distance_names_its_row(device):
    rows, good, on = device.put([[1.0, 2], [0, 0], [2, 1]]), device.put([[1.0, 2], [2, 1]]), {"backend": device.backend}
    models = (
        device.gradient(2, "cosine"),
        device.agglomerative(2, "average", "cosine"),
        device.divisive(2, metric="cosine"),
        xc.DBSCAN(1, 1, metric="cosine", **on),
        xc.HDBSCAN(2, metric="cosine", **on),
        xc.SpectralClustering(2, metric="cosine", **on),
    )
    calls = [
        *(model.fit for model in models),
        *(model.fit(good).predict for model in models),
        lambda rows: xc.linkage(rows, "single", "cosine", **on),
        xc.NearestNeighbors(1, metric="cosine", **on).fit,
        xc.NearestNeighbors(1, metric="cosine", **on).fit(good).kneighbors,
        lambda rows: xc.select_k(rows, [1], estimator=models[0], **on),
        lambda rows: xc.metrics.cluster_distance(good, rows, "single", "cosine", **on),
        lambda rows: xc.metrics.silhouette_score(rows, [0, 0, 1], "cosine", **on),
        lambda rows: xc.metrics.cluster_error(rows, [0, 0, 1], "cosine", **on),
        lambda rows: xc.ClusterwiseClassifier(models[0], KNeighborsClassifier(1)).fit(rows, [0, 0, 1]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="undefined at row 1"):
            call(rows)


@pytest.mark.parametrize("method", ["complete", "average", "weighted"])
def test_a_matrix_too_large_for_memory(method):
    rows = np.random.default_rng(0).random((1_000_000, 1), np.float32)
    for fit in (xc.AgglomerativeClustering(2, method).fit, xc.AutoCluster(2, method).fit):
        with pytest.raises(MemoryError, match=r"8,000,000,000,000 bytes.*Ward"):
            fit(rows)


def test_singletons_and_gaps_in_labels(device):
    rows, labels = np.array([[0.0], [2], [10]]), np.array([0, 0, 7])
    np.testing.assert_allclose(host(device.score("silhouette_samples", rows, labels)), [0.8, 0.75, 0])
    np.testing.assert_allclose(host(device.score("cluster_error", rows, labels)), [1, 0])
    expected = {
        "clustering_error": 2 / 3,
        "calinski_harabasz_score": 27,
        "davies_bouldin_score": 1 / 9,
        "scatter_ratio": 4 / 135,
    }
    assert {name: device.score(name, rows, labels) for name in expected} == pytest.approx(expected)


def test_perfect_clusters(device):
    rows, labels = np.array([[0.0], [0], [9], [9]]), [0, 0, 1, 1]
    expected = {"calinski_harabasz_score": np.inf, "silhouette_score": 1, "davies_bouldin_score": 0, "scatter_ratio": 0}
    assert {name: device.score(name, rows, labels) for name in expected} == expected


@pytest.mark.heavy
def test_the_cost_is_that_of_the_result_even_if_the_fit_is_cut_short(device, make):
    rows, model = blobs(device.size(90), 3, 5, np.float32, apart=0.5), make(4)
    if "max_iter" in model.get_params():
        model.set_params(max_iter=1)
    labels = host(model.fit(device.put(rows)).labels_)
    np.testing.assert_array_equal(host(model.predict(device.put(rows))), labels)
    assert_cost(model, rows)


@pytest.mark.heavy
def test_columns_in_another_order_are_matched_by_name(device, make):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for model in (make(3), xc.ClusterwiseClassifier(make(3), KNeighborsClassifier(1))):
        assert same_partition(model.fit(frame, GROUPS).predict(frame[["b", "a", "c"]]), GROUPS)
        np.testing.assert_array_equal(model.predict(frame[["b", "a", "c"]]), model.predict(frame))


# Each makes a model that finds the three groups of ORDERED, whose readings are given in this unit.
ORDERED = np.round(200 * np.eye(3)[np.arange(60) // 20] + 20 * np.random.default_rng(0).random((60, 3)))
OTHER_MODELS = {
    "mixture": lambda on, unit: mixture(on),
    "hidden Markov": lambda on, unit: hidden_markov(on),
    "dbscan": lambda on, unit: xc.DBSCAN(30 * unit, backend=on.backend),
    "hdbscan": lambda on, unit: xc.HDBSCAN(15, 2, backend=on.backend),
    "spectral": lambda on, unit: xc.SpectralClustering(3, backend=on.backend),
    "default": lambda on, unit: xc.AutoCluster(backend=on.backend),
    "over time": lambda on, unit: xc.AutoCluster(over_time=True, window=None, backend=on.backend),
}


@pytest.mark.parametrize("device", ["numpy", "numpy+portable"], indirect=True)
@pytest.mark.parametrize("name", OTHER_MODELS)
def test_models_without_centres_on_awkward_tables(device, name):
    """The table is far from the origin, in tiny units and float32. It has a constant column, and numbers as names."""
    unit, groups = 2.0**-40, np.arange(60) // 20
    table = pd.DataFrame(np.float32(np.column_stack([ORDERED + 1e7, np.full(60, 3.3)]) * unit), columns=[5, 7, 9, 11])
    model = OTHER_MODELS[name](device, unit).fit(table)
    labels = model.predict(table.astype(np.float64).iloc[:, ::-1])
    assert same_partition(labels, groups)
    table.iloc[30] = 9.9e37
    np.testing.assert_array_equal(np.delete(model.predict(table), 30), np.delete(labels, 30))


@pytest.mark.parametrize("levels", [np.uint8([10, 12, 248, 250]), np.uint16([50_000, 50_002, 65_533, 65_535])], ids=str)
def test_colours_near_the_top_of_their_type(device, levels):
    image = np.asfortranarray(np.resize(levels, (3, 4)))
    image.flags.writeable = False
    given = device.put(image)
    result = xc.quantize(given, 2, 0, backend=device.backend)
    np.testing.assert_array_equal(host(result.image), np.resize(levels[[0, 0, 2, 2]] + 1, (3, 4)))
    np.testing.assert_array_equal(host(xc.quantize(given, 5, 0, backend=device.backend).image), image)


@pytest.mark.heavy
@pytest.mark.parametrize("unit", [2.0**-80, 2.0**80])
def test_k_is_chosen_where_float32_cannot_hold_the_squares(device, unit):
    rows = blobs(100, 4, 4, np.float32, apart=8)
    plain, scaled = (selected(device, device.put(each)).scores["error"] for each in (rows, rows * np.float32(unit)))
    np.testing.assert_allclose(scaled / unit**2, plain, rtol=1e-5)
