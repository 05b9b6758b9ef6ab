"""`predict` as a scheduled job, and `rename`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xpcluster as xc
from xpcluster.cli import main
from xpcluster.workflows.auto import pieces


def pump_log(seed):
    readings = np.random.default_rng(seed).normal(np.array([[1.0, 5], [4.0, 80]])[np.arange(2000) // 400 % 2], [0.1, 2])
    log = pd.DataFrame(readings, columns=["pressure", "flow"])
    return log.assign(time=pd.date_range("2027-01-04", periods=2000, freq="min"))


@pytest.fixture(autouse=True)
def in_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xc.save(xc.AutoCluster(2).fit(pump_log(0)), "model.npz")


def predict(log, *options, model="model.npz"):
    log.to_csv("new.csv", index=False)
    return main(["predict", str(model), "new.csv", "--out", "labels.csv", *options])


def test_each_finding_has_its_own_status():
    healthy, faulty, drifted = pump_log(1), pump_log(1), pump_log(1)
    faulty.loc[500:504, "pressure"] += 2
    drifted["flow"] += 1.2
    drifted = drifted.drop(columns="time")
    both = "--fail-on", "alarm", "--fail-on", "drift"
    assert [predict(healthy, *both), predict(faulty, *both), predict(faulty), predict(faulty, *both[2:])] == [
        0,
        3,
        0,
        0,
    ]
    assert [predict(drifted, *both[2:]), predict(drifted)] == [4, 0]


def test_names_and_alarms_reach_every_output(capsys):
    assert main(["rename", "model.npz", "0=idle", "1==<b>running"]) == 0
    faulty = pump_log(1)
    faulty.loc[500:504, "pressure"] += 2
    assert predict(faulty, "--report", "out/week.html", "--alarms", "alarms.csv", "--fail-on", "alarm") == 3
    assert "from 2027-01-04 08:20:00, for 5 rows" in capsys.readouterr().out
    labels, alarms, page = pd.read_csv("labels.csv"), pd.read_csv("alarms.csv"), Path("out/week.html").read_text()
    assert labels["cluster_name"][[0, 500]].tolist() == ["idle", "'=<b>running"]
    assert np.flatnonzero(labels["alarm"]).tolist() == list(range(500, 505))
    assert alarms[["column", "duration", "cluster_name"]].to_numpy().tolist() == [["pressure", 300, "'=<b>running"]]
    assert "=&lt;b&gt;running" in page
    assert "<b>running" not in page
    assert predict(pump_log(1), "--alarms", "alarms.csv") == 0
    assert list(pd.read_csv("alarms.csv")) == list(alarms)


def test_a_job_does_not_pass_because_nothing_was_looked_for(capsys):
    untimed = pump_log(1).drop(columns="time")
    xc.save(xc.AutoCluster(2).fit(untimed), "untimed.npz")
    old = Path(__file__).parents[1] / "models/format1_auto.npz"
    for model, wanted, cause in (
        ("model.npz", "alarm", "time column"),
        ("untimed.npz", "alarm", "no order"),
        (old, "drift", "Refit"),
    ):
        assert predict(untimed, "--fail-on", wanted, model=model) == 1
        assert cause in capsys.readouterr().err
    assert not Path("labels.csv").exists()


def test_a_table_in_pieces_gives_the_same_findings(capsys, monkeypatch):
    new = pump_log(1)
    new["flow"] += 1.5
    new.loc[1500:1504, "pressure"] += 2
    predict(new, "--json")
    whole = json.loads(capsys.readouterr().out)
    monkeypatch.setattr(pieces, "_CELLS_PER_PIECE", 35 * 700)
    monkeypatch.setattr(pieces, "has_memory", lambda *_: False)
    predict(new, "--json")
    parted = json.loads(capsys.readouterr().out)
    assert "700 at a time" in parted["notes"][-1]
    assert parted["alarms"][0] == pytest.approx(whole["alarms"][0])
    assert parted["drift"]["shares"] == whole["drift"]["shares"]
    assert parted["drift"]["shifts"] == pytest.approx(whole["drift"]["shifts"], abs=0.2)


def test_a_dead_sensor_is_no_pass(capsys):
    dead = pump_log(1).assign(pressure=np.nan)
    assert [predict(dead), predict(dead, "--fail-on", "alarm", "--report", "week.html")] == [0, 1]
    assert "no reading of pressure" in capsys.readouterr().err
    assert "no reading of pressure" in Path("week.html").read_text()
