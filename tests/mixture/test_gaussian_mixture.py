"""GaussianMixture gives scikit-learn's float64 results, on every device."""

import dask.array as da
import numpy as np
import pytest
from gaussian_rows import broad, degenerate_tables, every_type, overlapping
from oracle import host
from sklearn import mixture as reference
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpcluster as xc
from xpcluster.mixture.estimator import GaussianMixture
from xpcluster.rows import sources

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FITTED = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"


def same_start(X, k, covariance_type, **others):
    return {
        "n_components": k,
        "covariance_type": covariance_type,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k].astype(np.float64),
        "precisions_init": broad(covariance_type, k, X.shape[1]),
        "reg_covar": 1e-6,
        "max_iter": 8,
        "tol": 0,
        **others,
    }


def assert_same_fit(model, expected, tolerance=1e-6):
    for name in FITTED:
        ours, theirs = host(getattr(model, name)), np.asarray(getattr(expected, name))
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name)


@every_type
@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float64), (1000, np.float32)])
def test_the_same_start_gives_scikit_learns_fit(device, covariance_type, offset, dtype):
    X = (overlapping() + offset).astype(dtype)
    exact, rows, settings = X.astype(np.float64), device.put(X), same_start(X, 3, covariance_type)
    expected = reference.GaussianMixture(**settings).fit(exact)
    model = GaussianMixture(**settings, backend=device.backend).fit(rows)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(host(model.predict(rows)), expected.predict(exact))
    np.testing.assert_allclose(host(model.predict_proba(rows)), expected.predict_proba(exact), atol=1e-6)
    np.testing.assert_allclose(host(model.score_samples(rows)), expected.score_samples(exact), rtol=1e-6)
    for name in ("score", "bic", "aic"):
        assert getattr(model, name)(rows) == pytest.approx(getattr(expected, name)(exact), rel=1e-7)


def test_two_pairs(device):
    X = device.column([0, 2, 10, 12])
    model = GaussianMixture(2, reg_covar=0, n_init=1, random_state=0, backend=device.backend).fit(X)
    np.testing.assert_allclose(host(model.means_), [[1], [11]])
    np.testing.assert_allclose(host(model.covariances_), [[[1]], [[1]]])
    np.testing.assert_allclose(host(model.weights_), [0.5, 0.5])
    assert model.score(X) == pytest.approx(-2.112086, abs=1e-6)


@every_type
def test_weights_equal_repeated_rows(device, covariance_type):
    X, weights = overlapping(90, 3), np.random.default_rng(0).integers(0, 4, 90)
    settings = same_start(X, 3, covariance_type, max_iter=4)
    expected = reference.GaussianMixture(**settings).fit(repeated := np.repeat(X, weights, axis=0))
    X[weights == 0] = 1e30
    model = GaussianMixture(**settings, backend=device.backend).fit(device.put(X), sample_weight=weights)
    assert_same_fit(model, expected)
    assert model.bic(device.put(X), weights) == pytest.approx(expected.bic(repeated))


