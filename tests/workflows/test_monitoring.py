"""Novelty scores, alarms, drift and names."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.spatial.distance import mahalanobis

import xpcluster as xc
from xpcluster.workflows.monitoring.spread import Correlations

COLUMNS = ["temp", "pressure", "flow", "vibration"]
LEVELS = np.array([[20, 3, 50, 1], [30, 1, 70, 1], [25, 5, 90, 2]])
NOISE = np.array([0.5, 0.1, 1, 0.05])


def timed(X, columns=None):
    return pd.DataFrame(X, columns=columns).assign(time=pd.date_range("2026-01-05", periods=len(X), freq="min"))


def plant(seed, n=10_000, states=None):
    states = np.arange(n) // 700 % 3 if states is None else states
    return timed(np.random.default_rng(seed).normal(LEVELS[states], NOISE), COLUMNS)


def process(seed, n, d=20):
    """Many sensors that follow a few loads, so that most directions are weak."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 4)) @ np.random.default_rng(99).normal(size=(4, d)) + 0.02 * rng.normal(size=(n, d))


def creeping(seed, n, memory):
    return timed(lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(n + 500, 3)), axis=0)[500:])


@pytest.fixture(scope="module", params=[{}, {"over_time": True}, {"over_time": True, "window": 16}], ids=str)
def any_model(request):
    return xc.AutoCluster(3, **request.param).fit(plant(0))


@pytest.fixture(scope="module")
def model():
    return xc.AutoCluster(3).fit(plant(0))


@pytest.mark.parametrize("width", [12, 300])
def test_distances_with_gaps_are_the_marginal_ones(device, width):
    X = process(0, 600, width)
    X /= X.std(axis=0)
    correlations = Correlations.learn([device.put(X)], np.array([600]))
    matrix = correlations.matrices[0]
    covariance = np.linalg.inv(matrix if width == 12 else correlations.rest * np.eye(width) - matrix @ matrix.T)
    new = np.where(np.random.default_rng(1).random((6, width)) < np.linspace(0, 0.8, 6)[:, None], np.nan, X[:6])
    expected = [
        mahalanobis(row[has], 0 * row[has], np.linalg.inv(covariance[has][:, has])) ** 2 + (~has).sum()
        for row, has in zip(new, ~np.isnan(new), strict=True)
    ]
    found = correlations.precision(0, device.put(new)).deviations(device.put(new))
    np.testing.assert_allclose(found.total**2, expected, rtol=1e-3)


def test_weak_directions_count_as_in_a_plain_mahalanobis_distance():
    fitted, healthy, faulty = process(0, 1000), process(1, 2000), process(2, 2000)
    columns = np.arange(2000) % 20
    faulty[np.arange(2000), columns] += 0.13
    precision = np.linalg.inv(np.cov(fitted.T))
    usual, plain = (np.einsum("ij,jk,ik->i", X, precision, X) for X in (healthy, faulty))
    model = xc.AutoCluster().fit(fitted)
    false_share, rows = model.assess(healthy).summary["novel_share"], model.assess(faulty).rows
    assert 0.002 < false_share < 0.02
    assert rows["novel"].mean() > (plain > np.quantile(usual, 1 - false_share)).mean() > 0.5
    assert (rows["novel_column"] == [f"x{j}" for j in columns]).mean() > 0.95
    assert (rows["novel"] == (rows["novelty"] > 1)).all()


@pytest.mark.parametrize(("n", "d"), [(40, 30), (100, 30), (60, 300)])
def test_novelty_is_calibrated_with_few_rows_for_each_column(n, d):
    shares = [xc.AutoCluster(1).fit(process(seed, n, d)).assess(process(9, 500, d)).rows["novel"] for seed in range(3)]
    assert np.mean(shares) < 0.03


def test_a_worse_fault_never_scores_lower(any_model):
    scores = []
    for factor in (1.2, 1.5, 2, 4, 25, 1e6, 1e300):
        faulty = plant(1, 700)
        faulty.loc[300, "vibration"] = -factor
        scores.append(any_model.assess(faulty).rows["novelty"][300])
    assert scores[0] > 1
    assert (np.diff(scores) > 0).all()
    assert np.isfinite(scores).all()


def test_healthy_rows_raise_no_alarm_and_no_drift(any_model):
    rows, summary = any_model.assess(plant(1))
    assert (summary["alarms"], summary["drift"]["detected"], rows["alarm"].any()) == ([], False, False)
    assert any_model.alarms_.empty


