"""Meters are left out, a held reading is no code, and `predict` checks units and offers names."""

import numpy as np
import pandas as pd
import pytest
from oracle import same_partition

import xpcluster as xc

N = 240
ROW = np.arange(N)
STATE = ROW // 20 % 3
NOISE = np.random.default_rng(0).normal(size=(3, N))
PLANT = pd.DataFrame({"temp": 20 + 25 * STATE + NOISE[0], "flow": 1 + STATE + 0.05 * NOISE[1]}).round(2)
ENERGY = np.cumsum(STATE * (5 + 0.3 * NOISE[2]))


@pytest.fixture
def fit(tmp_path):
    """Writes the plant's log with more columns, and fits that file."""

    def fit(columns, **options):
        PLANT.assign(**columns).to_csv(tmp_path / "log.csv", index=False)
        return xc.AutoCluster(3, "kmeans", **options).fit(tmp_path / "log.csv")

    return fit


def held(value, level, spread, rows=STATE == 2):
    return np.where(rows, value, level + spread * NOISE[2]).round(1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a", (10500 + ENERGY).round(1)),
        ("rolls over", (ENERGY % 500).round(1)),
        ("b", (812 + np.cumsum(STATE > 0) / 60).round(2)),
        ("c", 800 + ROW // 7),
        ("Energy kWh", (ENERGY + ROW).round(1)),
        ("decimal", ((22 + ROW / 60) % 24).round(3)),
    ],
)
def test_meters_and_rounded_clocks_are_left_out_until_used(name, values, fit):
    model = fit({name: values})
    assert model.left_out_ == {name: "a counter"}
    assert same_partition(model.labels_, STATE)
    assert name in fit({name: values}, use=name).columns_


@pytest.mark.parametrize(
    "values",
    [20 + ROW / 60 + 0.03 * NOISE[2], 80 - 60 * np.exp(-ROW / 30), np.sort(5 * NOISE[2])],
    ids=["noisy rise", "warm-up", "sorted"],
)
def test_rising_readings_stay(values, fit):
    assert not fit({"extra": values.round(1)}).left_out_


def test_a_code_that_fills_most_of_a_wide_column(fit):
    wide = np.append(np.linspace(22, 1016, 26).round()[np.argsort(NOISE[2, :26])], np.full(N - 26, -200))
    assert fit({"co": held(-200, 3, 0.2, ROW % 13 == 0), "wide": wide}).codes_ == {"co": [-200], "wide": [-200]}


@pytest.mark.parametrize(("value", "level"), [(-20, 6), (32767, 300), (255, 40), (99, 10), (999, 200)])
def test_a_value_that_is_held_in_one_state_is_a_reading(value, level, fit):
    model = fit({"extra": held(value, level, 1)})
    assert not model.codes_
    assert f"--codes extra={value}" in model.summary_["notes"][0]
    for rows in (ROW % 7 == 0, (ROW >= 40) & (ROW < 60)):  # Dropouts, scattered and in one visit to a state.
        assert fit({"extra": held(value, level, 1, rows), "status": 192 * rows}).codes_ == {"extra": [value]}


def test_a_set_point_alone_shows_that_a_value_is_held(fit):
    rows = ROW % 7 == 0
    assert not fit({"cold": held(-20, 6, 0.5, rows), "set": np.where(rows, -20, 4 + 4 * (ROW // 9 % 2))}).codes_


def test_a_percentage_saturates_just_under_100(fit):
    assert not fit({"rh": held(99.9, 55, 2, ROW % 7 == 0)}).codes_
    assert fit({"wind": held(99.9, 8, 2, ROW % 7 == 0)}).codes_ == {"wind": [99.9]}


@pytest.mark.parametrize("code", [-999, -7999, 9999, 9.9e37])
def test_an_unmistakable_code_in_one_state_gets_a_note(code, fit):
    model = fit({"extra": held(code, 10, 1)})
    assert model.codes_ == {"extra": [pytest.approx(code)]}
    assert "coincide with a state" in model.summary_["notes"][0]
    assert "--codes extra=none" in model.summary_["notes"][0]


def test_an_overload_need_not_repeat(fit):
    values = NOISE[2].round(2)
    values[[9, 99]] = 9.9e37, -9.9e37
    assert fit({"volts": values}).codes_ == {"volts": [-9.9e37, 9.9e37]}


def test_a_flag_with_a_code_is_a_flag(fit):
    columns = {"door": np.where(ROW % 31 == 0, -999, NOISE[2] > 0)}
    assert fit(columns).left_out_ == {"door": "a flag (0/1 or true/false)"}
    assert fit(columns, use="door").codes_ == {"door": [-999]}


@pytest.mark.parametrize("word", ["MM", "BURNOUT", "+++++++"])
def test_words_of_loggers_for_no_reading(word, fit):
    model = fit({"extra": np.where(ROW % 10 == 0, word, NOISE[2].round(2).astype(str))})
    np.testing.assert_array_equal(model.rows_["filled"], ROW % 10 == 0)


def test_a_constant_column_changes_no_cluster(fit):
    model = fit({"stuck": 20.0})
    assert "stuck" in model.columns_
    assert same_partition(model.labels_, STATE)


def written(path, names, units):
    path.write_text(f"{names}\n{units}\n{PLANT.to_csv(index=False, header=False)}")
    return path


def test_millimetres_are_a_unit_and_no_missing_cell(tmp_path):
    summary = xc.AutoCluster(3, "kmeans").fit(written(tmp_path / "log.csv", "gap,rain", "mm,mm")).summary_
    assert (summary["rows"], summary["units"]) == (N, {"gap": "mm", "rain": "mm"})


def test_predict_checks_units_and_offers_near_names(tmp_path):
    path = tmp_path / "log.csv"
    fitted = xc.AutoCluster(3, "kmeans").fit(written(path, "temp 2051,power", "degC,mW"))
    xc.save(fitted, tmp_path / "model.npz")
    model = xc.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(model.predict(written(path, "temp 2051,power", "Deg C,mW")), fitted.labels_)
    for names, units, message in (
        ("temp 2051,power", "degF,mW", "'temp 2051' is in degF, but the model was fitted in degC"),
        ("temp 2051,power", "degC,MW", "'power' is in MW"),
        ("temp 2059,power", "degC,mW", "nearest names in this table are 'temp 2059'"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(written(path, names, units))


def test_a_single_overload_on_each_device(device):
    X = PLANT.to_numpy(copy=True)
    X[9, 0] = 9.9e37
    assert xc.AutoCluster(3, "kmeans", backend=device.backend).fit(device.put(X)).codes_ == {"x0": [9.9e37]}
