"""GaussianHMM gives hmmlearn's results, on every device."""

import numpy as np
import pytest
from gaussian_rows import broad, degenerate_tables, every_type, overlapping
from hmmlearn import hmm as reference
from oracle import host
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import xpcluster as xc
from xpcluster.runtime.threads import in_one_thread
from xpcluster.states.hmm import GaussianHMM

LENGTHS = [50, 1, 2, 67]
CHAINS = {
    "dense": ([0.5, 0.3, 0.2], [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]),
    "left to right": ([1.0, 0, 0], [[0.9, 0.1, 0], [0, 0.8, 0.2], [0, 0, 1]]),
}


def pair(X, covariance_type, chain="dense", backend="auto", **settings):
    """Our model and hmmlearn's, with the same parameters and no priors on the Gaussians."""
    settings = {"init_params": "", "n_iter": 3, "tol": -np.inf, **settings}
    models = (
        GaussianHMM(3, covariance_type, min_covar=0, backend=backend, **settings),
        reference.GaussianHMM(3, covariance_type, covars_prior=0, **settings),
    )
    for model in models:
        model.startprob_, model.transmat_ = map(np.array, CHAINS[chain])
        model.means_ = X[[0, 10, 20]].astype(np.float64)
        model.covars_ = broad(covariance_type, 3, X.shape[1])
    return models