@every_type
@pytest.mark.parametrize("holder", ["blocks", "stream", "dask"])
def test_rows_may_be_held_anywhere(covariance_type, holder, uneven_blocks, monkeypatch):
    X = overlapping(apart=3)
    settings = {"n_components": 3, "covariance_type": covariance_type, "n_init": 1, "random_state": 0, "tol": 1e-2}
    given = reference.GaussianMixture(**same_start(X, 3, covariance_type, max_iter=3)).fit(X)
    labels = GaussianMixture(**settings).fit_predict(X)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 4000)
    if holder == "blocks":
        uneven_blocks()
    rows = {"blocks": X, "stream": sources.Source(X), "dask": da.from_array(X, chunks=(110, -1))}[holder]
    model = GaussianMixture(**same_start(X, 3, covariance_type, max_iter=3)).fit(rows)
    assert_same_fit(model, given)
    np.testing.assert_allclose(host(model.predict_proba(rows)), given.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(host(model.score_samples(rows)), given.score_samples(X))
    np.testing.assert_array_equal(host(GaussianMixture(**settings).fit_predict(rows)), labels)


@every_type
@pytest.mark.parametrize(
    "units", [2.0**-40, 2.0**40, np.array([1e-9, 1, 1e9, 3, 1e4])], ids=["small", "large", "mixed"]
)
def test_units_do_not_matter(covariance_type, units):
    if covariance_type == "spherical":  # This type compares the columns with each other.
        units = np.max(units)
    X = overlapping().round(1)
    plain, scaled = (GaussianMixture(4, covariance_type, random_state=0).fit(rows) for rows in (X, X * units))
    np.testing.assert_allclose(scaled.predict_proba(X * units), plain.predict_proba(X), atol=1e-6)


@every_type
def test_tight_groups_far_apart(device, covariance_type):
    values = np.array([-30000, -29999.5, -29997, -29996.5])
    X = device.column([*values, *-values[::-1]], np.float32)
    start = {"means_init": host(X)[::2]} if device.is_interpreted else {"n_init": 1}
    model = GaussianMixture(4, covariance_type, random_state=0, backend=device.backend, **start).fit(X)
    np.testing.assert_allclose(host(model.predict_proba(X)), np.repeat(np.eye(4), 2, axis=0), atol=1e-6)
    np.testing.assert_allclose(host(model.covariances_), 0.0625)


@every_type
@pytest.mark.parametrize("wild", [1e6, 9.9e37])
def test_a_wild_reading_leaves_the_other_rows_alone(covariance_type, wild):
    X = overlapping(apart=4).astype(np.float32)
    labels = GaussianMixture(3, covariance_type, random_state=0).fit_predict(X)
    X = np.vstack([X, X[:1]])
    X[-1, 2] = wild
    found = GaussianMixture(4, covariance_type, random_state=0).fit_predict(X)
    assert found[-1] == 3
    assert xc.metrics.adjusted_rand_score(found[:-1], labels) == 1


@every_type
@pytest.mark.parametrize("reg_covar", ["auto", 0])
@pytest.mark.parametrize("table", degenerate_tables())
def test_singular_covariances_are_repaired(covariance_type, reg_covar, table, dtype):
    X = degenerate_tables()[table].astype(dtype)
    model = GaussianMixture(2, covariance_type, reg_covar=reg_covar, n_init=1, random_state=0).fit(X)
    labels = model.predict(X)
    np.testing.assert_array_equal(labels != labels[0], np.arange(len(X)) % 2)
    assert np.isfinite(model.score_samples(X)).all()


@every_type
def test_an_empty_component_takes_over_half_of_another(covariance_type):
    X = overlapping(200, 2, 2, apart=10)
    settings = same_start(X, 2, covariance_type, means_init=[X.mean(axis=0), [1e4, 1e4]], max_iter=50)
    np.testing.assert_allclose(GaussianMixture(**settings).fit(X).weights_, 0.5, atol=1e-3)


@every_type
@pytest.mark.parametrize(("values", "k"), [([2, 7, 9], 5), ([3.3], 2)])
def test_fewer_distinct_rows_than_components(covariance_type, values, k):
    X = np.repeat(values, 10)[:, None]
    with pytest.warns(ConvergenceWarning, match=f"Only {len(values)} of the {k} clusters") as caught:
        labels = GaussianMixture(k, covariance_type, random_state=0).fit_predict(X)
    assert len(caught) == 1
    assert xc.metrics.adjusted_rand_score(labels, X[:, 0]) == 1


@every_type
def test_the_steps_of_a_coarse_sensor_are_no_clusters(covariance_type):
    X = np.random.default_rng(0).normal([20, 3.04], 0.05, (2000, 2)).round(1)
    models = [GaussianMixture(k, covariance_type, n_init=2, random_state=0).fit(X) for k in (1, 2, 3, 6)]
    assert np.argmin([model.bic(X) for model in models]) == 0
    precisions = models[-1].precisions_
    narrowest = np.linalg.eigvalsh(precisions) if covariance_type in ("full", "tied") else precisions
    assert narrowest.max() == pytest.approx(1 / 0.05**2)


@every_type
def test_the_likelihood_never_falls_under_the_floor(covariance_type):
    model = GaussianMixture(6, covariance_type, tol=0, max_iter=30, n_init=1, random_state=0)
    assert np.diff(model.fit(overlapping(60).round()).lower_bounds_).min() > -1e-10


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random_from_data", "random"])
def test_each_start_finds_clear_clusters_and_numbers_them_by_weight(device, init_params):
    truth = np.arange(60) % 3 == 0
    X = device.put(np.random.default_rng(0).standard_normal((60, 2)) + 12 * truth[:, None])
    n_init = 1 if device.is_interpreted else 3
    model = GaussianMixture(2, "diag", init_params=init_params, n_init=n_init, tol=1e-9, random_state=1)
    np.testing.assert_array_equal(host(model.set_params(backend=device.backend).fit_predict(X)), truth)


def test_many_rows_are_searched_on_a_sample_and_keep_a_rare_cluster():
    X = overlapping(60_000, 2, 2, apart=8)
    X[-3:] += 5000
    model = GaussianMixture(3, "tied", random_state=0).fit(X)
    np.testing.assert_allclose(model.weights_ * len(X), [29_999, 29_998, 3], atol=0.1 * np.sqrt(len(X)))
    np.testing.assert_array_equal(np.flatnonzero(model.predict(X) == 2), np.arange(59_997, 60_000))


def test_a_warm_start_continues_the_fit():
    X = overlapping()
    model = GaussianMixture(**same_start(X, 3, "full", max_iter=4), warm_start=True).fit(X).fit(X)
    np.testing.assert_allclose(model.means_, reference.GaussianMixture(**same_start(X, 3, "full")).fit(X).means_)
    with pytest.raises(ValueError, match="must stay as they were"):
        model.set_params(n_components=2).fit(X)


def test_an_unfinished_fit_warns_and_a_verbose_one_prints(capsys):
    X = overlapping()
    with pytest.warns(ConvergenceWarning, match="after 8 iterations"):
        GaussianMixture(**same_start(X, 3, "diag"), verbose=1, verbose_interval=4).fit(X)
    assert capsys.readouterr().out.count("mean log-likelihood") == 2


@every_type
def test_samples_have_the_models_moments(covariance_type):
    model = GaussianMixture(2, covariance_type, n_init=1, random_state=0).fit(overlapping(200, 3, 2, apart=10))
    refitted = GaussianMixture(2, covariance_type, means_init=model.means_).fit(model.sample(40_000)[0])
    for name in ("weights_", "means_", "covariances_"):
        np.testing.assert_allclose(getattr(refitted, name), getattr(model, name), atol=0.06, rtol=0.03)


@every_type
def test_a_saved_model_gives_the_same_bits(covariance_type, tmp_path):
    X = overlapping()
    model = GaussianMixture(3, covariance_type, n_init=1, random_state=0).fit(X)
    xc.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="precisions_cholesky_"):
        GaussianMixture.from_saved_state(model.saved_state() | {"precisions_cholesky_": np.ones(2)})


