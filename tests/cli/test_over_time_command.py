"""`xpcluster fit --over-time`, and episodes.csv."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_files(X, recordings, rate):
    names = [f"run{number}.csv" for number in np.unique(recordings)]
    for name, (_, frame) in zip(names, pd.DataFrame(X).add_prefix("channel_").groupby(recordings), strict=True):
        frame.insert(0, "time", np.arange(len(frame)) / rate)
        frame.to_csv(name, index=False)
    return names


def test_files_are_recordings_and_predict_labels_them_the_same_way(capsys):
    # `predict` would cut a table of so many rows into pieces.
    X, states = xc.datasets.make_signal(250_000, 1, 3, random_state=0)
    files = as_files(X, np.arange(len(X)) // 125_000, 1000)
    assert main(["fit", *files, "--over-time", "-k", "3", "--window", "0.5s", "--out", "out"]) == 0
    assert "in 2 recordings, at 1,000 rows a second" in capsys.readouterr().out
    labels, episodes = pd.read_csv("out/labels.csv"), pd.read_csv("out/episodes.csv")
    assert adjusted_rand_score(states, labels["cluster"]) > 0.9
    assert episodes.groupby("recording")["duration"].sum().to_dict() == pytest.approx(dict.fromkeys(files, 125))
    assert main(["predict", "out/model.npz", *files, "--out", "again.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), labels)


def test_episodes_are_written_only_where_rows_have_an_order():
    (file,) = as_files(np.arange(60) // 20 + np.random.default_rng(0).normal(0, 0.01, 60), np.zeros(60, int), 2)
    command = ["fit", file, "-k", "3", "--method", "kmeans", "--out", "out"]
    assert main(command) == 0
    assert pd.read_csv("out/episodes.csv")["start"].tolist() == [0, 10, 20]
    assert main([*command, "--ignore", "time"]) == 0
    assert not Path("out/episodes.csv").exists()
    Path("out/episodes.csv").write_text("my own notes")
    assert main([*command, "--ignore", "time"]) == 0
    assert Path("out/episodes.csv").read_text() == "my own notes"


def test_the_demo_finds_the_generated_states(capsys):
    assert main(["demo", "--over-time", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["known"]["adjusted_rand"] > 0.95


def test_ten_bearing_conditions_as_raw_files(data_file):
    with np.load(data_file("signals/cwru.npz")) as file:
        assert main(["fit", *as_files(file["X"], file["recording"], 12_000), "--over-time", "--out", "out"]) == 0
        assert adjusted_rand_score(file["y"], pd.read_csv("out/labels.csv")["cluster"]) >= 0.9


def test_all_pump_recordings_in_one_fit(data_file):
    with np.load(data_file("signals/skab.npz")) as file:
        assert main(["fit", *as_files(file["X"], file["recording"], 1), "--over-time", "--out", "out"]) == 0
    episodes = pd.read_csv("out/episodes.csv")
    assert episodes["state"].nunique() >= 3
    assert len(episodes) <= 300
