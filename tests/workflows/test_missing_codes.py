"""Codes for "no reading" are missing cells, and nothing else is."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from oracle import same_partition

import xpcluster as xc
from xpcluster.report.text import fit_lines
from xpcluster.tables.frames import as_table
from xpcluster.workflows.auto.columns import left_out_columns
from xpcluster.workflows.auto.readings import ColumnChoice

N = 1200
STATE = np.arange(N) // 15 % 2


def plant(seed=0):
    noise = np.random.default_rng(seed).normal(size=(N, 4)) * [0.5, 0.1, 1, 2]
    values = [20, 3, 50, 300] + STATE[:, None] * np.array([10, -1.5, 20, 60]) + noise
    return pd.DataFrame(values.round(2), columns=["temp", "flow", "load", "power"])


def some_rows(share, seed=1):
    return np.random.default_rng(seed).permutation(N) < share * N


def readings(data):
    table = as_table(data)
    step, _, notes = ColumnChoice.fit(table, left_out_columns(table, None, {}, []), codes={})
    return SimpleNamespace(codes=step.codes, left_out=step.left_out, notes=notes)


@pytest.mark.parametrize("share", [0.005, 0.2])
@pytest.mark.parametrize("code", [-200, -7999, -127, 6999, -3276.8, 9.9e37, 65535, -999.9])
def test_a_code_is_a_missing_cell(code, share, dtype):
    frame, is_code = plant(), some_rows(share)
    frame.loc[is_code, "temp"] = code
    model = xc.AutoCluster(range(1, 7)).fit(frame.astype(dtype))
    assert model.summary_["codes"] == {"temp": [code]}
    np.testing.assert_array_equal(model.rows_["filled"], is_code)
    assert same_partition(model.labels_, STATE)
    for other in (np.float32, np.float64):
        np.testing.assert_array_equal(model.assess(frame.astype(dtype).astype(other)).rows["filled"], is_code)


def test_the_summary_lists_codes_and_a_saved_model_remembers_them(tmp_path):
    frame = plant()
    frame.loc[some_rows(0.1), ["temp", "flow"]] = -200
    xc.save(xc.AutoCluster(2).fit(frame), tmp_path / "model.npz")
    model, new = xc.load(tmp_path / "model.npz"), plant(1)[:3]
    assert ("Codes", "-200 means no reading in temp, flow") in fit_lines(model.summary_)
    new.loc[1, "temp"] = -200
    assert model.assess(new).rows[["filled", "wild"]].to_numpy().tolist() == [[0, 0], [1, 0], [0, 0]]


def test_several_codes_and_a_wild_reading_in_one_column():
    frame = plant()
    frame.loc[:29, "temp"], frame.loc[30, "temp"] = np.repeat([-7999, 7999, 9999], 10), 3.3e6
    assert readings(frame).codes == {"temp": [-7999, 7999, 9999]}


def test_one_value_in_columns_of_unlike_ranges():
    frame = plant()
    frame.loc[some_rows(0.05), "temp"] = 8888
    assert not readings(frame).codes
    frame.loc[some_rows(0.05, 2), "power"], frame.loc[5, "flow"] = 8888, 8888
    assert readings(frame).codes == {"temp": [8888], "flow": [8888], "power": [8888]}


def test_a_buoy_and_an_air_quality_station():
    rng, gaps = np.random.default_rng(0), some_rows(0.15)
    buoy = pd.DataFrame({"WDIR": rng.integers(360, size=N), "WSPD": rng.gamma(4, 1.7, N).round(1)})
    buoy = buoy.assign(PRES=rng.normal(1010, 8, N).round(1), VIS=99.0)
    buoy.loc[gaps] = [999, 99, 9999, 99]
    assert readings(buoy).codes == {"WDIR": [999], "WSPD": [99], "PRES": [9999], "VIS": [99]}
    air = pd.DataFrame({"NOx": rng.gamma(1.5, 170, N).round(), "S1": rng.uniform(650, 2000, N).round()})
    air = air.assign(T=rng.uniform(-12, 44, N).round(1))
    air.loc[gaps] = -200
    assert readings(air).codes == {name: [-200] for name in air}


@pytest.mark.parametrize(("columns", "value"), [(["load"], 100), (["temp", "flow"], 100), (["power"], 1500)])
def test_saturation_and_set_points_stay_readings_with_a_note(columns, value):
    frame = plant()
    frame.loc[some_rows(0.2), columns] = value
    found = readings(frame)
    assert not found.codes
    assert f"--codes {columns[0]}={value}" in found.notes[0]


@pytest.mark.parametrize(
    "values",
    [
        np.minimum(np.random.default_rng(0).normal(85, 12, N), 99.9).round(1),
        np.minimum(np.random.default_rng(0).normal(200, 40, N), 255).round(),
        np.random.default_rng(0).normal(20 + 979 * STATE, 2).round(),
        np.random.default_rng(0).normal(3, 2, N).clip(-1).round(),
        np.random.default_rng(0).choice([0, 10, 255], N),
        np.random.default_rng(0).choice([10, 20, 99], N),
        np.random.default_rng(0).choice([998, 999], N),
        np.random.default_rng(0).choice([-1, 0, 1], N),
        np.where(some_rows(0.1), -1, np.random.default_rng(0).uniform(0.3, 0.9, N)),
    ],
    ids=["humidity", "byte", "far state", "frost", "duty", "settings", "pressure", "direction", "normalised"],
)
def test_readings_that_resemble_codes(values):
    assert not readings(plant().assign(extra=values)).codes


def test_a_stopped_machine_is_a_cluster():
    frame, is_stopped = plant(), np.arange(N) % 30 < 10
    frame.loc[is_stopped] = 0
    model = xc.AutoCluster(3).fit(frame)
    assert same_partition(model.labels_, np.where(is_stopped, 2, STATE))
    assert (model.summary_["missing"]["cells"], model.codes_, model.summary_["notes"]) == (0, {}, [])


def test_the_option_sets_and_clears_codes():
    frame = plant()
    frame.loc[:19, ["temp", "flow", "load"]] = [-999, -999, 85]

    def codes(option):
        model = xc.AutoCluster(2, codes=option).fit(frame)
        assert model.summary_["missing"]["columns"] == dict.fromkeys(model.codes_, 20)
        return model.codes_

    assert codes(None) == {}
    assert codes({"temp": [], "LOAD": 85}) == {"flow": [-999], "load": [85]}
    for option, message in (("all", "codes must be"), ({"temp": ["ERR"]}, "finite numbers"), ({"tmep": 1}, "'temp'")):
        with pytest.raises(ValueError, match=message):
            codes(option)


@pytest.mark.parametrize("missing", [None, 999])
def test_a_column_that_is_all_code_is_left_out(missing, tmp_path):
    plant().assign(spare=999.0, stuck=20.0).to_csv(tmp_path / "log.csv", index=False)
    model = xc.AutoCluster(2, missing=missing).fit(tmp_path / "log.csv")
    assert (list(model.left_out_), model.summary_["missing"]["cells"]) == (["spare"], 0)


@pytest.mark.parametrize(("values", "share"), [([-200, -200], 0.1), ([99, 999], 0.83), ([np.nan, np.nan], 0.1)])
def test_rows_with_two_sensors_out_are_placed_by_the_third(values, share, tmp_path):
    frame = plant()[["temp", "flow", "load"]]
    frame.loc[some_rows(share), ["flow", "load"]] = values
    frame.to_csv(tmp_path / "log.csv", index=False)
    xc.save(model := xc.AutoCluster().fit(tmp_path / "log.csv"), tmp_path / "model.npz")
    assert same_partition(model.labels_, STATE)
    np.testing.assert_allclose(xc.load(tmp_path / "model.npz").assess(frame).rows["distance"], model.rows_["distance"])


def test_real_tables_lose_no_reading(data_file):
    paths = [data_file(name) for name in ("har_train.npz", "har_test.npz", "gas_drift.npz")]
    for path in paths + [path for name in ("suite", "windows", "signals") for path in data_file(name).glob("*.npz")]:
        with np.load(path) as file:
            X = file["X"]
            parts = [X[file["recording"] == number] for number in range(34)] if path.stem == "skab" else []
        for part in (X, *filter(len, parts)):
            found = readings(part)
            flags = [f"x{j}" for j in range(X.shape[1]) if np.isin(part[:, j], [0, 1]).all() and np.ptp(part[:, j])]
            assert (found.codes, list(found.left_out)) == ({}, flags), path.name