@every_type
def test_the_path_over_k_scores_the_true_k_best(cpu, covariance_type):
    truth = np.arange(400) % 3
    X = np.random.default_rng(0).standard_normal((400, 3)) + 8 * np.eye(3)[truth]
    with cpu.open(X[:300]) as train, cpu.open(X[300:]) as held_out:
        model = GaussianMixture(covariance_type=covariance_type)
        steps = list(model.path_over_k(train, held_out, [1, 2, 3, 5], None, np.random.default_rng(0)))
    expected = reference.GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X[:300])
    assert np.argmin([step.bic for step in steps]) == 2
    assert steps[2].bic == pytest.approx(expected.bic(X[:300]))
    np.testing.assert_allclose(steps[2].costs, -expected.score_samples(X[300:]), rtol=1e-4)
    assert xc.metrics.adjusted_rand_score(steps[2].labels, truth[300:]) == 1


@every_type
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_missing_value_is_named(device, covariance_type, value, word):
    X = overlapping(20, 2)
    model = GaussianMixture(**same_start(X, 2, covariance_type, max_iter=1), backend=device.backend).fit(device.put(X))
    X[3, 1] = value
    for method in (model.fit, model.predict, model.predict_proba, model.score):
        with pytest.raises(ValueError, match=f"{word} at row 3, column 1"):
            method(device.put(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 21}, "more than the number of rows"),
        ({"covariance_type": "round"}, "covariance_type must be one of"),
        ({"reg_covar": -1}, "reg_covar must be 'auto' or"),
        ({"init_params": "best"}, "init_params must be one of"),
        ({"weights_init": [0.5, 0.6]}, "weights_init must add up to 1"),
        ({"means_init": [[0, 0]]}, r"means_init must have shape \(2, 2\)"),
        ({"means_init": [[0, 0], [0, np.nan]]}, r"means_init must be finite, but has nan at \[1, 1\]"),
        ({"precisions_init": [np.eye(2), np.ones((2, 2))]}, r"precisions_init\[1\] must be symmetric and positive"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**{"n_components": 2, **settings}).fit(overlapping(20, 2))


@parametrize_with_checks([GaussianMixture(), GaussianMixture(covariance_type="diag", backend="numpy+portable")])
def test_check_estimator(estimator, check):
    check(estimator)