@pytest.mark.parametrize("jump", [1.2, 1e4])
def test_five_faulty_rows_stand_at_the_top(any_model, jump):
    faulty = plant(1)
    faulty.loc[4000:4004, "pressure"] += jump
    faulty.loc[7000:7399, "vibration"] += 0.1
    rows, summary = any_model.assess(faulty)
    first, second = json.loads(json.dumps(summary["alarms"], allow_nan=False))
    assert (first["column"], second["column"]) == ("pressure", "vibration")
    assert rows["alarm"][4000:4005].all()
    assert (rows["novel_column"][4000:4005] == "pressure").all()
    assert rows["alarm"][7020:7380].all()
    assert rows["alarm"].sum() < 500


def test_an_alarm_gives_its_times_and_readings_in_their_units(tmp_path):
    log = plant(0)
    log.loc[4000:4004, "pressure"] += 1.5
    log.set_axis(pd.MultiIndex.from_arrays([log.columns, ["°C", "bar", "l/min", "g", ""]]), axis=1)[::-1].to_csv(
        tmp_path / "log.csv", index=False
    )
    (alarm,) = xc.AutoCluster().fit(tmp_path / "log.csv").alarms_.itertuples()
    assert (alarm.start, alarm.end, alarm.n_rows) == (log["time"][4000], log["time"][4005], 5)
    assert (alarm.reading, alarm.usual) == pytest.approx((log["pressure"][4000:4005].mean(), 5), abs=0.01)
    assert alarm.cause == f"pressure at {alarm.reading:.3g} bar, usually 5 bar"


def test_a_fault_that_became_a_cluster_is_still_an_alarm():
    log = plant(0)
    log.loc[4000:4039, "flow"] -= 60
    model = xc.AutoCluster(4).fit(log)
    assert np.bincount(model.labels_)[3] == 40
    assert model.alarms_[["first_row", "n_rows", "column"]].to_numpy().tolist() == [[4000, 40, "flow"]]
    assert model.assess(log).rows["alarm"].equals(model.rows_["alarm"])


def test_lone_glitches_are_novel_but_no_alarm(any_model):
    faulty = plant(1, 2000)
    faulty.loc[[0, 500, 1999], "flow"] = 1e5
    rows, summary = any_model.assess(faulty)
    assert rows["novel"][[0, 500, 1999]].all()
    assert not summary["drift"]["detected"]
    assert not summary["alarms"]


def test_a_creeping_column_raises_an_alarm_only_by_a_jump():
    log = timed(np.random.default_rng(0).normal(0, 0.1, (1200, 2)), ["flow", "temp"])
    log["temp"] += np.arange(1200) / 200
    model = xc.AutoCluster(1).fit(log[:400])
    assert not model.assess(log[400:]).summary["alarms"]
    log.loc[800:804, "temp"] += 8
    assert [(each["first_row"], each["n_rows"]) for each in model.assess(log[400:]).summary["alarms"]] == [(400, 5)]


def test_no_alarm_spans_a_gap_in_time(model):
    faulty = plant(1, 600)
    faulty.loc[280:319, "flow"] += 20
    faulty.loc[300:, "time"] += pd.Timedelta("1D")
    assert sorted(alarm["start"][:10] for alarm in model.assess(faulty).summary["alarms"]) == [
        "2026-01-05",
        "2026-01-06",
    ]


def test_alarms_need_an_order(model):
    rows, summary = model.assess(plant(1, 100)[COLUMNS])
    assert "alarm" not in rows
    assert "lacks the time column" in summary["notes"][0]
    with pytest.raises(AttributeError, match="no order"):
        _ = xc.AutoCluster(1).fit(plant(0, 100)[COLUMNS]).alarms_


def test_rows_without_readings_have_no_score(any_model):
    rows, summary = any_model.assess(plant(1, 100).assign(**dict.fromkeys(COLUMNS, np.nan)))
    assert rows[["novelty", "novel_column"]].isna().all(axis=None)
    assert (summary["alarms"], summary["novel_rows"], summary["drift"]["detected"]) == ([], 0, False)


