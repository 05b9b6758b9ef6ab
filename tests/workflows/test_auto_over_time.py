"""`AutoCluster(over_time=True)`, and the episodes and the advice of a plain fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.backend.arrays import to_host

X, STATES = xc.datasets.make_signal(12_000, 2, 3, random_state=0)
SIGNAL = pd.DataFrame(X, columns=["drive_end", "fan_end"])
SIGNAL.insert(0, "time", pd.date_range("2024-02-01", periods=len(X), freq="ms"))


@pytest.fixture(scope="module")
def model():
    return xc.AutoCluster(over_time=True, window="128ms").fit(SIGNAL)


def log(noise=0.3):
    """A slow log of 600 rows, whose level changes after every 100."""
    states = np.arange(600) // 100 % 2
    readings = states[:, None] + np.random.default_rng(0).normal(0, noise, (600, 2))
    frame = pd.DataFrame(readings, columns=["flow", "load"])
    return frame.assign(time=pd.date_range("2024-02-01", periods=600, freq="s")), states


def test_states_episodes_and_transitions(model):
    assert adjusted_rand_score(STATES, model.labels_) > 0.95
    episodes = model.episodes_
    np.testing.assert_array_equal(np.repeat(episodes["state"], episodes["n_rows"]), model.labels_)
    assert episodes["duration"].sum() == pd.Timedelta("12s")
    assert model.transitions_.to_numpy().sum() == len(episodes) - 1 == 2
    assert model.summary_["over_time"]["window"] == 128
    assert model.rows_["probability"].median() > 0.99
    assert (model.rows_["margin"] > 0).mean() > 0.99
    assert model.rows_["novel"].mean() < 0.03


def test_clusters_are_described_by_window_features_in_the_signals_units(model):
    for cluster, center in model.centers_["drive_end standard deviation"].items():
        assert center == pytest.approx(X[model.labels_ == cluster, 0].std(), rel=0.05)
    traits = [trait["column"] for cluster in model.summary_["clusters"] for trait in cluster["set_apart_by"]]
    assert any(" power " in trait and trait.endswith("Hz") for trait in traits)
    for cluster in model.summary_["clusters"]:
        assert (model.labels_[cluster["typical_rows"]] == cluster["cluster"]).all()


def test_a_saved_model_gives_the_same_rows(model, tmp_path):
    xc.save(model, tmp_path / "model.npz")
    pd.testing.assert_frame_equal(xc.load(tmp_path / "model.npz").assess(SIGNAL).rows, model.rows_)
    np.testing.assert_array_equal(model.predict(SIGNAL[["fan_end", "drive_end"]]), model.labels_)
    assert len(model.predict(SIGNAL[:5])) == 5


def test_a_new_tone_is_novel_though_no_sample_is_extreme(model):
    faulty = SIGNAL.copy()
    faulty.loc[1000:1999, "drive_end"] += (1.2 * X[:, 0].std() * np.sin(2.5 * np.arange(1000))).astype(np.float32)
    rows = model.assess(faulty).rows
    assert rows["novel"][1100:1900].mean() > 0.9
    assert not rows["wild"].any()


def test_rows_come_back_in_the_inputs_order(model):
    rows = np.random.default_rng(0).permutation(len(X))
    shuffled = xc.AutoCluster(over_time=True, window=128).fit(SIGNAL.iloc[rows])
    pd.testing.assert_frame_equal(shuffled.rows_.drop(columns="row"), model.rows_.drop(columns="row").iloc[rows])
    assert rows[shuffled.episodes_["first_row"]].tolist() == model.episodes_["first_row"].tolist()


def test_like_keeps_the_numbers(model):
    largest = np.flatnonzero(model.labels_ == 0)
    fewer = SIGNAL.drop(largest[1500:])
    refitted = xc.AutoCluster(3, over_time=True, window=128).fit(fewer, like=model)
    assert np.mean(refitted.labels_ == model.labels_[fewer.index]) > 0.97
    assert set(refitted.episodes_["state"]) == set(refitted.centers_.index)


def test_recordings_that_take_turns_with_dropouts():
    frame, states = log()
    frame.loc[50:52, ["flow", "load"]] = np.nan
    both = pd.concat([frame.assign(pump="a"), frame.assign(pump="b")]).sort_values("time", kind="stable")
    model = xc.AutoCluster(over_time=True, recording="pump", min_duration="20s").fit(both)
    assert adjusted_rand_score(states.repeat(2), model.labels_) > 0.97
    assert model.episodes_["recording"].tolist() == ["a"] * 6 + ["b"] * 6
    assert model.rows_["distance"].isna().sum() == (model.rows_["filled"] == 2).sum() == 6
    with pytest.raises(ValueError, match="row 100, column 'flow': the reading is missing"):
        model.set_params(fill=False).fit(both)


def test_a_long_dropout_makes_no_state():
    with_dropouts = X.copy()
    with_dropouts[1000:2000] = with_dropouts[5000:7000, 0] = np.nan
    model = xc.AutoCluster(over_time=True).fit(with_dropouts)
    assert adjusted_rand_score(STATES, model.labels_) > 0.95


def test_on_each_device(device):
    frame, states = log()
    rows = device.put(frame[["flow", "load"]].to_numpy())
    model = xc.AutoCluster(2, over_time=True, window=16, backend=device.backend).fit(rows)
    assert adjusted_rand_score(states, to_host(model.labels_)) > 0.85
    np.testing.assert_array_equal(to_host(model.predict(rows)), to_host(model.labels_))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ward"}, "method .* cannot be used with over_time"),
        ({"pca": 2}, "pca .* cannot be used with over_time"),
        ({"within": "flow"}, "within .* use recording"),
        ({"over_time": False, "window": 64}, "window .* only with over_time"),
        ({"min_duration": "soon"}, "min_duration must be"),
        ({"window": "2s", "ignore": "time"}, "sampling rate is unknown"),
        ({"window": 1000}, "window"),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(ValueError, match=message):
        xc.AutoCluster(**{"over_time": True} | options).fit(log()[0])


def test_a_plain_fit_has_episodes_if_it_has_times():
    frame, _ = log(0.05)
    model = pickle.loads(pickle.dumps(xc.AutoCluster(2, "kmeans").fit(frame[::-1])))
    assert model.episodes_["start"].tolist() == frame["time"][::100].tolist()
    assert not model.summary_["notes"]
    assert not hasattr(model.fit(frame.drop(columns="time")), "episodes_")
    assert model.fit(frame.assign(time=["01/02/2024", "02/02/2024"] * 300)).episodes_["n_rows"].tolist() == [100] * 6


@pytest.mark.parametrize(("frame", "sign"), [(log(0.5)[0], "flicker"), (SIGNAL, "raw oscillation")])
def test_a_plain_fit_names_the_option(frame, sign):
    (note,) = xc.AutoCluster(2, "kmeans").fit(frame).summary_["notes"]
    assert sign in note
    assert "--over-time" in note


def test_a_glitch_is_flagged_and_leaves_the_states_alone():
    frame, states = log()
    frame.loc[[150, 420], "flow"] = 1e5, -3e4
    model = xc.AutoCluster(over_time=True).fit(frame)
    assert adjusted_rand_score(states, model.labels_) > 0.95
    assert model.rows_.loc[[150, 420], ["novel", "wild"]].all(axis=None)


def test_one_row_interrupts_an_episode_only_if_it_resembles_the_other_state():
    frame, states = log(noise=0.05)
    frame.loc[50, "flow"] = 3.5
    frame.loc[250, ["flow", "load"]], states[250] = 1, 1
    assert adjusted_rand_score(states, xc.AutoCluster(over_time=True).fit_predict(frame)) == 1


def test_spikes_make_no_state_with_a_window_that_is_no_multiple_of_its_step():
    spiky = X.copy()
    spiky[[500, 3000, 7000, 10_000], 0] = 2.5 * abs(X[:, 0]).max()
    assert xc.AutoCluster(over_time=True, window=34).fit(spiky).episodes_["n_rows"].min() > 34


def test_new_rows_of_two_machines_in_turn_are_refused():
    frame, _ = log()
    model = xc.AutoCluster(over_time=True).fit(frame)
    both = pd.concat([frame.assign(machine="a"), frame.assign(machine="b")]).sort_values("time", kind="stable")
    with pytest.raises(ValueError, match="recording='machine'"):
        model.predict(both)
