"""`StatesOverTime`, and the advice to use it."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.backend.arrays import to_host
from xpcluster.datasets.signal import make_signal
from xpcluster.states.episodes import episodes
from xpcluster.workflows.over_time.advice import labels_flicker, looks_like_raw_signal
from xpcluster.workflows.over_time.estimator import StatesOverTime


def fitted(X, *arguments, lengths=None, times=None, **parameters):
    return StatesOverTime(*arguments, random_state=0, **parameters).fit(X, lengths=lengths, times=times)


def levels(states, spread=0.4, d=2):
    return np.asarray(states)[:, None] + np.random.default_rng(0).normal(0, spread, (len(states), d))


@pytest.fixture(scope="module")
def vibration():
    return make_signal(30_000, 2, 3, random_state=1)


@pytest.mark.heavy
def test_every_device_finds_the_states_and_predicts_them_again(device):
    X, states = make_signal(3000, 2, 3, random_state=0)
    X[100:110, 0] = np.nan
    lengths = [2000, 30, 970]
    model = fitted(device.put(X), window=80, lengths=lengths, backend=device.backend)
    assert adjusted_rand_score(states, to_host(model.labels_)) > 0.95
    labels, probabilities = model.predict(device.put(X), lengths, return_probabilities=True)
    assert np.array_equal(to_host(labels), to_host(model.labels_))
    assert np.array_equal(to_host(probabilities), to_host(model.probabilities_))


def test_every_device_takes_rows_as_features(device):
    states = np.repeat([0, 1], [14, 10])
    model = fitted(device.put(levels(states, 0.1)), window=None, backend=device.backend)
    assert np.array_equal(to_host(model.labels_), states)


@pytest.mark.parametrize("seed", range(3))
def test_the_defaults_find_states_that_single_rows_hide(seed):
    X, states = make_signal(30_000, random_state=seed)
    model = fitted(X)
    assert model.n_clusters_ == min(model.costs_, key=model.costs_.get) == 4
    assert adjusted_rand_score(states, model.labels_) > 0.98
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert f"windows of {model.window_} rows" in model.explanation_[0]


def test_edges_are_finer_than_a_window_also_beside_a_loud_state():
    states = np.repeat([0, 1, 0, 1], [5037, 4000, 3021, 4000])
    X = np.random.default_rng(0).normal(size=(len(states), 1)) * (1 + 4 * states[:, None])
    found = episodes(fitted(X, window=256).labels_)["start"]
    assert found.tolist() == pytest.approx([0, 5037, 9037, 12_058], abs=256 / 6)


def test_a_regular_duty_cycle_is_not_taken_for_an_oscillation():
    states = np.arange(12_000) // 300 % 2
    assert not looks_like_raw_signal(levels(states, 0.2))
    assert not looks_like_raw_signal(lfilter([0.1], [1, -0.9], states)[:, None] + levels(0 * states, 0.05))


def test_a_pure_tone_has_one_state():
    assert fitted(np.sin(np.arange(20_000) * np.pi / 10)[:, None]).n_clusters_ == 1


def test_noisy_levels_need_no_windows_and_do_not_flicker():
    states = np.repeat([0, 1, 2] * 8, 100)
    model = fitted(levels(states, 0.6))
    assert model.window_ is None
    assert len(episodes(model.labels_)) == 24
    assert adjusted_rand_score(states, model.labels_) > 0.95
    is_right = model.labels_ == model.labels_[50:300:100][states]
    assert 0 < model.probabilities_[~is_right].mean() < 0.9
    assert 0.98 < model.probabilities_[is_right].mean() <= 1


@pytest.mark.parametrize("window", ["auto", None, 64])
@pytest.mark.parametrize("kind", ["noise", "constant"])
def test_a_steady_signal_has_one_state(kind, window):
    X = np.random.default_rng(0).normal(size=(6000, 2)) if kind == "noise" else np.full((6000, 2), 0.1)
    model = fitted(X, window=window)
    assert model.n_clusters_ == 1
    assert model.probabilities_ == pytest.approx(1)


def test_units_offsets_and_a_constant_channel_do_not_matter(vibration):
    X, states = vibration
    labels = fitted(X).labels_
    assert np.array_equal(fitted(X * 2.0**-40).labels_, labels)
    other = np.column_stack([X.astype(np.float64) + 1e6, np.full(len(X), 0.1)])
    assert adjusted_rand_score(states, fitted(other).labels_) > 0.98


@pytest.mark.parametrize(("n_clusters", "k"), [(1, 1), (2, 2), (7, 7), (range(4, 9), 4), ([2, 3, 9], 3)])
def test_a_given_number_of_states_binds(vibration, n_clusters, k):
    model = fitted(vibration[0], n_clusters, window=128)
    assert model.n_clusters_ == len(set(model.labels_)) == k


@pytest.mark.heavy
def test_an_outage_makes_no_state_of_its_own(device):
    states = np.repeat([0, 1], [24, 20])
    X = levels(states, 0.05, 1)
    X[14:30] = np.nan
    model = fitted(device.put(X), window=None, backend=device.backend)
    assert len(episodes(model.labels_)) == model.n_clusters_ == 2
    assert to_host(model.probabilities_)[22] < 0.7


@pytest.mark.heavy
def test_a_dead_channel_makes_no_state_and_the_others_decide(device):
    states = np.repeat([0, 2, 1, 0, 1, 2], 12)
    X = 9 * np.array([[0, 0], [1, 1], [2, 0]])[states] + levels(0 * states)
    dead = X.copy()
    dead[18:54, 1] = np.nan
    model = fitted(device.put(dead), window=None, backend=device.backend)
    assert adjusted_rand_score(states, to_host(model.labels_)) == 1
    assert adjusted_rand_score(states, fitted(X, window=None).predict(dead)) == 1


@pytest.mark.parametrize("dead", [slice(0, 12_000), slice(8000, 20_000)])
def test_a_dead_channel_makes_no_state_in_windows(vibration, dead):
    X, states = vibration[0].copy(), vibration[1]
    X[dead, 1] = np.nan
    model = fitted(X, window=128)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(states, model.labels_) > 0.98


def test_states_that_only_a_dead_channel_tells_apart_are_in_doubt():
    states = np.repeat([0, 1, 0, 1, 0, 1], 100)
    X = levels(states, 0.1)
    X[:, 0] -= states
    X[150:280, 1] = np.nan
    model = fitted(X, window=None)
    assert model.n_clusters_ == 2
    assert model.probabilities_[215] < 0.9 < model.probabilities_[50]


@pytest.mark.parametrize("every", [20, 100])
def test_a_slow_sensor_shows_its_states_and_not_its_noise(every):
    states = np.repeat([0, 1, 0, 1], 1000)
    X = levels(0 * states, 0.05)
    X[np.arange(4000) % every > 0, 1] = np.nan
    assert fitted(X, window=None).n_clusters_ == 1
    X[:, 1] += states
    assert adjusted_rand_score(states, fitted(X, window=None).labels_) > 0.8
    assert fitted(X[:, 1:], window=None).n_clusters_ == 2


@pytest.mark.parametrize("window", [64, 200])
def test_a_sharp_step_passes_through_no_state_between_its_sides(window):
    steps = [0, 2, 1, 0, 1, 2, 0, 2]
    model = fitted(X := levels(np.repeat(steps, 1000), 0.06), window=window)
    found = episodes(model.labels_)
    assert found["start"].tolist() == pytest.approx(range(0, 8000, 1000), abs=window / 6)
    assert adjusted_rand_score(steps, found["state"]) == 1
    assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("window", [None, 32])
def test_a_slow_drift_is_one_state_and_a_staircase_is_not(window):
    ramp = np.linspace(0, 3.999, 2000)
    model = fitted(levels(ramp), window=window)
    assert model.n_clusters_ == 1
    assert "drifts" in " ".join(model.explanation_)
    assert fitted(levels(ramp), 3, window=window).n_clusters_ == 3
    assert fitted(levels(np.floor(ramp)), window=window).n_clusters_ == 4


def test_windows_are_refused_for_recordings_at_different_rates():
    X, options = levels(np.zeros(200)), {"lengths": [100, 100], "times": np.r_[:100, :200:2]}
    assert fitted(X, window=None, **options).n_clusters_ == 1
    for fit in (StatesOverTime(window=8).fit, xc.WindowFeatures(8).fit, xc.WindowFeatures(8).fit(X).transform):
        with pytest.raises(ValueError, match=r"1 Hz from row 0, but 0\.5 Hz from row 100"):
            fit(X, **options)


def test_too_few_distinct_rows_are_reported():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 3 states"):
        fitted(np.repeat([[0.0], [1.0]], 50, axis=0), 3, window=None)


def test_min_duration_removes_short_episodes():
    states = np.repeat([0, 1, 0, 1, 0, 1], [15, 300, 20, 300, 300, 300])
    X = levels(states, 0.1)
    assert len(episodes(fitted(X, window=None).labels_)) == 6
    model = fitted(X, window=None, min_duration="3s", times=np.arange(len(X)) / 10)
    assert episodes(model.labels_)["n_rows"].tolist() == [635, 300, 300]


def test_min_duration_holds_after_edges_have_moved(vibration):
    model = fitted(vibration[0], 5, window=64, min_duration=300)
    assert episodes(model.labels_)["n_rows"].min() >= 300
    assert model.n_clusters_ == len(set(model.labels_)) == 5


def test_a_short_min_duration_makes_switches_cheaper():
    X = levels(np.repeat([0, 1] * 5, 100))
    assert fitted(X, window=None, min_duration=1).switch_cost_ < fitted(X, window=None).switch_cost_


def test_a_switch_between_recordings_is_free():
    X = levels(np.repeat([0, 1, 0], [300, 300, 1]), 0.3)
    X[-1] = 0.4
    model = fitted(X, window=None, lengths=[300, 300, 1])
    assert model.labels_[-1] == model.labels_[0]
    assert model.predict(X)[-1] == model.labels_[300]


@pytest.mark.parametrize("window", ["auto", None])
def test_a_saved_model_labels_new_recordings(vibration, tmp_path, window):
    X, states = vibration
    X = X if window else levels(states)
    model = fitted(X, window=window)
    xc.save(model, tmp_path / "model.npz")
    loaded = xc.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict(X), model.labels_)
    assert np.mean(loaded.predict(X[7003:21_000]) == model.labels_[7003:21_000]) > 0.99
    assert len(set(loaded.predict(X[:10]))) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"window": 500}, "shorter than one window"),
        ({"window": "1s"}, "sampling rate is unknown"),
        ({"min_duration": "1s"}, "min_duration='1s' is a duration"),
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": range(0)}, "n_clusters must be"),
        ({"times": np.arange(100)[::-1]}, "time order"),
    ],
)
def test_bad_input_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        fitted(levels(np.zeros(100)), **parameters)


@pytest.mark.parametrize("window", [None, 8])
def test_infinity_is_named_beside_a_dropout(window):
    X = levels(np.zeros(100))
    X[3, 0] = np.nan
    X[70, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 70, column 1"):
        fitted(X, window=window)


@pytest.mark.parametrize("n", [1, 2, 5, 40])
def test_very_few_rows_get_labels(n):
    assert fitted(levels(np.zeros(n))).labels_.shape == (n,)


def test_flicker_is_told_from_clean_and_from_shuffled_labels():
    rng = np.random.default_rng(0)
    clean = np.repeat(rng.integers(0, 3, 30), 100)
    noisy = np.where(rng.random(len(clean)) < 0.05, -1, clean)
    assert labels_flicker(noisy)
    assert not labels_flicker(clean)
    assert not labels_flicker(rng.permutation(noisy))


def test_raw_signals_are_told_from_tables(device):
    rng = np.random.default_rng(0)
    X, _ = make_signal(8000, random_state=0)
    white = rng.normal(size=(8000, 2))
    loudness = np.repeat([1, 4] * 20, 200)[:, None]
    for raw in (X, white * loudness):
        assert looks_like_raw_signal(device.put(raw), backend=device.backend)
    tables = [rng.permutation(X), white, white + loudness, white.cumsum(axis=0)]
    for table in [*tables, xc.datasets.make_sensor_data(8000, 5, random_state=0)[0]]:
        assert not looks_like_raw_signal(device.put(table), backend=device.backend)


def test_the_bearing_conditions_are_found_in_one_fit(data_file):
    with np.load(data_file("signals/cwru.npz")) as file:
        model = fitted(file["X"], lengths=np.unique(file["recording"], return_counts=True)[1])
        assert adjusted_rand_score(file["y"], model.labels_) > 0.9