def assert_same_parameters(model, expected):
    for name in ("startprob_", "transmat_", "means_"):
        np.testing.assert_allclose(host(getattr(model, name)), getattr(expected, name), atol=1e-6, err_msg=name)
    covariances = expected.covars_  # hmmlearn repeats each fitted spherical covariance once for each column.
    np.testing.assert_allclose(host(model.covars_), covariances[:: len(covariances) // 3], atol=1e-6)
    np.testing.assert_allclose(model.monitor_.history, list(expected.monitor_.history))


@every_type
@pytest.mark.parametrize("chain", CHAINS)
def test_the_same_parameters_give_hmmlearns_results(device, covariance_type, chain):
    X = (overlapping(120, 3, stay=10) + 1000).astype(np.float32)
    rows, exact = device.put(X), X.astype(np.float64)
    model, expected = pair(X, covariance_type, chain, device.backend)
    assert model.score(rows, LENGTHS) == pytest.approx(expected.score(exact, LENGTHS), rel=1e-10)
    np.testing.assert_allclose(
        host(model.predict_proba(rows, LENGTHS)), expected.predict_proba(exact, LENGTHS), atol=1e-6
    )
    for algorithm in ("viterbi", "map"):
        (score, path), wanted = model.decode(rows, LENGTHS, algorithm), expected.decode(exact, LENGTHS, algorithm)
        np.testing.assert_array_equal(host(path), wanted[1])
        assert score == pytest.approx(wanted[0], rel=1e-10)


@every_type
@pytest.mark.parametrize("chain", CHAINS)
def test_the_same_start_gives_hmmlearns_fit(device, covariance_type, chain):
    X = overlapping(120, 3, stay=10)
    model, expected = pair(X, covariance_type, chain, device.backend, n_iter=2)
    assert_same_parameters(model.fit(device.put(X), LENGTHS), expected.fit(X, LENGTHS))


@every_type
@pytest.mark.parametrize("params", ["st", "m", "tc", "stmc"])
def test_priors_and_fixed_parameters(covariance_type, params):
    X = overlapping(120, 3, stay=10)
    model, expected = pair(X, covariance_type, params=params, startprob_prior=2.0, transmat_prior=1.5)
    model.set_params(stay_prior=40)
    expected.transmat_prior = 1.5 + 40 * np.eye(3)
    assert_same_parameters(model.fit(X, LENGTHS), expected.fit(X, LENGTHS))
    assert model.bic(X, LENGTHS) == pytest.approx(expected.bic(X, LENGTHS))
    assert model.aic(X, LENGTHS) == pytest.approx(expected.aic(X, LENGTHS))


def test_a_forbidden_transition_is_respected_when_densities_underflow(device):
    """Only the first state can explain the later rows, so the path must stay in it through an outlier."""
    X = np.zeros((40, 1))
    X[[10, 20]] = [[100], [200]]
    model, expected = pair(X, "diag", "left to right", device.backend)
    assert model.score(device.put(X)) == pytest.approx(expected.score(X))
    np.testing.assert_allclose(host(model.predict_proba(device.put(X))), expected.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(host(model.predict(device.put(X))), expected.predict(X))


def test_the_default_fit_finds_states_that_single_rows_do_not_show(device):
    truth = np.arange(240) // 40 % 3 == 1
    X = device.put(np.random.default_rng(0).standard_normal((240, 1)) + 2.5 * truth[:, None])
    model = GaussianHMM(2, n_init=1, tol=0.5, random_state=0, backend=device.backend)
    assert np.mean(host(model.fit_predict(X)) == truth) > 0.98
    assert model.monitor_.converged
    assert np.diff(model.monitor_.history).min() > 0


@every_type
@pytest.mark.parametrize("min_covar", ["auto", 0, 1e-3])
@pytest.mark.parametrize("table", degenerate_tables())
def test_singular_covariances_are_repaired(covariance_type, min_covar, table):
    X = degenerate_tables()[table]
    labels = GaussianHMM(2, covariance_type, min_covar=min_covar, n_init=1, random_state=0).fit_predict(X)
    np.testing.assert_array_equal(labels != labels[0], np.arange(len(X)) % 2)


@every_type
def test_an_empty_state_takes_over_half_of_another(covariance_type):
    X = overlapping(300, 3, stay=10, apart=10)
    model, _ = pair(X, covariance_type, n_iter=30)
    model.means_[2] = 1e4
    assert xc.metrics.adjusted_rand_score(model.fit_predict(X), np.arange(300) // 10 % 3) == 1


@every_type
def test_an_empty_state_stays_as_it_is_if_transitions_are_forbidden(covariance_type):
    X = overlapping(60, 3, stay=30)
    model, _ = pair(X, covariance_type, "left to right")
    model.means_[2] = 1e4
    model.fit(X)
    np.testing.assert_array_equal(model.means_[2], 1e4)
    np.testing.assert_array_equal(model.transmat_ == 0, np.array(CHAINS["left to right"][1]) == 0)


def test_fewer_distinct_rows_than_states():
    X = np.repeat([2.0, 7, 9], 10)[:, None]
    with pytest.warns(ConvergenceWarning, match="Only 3 of the 5"):
        assert xc.metrics.adjusted_rand_score(GaussianHMM(5, random_state=0).fit_predict(X), X[:, 0]) == 1


@pytest.mark.parametrize("units", [2.0**-40, np.array([1e-9, 1, 1e9])], ids=["small", "mixed"])
def test_units_do_not_matter(units):
    X = overlapping(300, 3, stay=10)
    plain, scaled = (GaussianHMM(3, random_state=0).fit(rows).predict_proba(rows) for rows in (X, X * units))
    np.testing.assert_allclose(scaled, plain, atol=1e-6)


def test_the_number_of_threads_changes_no_bit():
    X = overlapping(100_000, 3, stay=10)
    together = pair(X, "full")[0].fit(X)
    with in_one_thread():
        alone = pair(X, "full")[0].fit(X)
    np.testing.assert_array_equal(alone.transmat_, together.transmat_)
    np.testing.assert_array_equal(alone.covars_, together.covars_)


def test_samples_follow_the_model():
    model, expected = pair(overlapping(30, 2, stay=10, apart=10), "full")
    X, states = model.sample(30_000, random_state=0, currstate=2)
    counts = np.bincount(3 * states[:-1] + states[1:]).reshape(3, 3)
    assert states[0] == 2
    np.testing.assert_allclose(counts / counts.sum(axis=1)[:, None], model.transmat_, atol=0.02)
    np.testing.assert_allclose(X[states == 1].mean(axis=0), model.means_[1], atol=0.05)
    np.testing.assert_allclose(model.get_stationary_distribution(), expected.get_stationary_distribution())


@every_type
@pytest.mark.parametrize("is_fitted", [False, True], ids=["set by hand", "fitted"])
def test_a_saved_model_gives_the_same_bits(covariance_type, is_fitted, tmp_path):
    X = overlapping(120, 3, stay=10)
    model, _ = pair(X, covariance_type)
    xc.save(model.fit(X) if is_fitted else model, tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="transmat_ must have shape"):
        GaussianHMM.from_saved_state(model.saved_state() | {"transmat_": np.eye(2)})


def test_bad_input_is_named():
    X = overlapping(120, 3, stay=10)
    model, _ = pair(X, "full")
    with pytest.raises(NotFittedError):
        clone(model).decode(X)
    with pytest.raises(ValueError, match="lengths add up to 100, but there are 120 rows"):
        model.fit(X, [50, 50])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="params must be a string of letters"):
        GaussianHMM(params="x").fit(X)
    X[3, 1] = np.nan
    for method in (model.fit, model.predict, model.score):
        with pytest.raises(ValueError, match="NaN at row 3, column 1"):
            method(X)
    model.transmat_[1, 1] = 0
    with pytest.raises(ValueError, match="Row 1 of transmat_ must add up to 1"):
        model.predict(X[10:])