def test_drift_names_the_columns_and_their_shifts(model):
    moved = plant(1)
    moved["flow"] -= 0.8
    moved["temp"] += 500
    drift = model.assess(moved).summary["drift"]
    assert drift["columns"][0] == "temp"
    assert drift["shifts"]["temp"] == pytest.approx(500, abs=5)
    moved["temp"] -= 500
    summary = model.assess(moved).summary
    assert summary["novel_share"] < 0.05
    assert summary["drift"]["shifts"] == pytest.approx({"flow": -0.8}, abs=0.1)


def test_drift_of_one_rare_state_is_found_and_another_mix_is_none(model):
    states = np.repeat([0, 1, 2], [4700, 200, 100])
    new = plant(1, states=states)
    drift = model.assess(new).summary["drift"]
    assert not drift["detected"]
    assert sorted(share["new"] for share in drift["shares"].values()) == pytest.approx([0.02, 0.04, 0.94])
    new.loc[states == 2, "pressure"] += 0.15
    assert model.assess(new).summary["drift"]["shifts"] == pytest.approx({"pressure": 0.15}, abs=0.03)


def test_a_sensor_that_parts_from_the_others_is_drift():
    new = process(1, 500)
    new[:, 3] += 0.2
    assert xc.AutoCluster(1).fit(process(0, 1000)).assess(new).summary["drift"]["columns"] == ["x3"]


@pytest.mark.parametrize("seed", range(3))
def test_the_next_stretch_of_a_steady_process_is_no_drift(seed):
    log = creeping(seed, 3000, 0.95)
    model = xc.AutoCluster().fit(log[:1500])
    assert not model.assess(log[1500:]).summary["drift"]["detected"]
    log[0] += 5 * log[0].std()
    assert model.assess(log[1500:]).summary["drift"]["columns"][0] == "0"


def test_gas_sensors_drift_though_few_rows_are_novel(data_file):
    with np.load(data_file("gas_drift.npz")) as data:
        X, batches = data["X"], data["batch"]
    model = xc.AutoCluster(6).fit(X[batches == 1])
    assert [model.assess(X[batches == batch]).summary["drift"]["detected"] for batch in (1, 6, 8, 9)] == [0, 1, 1, 1]


def test_angles_on_both_sides_of_zero_are_alike():
    angles = np.random.default_rng(0).normal(np.repeat([[356, 90], [180, 270]], 300, axis=0), 2) % 360
    rows = xc.AutoCluster(2, distance="periodic:360").fit(angles).assess([[0.5, 90], [356, 90], [20, 90]]).rows
    assert rows["novel"].tolist() == [False, False, True]


def test_names_are_kept_shown_and_inherited(tmp_path):
    log = plant(0, 2100)
    log.loc[100:104, "flow"] += 15
    model = xc.AutoCluster(3).fit(log)
    idle = int(model.labels_[0])
    model.rename({idle: "stopped"}).rename({"stopped": "idle"})
    for frame in (model.rows_, model.episodes_, model.alarms_):
        assert frame["cluster_name"][0] == "idle"
    assert model.centers_.loc["idle", "temp"] == pytest.approx(20, abs=0.1)
    assert "idle" in model.transitions_.columns
    xc.save(model, tmp_path / "model.npz")
    rows, summary = xc.load(tmp_path / "model.npz").assess(log)
    pd.testing.assert_frame_equal(rows, model.rows_)
    assert summary["clusters"][idle]["name"] == summary["alarms"][0]["cluster_name"] == "idle"
    assert xc.AutoCluster(3).fit(plant(1, 2000), like=model).rows_["cluster_name"][0] == "idle"
    assert "cluster_name" not in model.rename({"idle": None}).rows_


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({7: "a"}, "no cluster 7"),
        ({0: "a", 1: "a"}, "2 clusters"),
        ({0: "1"}, "2 clusters"),
        ({0: 3}, "text"),
        ([], "dict"),
    ],
)
def test_bad_names_change_nothing(model, names, message):
    with pytest.raises(ValueError, match=message):
        model.rename(names)
    assert model.names_ == {}


def test_a_dominant_frequency_that_moves_by_one_bin_raises_no_alarm():
    X = xc.datasets.make_signal(50_000, n_states=3, random_state=0)[0]
    model = xc.AutoCluster(over_time=True, window=160).fit(X[:30_000])
    assert (len(model.alarms_), model.assess(X[30_000:]).summary["alarms"]) == (0, [])


def test_ramps_like_the_fitted_ones_raise_no_alarm():
    def ramped(seed):
        levels = pd.DataFrame(LEVELS[np.arange(10_000) // 700 % 3]).rolling(6, min_periods=1).mean()
        return timed(np.random.default_rng(seed).normal(levels, NOISE), COLUMNS)

    model, new = xc.AutoCluster(3).fit(ramped(0)), ramped(1)
    new.loc[3800:3804, "pressure"] += 1.2
    rows, summary = model.assess(new)
    assert rows["novel"][700:705].sum() >= 3
    assert [alarm["first_row"] for alarm in summary["alarms"]] == [3800]


def test_a_step_counts_in_a_slow_column_whose_cycle_was_seen_often():
    def week(seed):
        log = timed(np.random.default_rng(seed).normal(0, 0.3, (10_080, 2)), ["flow", "temp"])
        return log.assign(temp=log["temp"] + 5 * np.sin(np.arange(10_080) * 2 * np.pi / 1440))

    new = week(1)
    new.loc[3000:3199, "temp"] += 25
    (alarm,) = xc.AutoCluster(1).fit(week(0)).assess(new).summary["alarms"]
    assert (alarm["first_row"], alarm["n_rows"], alarm["column"]) == (3000, 200, "temp")


def test_two_readings_that_fall_together_do_not_blame_a_third():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1)) + rng.normal(0, [0.3, 0.3, 0.05], (2000, 3))
    rows = xc.AutoCluster(1).fit(X).assess(X[:50] - [40, 30, 0]).rows
    assert (rows["novel_column"] == "x0").all()


def test_a_state_between_two_others_is_described_as_medium():
    X = np.random.default_rng(0).normal(np.outer(np.arange(900) % 3, [100, 0]), 1)
    traits = [cluster["set_apart_by"][0] for cluster in xc.AutoCluster(3).fit(X).summary_["clusters"]]
    assert {(each["column"], each["level"], round(each["center"], -2)) for each in traits} == {
        ("x0", "low", 0),
        ("x0", "medium", 100),
        ("x0", "high", 200),
    }


@pytest.mark.heavy
@pytest.mark.parametrize("window", [None, 8])
def test_alarms_and_drift_on_a_device_are_the_host_s(device, window):
    fitted, new = (plant(seed, states=np.arange(400) // 200)[COLUMNS].to_numpy(copy=True) for seed in (0, 1))
    new[100:110, 1] += 1e3
    new[:, 2] += 2
    new[::7, 0] = np.nan
    found, expected = (
        xc.AutoCluster(2, over_time=True, window=window, backend=backend).fit(put(fitted)).view(put(new))
        for backend, put in ((device.backend, device.put), ("numpy", np.asarray))
    )
    assert expected.alarms["column"][0] == "x1"
    pd.testing.assert_frame_equal(found.alarms, expected.alarms, rtol=1e-4)
    assert found.summary["drift"]["shifts"] == pytest.approx(expected.summary["drift"]["shifts"])
    assert found.readings["x1"].max() > 1e3


@pytest.mark.parametrize("over_time", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 12])
@pytest.mark.parametrize("is_constant", [False, True])
def test_the_smallest_tables_can_be_monitored(n, is_constant, over_time, tmp_path):
    log = plant(0, n).assign(**dict.fromkeys(COLUMNS[: 4 * is_constant], 3.3))
    xc.save(xc.AutoCluster(over_time=over_time, time="time").fit(log), tmp_path / "model.npz")
    model = xc.load(tmp_path / "model.npz")
    assert not model.assess(log).rows["novel"].any()
    rows, summary = model.assess(plant(1, 20).assign(flow=1e4))
    assert (rows["novel"].all(), len(summary["alarms"])) == (True, 1)
    json.dumps(summary, allow_nan=False)


def test_machines_that_take_turns_keep_their_own_times_and_usual_values():
    north, south = plant(0, 2100).assign(machine="north"), plant(1, 2100).assign(machine="south")
    south["flow"] += 500
    south.loc[100:104, "flow"] += 15
    fleet = pd.concat([north, south]).sort_values("time", kind="stable").set_index("time")
    model = xc.AutoCluster(3, within="machine").fit(fleet)
    assert not model.summary_["notes"]
    (alarm,) = model.assess(fleet).summary["alarms"]
    assert (alarm["recording"], alarm["start"], alarm["n_rows"]) == ("south", "2026-01-05T01:40:00", 5)
    assert alarm["usual"] == pytest.approx(550, abs=1)
