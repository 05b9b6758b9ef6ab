import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, same_partition, squared_distances
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import xpcluster as xc
from xpcluster.cli import main

GPU = xc.devices()[1]
PLACES = {"numpy": "numpy, cpu", "numpy+portable": "numpy, portable"} | (
    {"cupy": "cupy:0, gpu"} if GPU.available else {}
)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels_in(folder):
    table = pd.read_csv(f"{folder}/labels.csv")
    assert table["row"].tolist() == list(range(len(table)))
    return table["cluster"].to_numpy()


@pytest.mark.parametrize(
    ("name", "backend"),
    [("a.npz", "numpy"), ("a.csv", "numpy"), ("a.txt", "numpy"), *(("a.npy", name) for name in PLACES)],
)
def test_fit_finds_clusters_hidden_by_units(capsys, name, backend):
    truth = np.arange(90) % 3
    X = (np.random.default_rng(0).normal(size=(90, 4)) + 12 * np.eye(4)[truth] + 12 * (truth[:, None] == 2)) * [
        1,
        1e-3,
        1,
        1e5,
    ]
    np.save("a.npy", X)
    np.savez("a.npz", X=X, y=truth)
    np.savetxt("a.csv", X, delimiter=",", header="a,b,c,d", comments="")
    np.savetxt("a.txt", X)
    assert main(["fit", name, "-k", "3", "--out", "new/folder", "--backend", backend]) == 0
    assert same_partition(labels_in("new/folder"), truth)
    summary = capsys.readouterr().out
    assert "90 rows, 4 columns" in summary
    assert f"{PLACES[backend]} engine" in summary


@pytest.mark.parametrize(("option", "shown"), [("none", "PCA         none"), ("2", "2 of 5"), ("0.999999", "5 of 5")])
def test_pca_option(capsys, option, shown):
    np.save("a.npy", blobs(50, 5, 3))
    assert main(["fit", "a.npy", "-k", "3", "--pca", option, "--out", "."]) == 0
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("backend", [name for name in PLACES if "portable" not in name])
def test_har(capsys, data_file, har, backend):
    options = ["-k", "6", "--method", "kmeans", "--pca", "0.95", "--backend", backend]
    assert main(["fit", str(data_file("har_train.npz")), "--out", ".", *options]) == 0
    assert f"{PLACES[backend]} engine" in capsys.readouterr().out
    rows, labels = PCA(0.95).fit_transform(StandardScaler().fit_transform(har.astype(float))), labels_in(".")
    means = np.array([rows[labels == cluster].mean(axis=0) for cluster in range(6)])
    assert (squared_distances(rows, means).argmin(axis=1) != labels).mean() < 4e-3  # the fit stops at tol


def test_demo_recovers_the_machine_states():
    result = subprocess.run([sys.executable, "-m", "xpcluster", "demo"], capture_output=True, text=True, check=True)
    assert "cpu engine" in result.stdout
    assert result.stderr == ""
    states = xc.datasets.make_sensor_data(random_state=0)[1]
    assert adjusted_rand_score(states, labels_in("xpcluster-demo")) > 0.99


def test_devices(capsys):
    assert main(["devices"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split()[:2] == ["numpy", "works"]
    assert lines[1].split()[1] == ("works" if GPU.available else "unavailable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.csv -k 2", "gone.csv: No such file"),
        ("nan.npy -k 1 --no-fill", "nan.npy: row 1, column 'x0': the reading is missing"),
        ("a.npy --known state", "no column 'state'"),
        ("a.npy --distance cosin", "not a known distance"),
        ("a.npy --method ward --distance cosine", "no meaning"),
        ("a.npy --like a.npy", "not an xpcluster model"),
        ("a.npy -k 9", "9 clusters are more than the 3 rows"),
        ("a.npy -k 2 --pca 7", "count from 1 to 3"),
        ("a.npy -k 2 --backend cupy:99", "GPU"),
        ("a.npy -k 2 --array X", "apply to .npz files"),
        ("labels.csv -k 2", "would be overwritten"),
    ],
)
def test_a_failure_is_one_line_and_loses_nothing(capsys, tmp_path, arguments, message):
    np.save("a.npy", np.eye(3))
    np.save("nan.npy", [[1], [np.nan]])
    (tmp_path / "labels.csv").write_text("1\n2\n")
    assert main(["fit", *arguments.split(), "--out", "."]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "labels.csv").read_text() == "1\n2\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "--codes a",
        "--codes a=low",
        "--long a,b",
        "-k 0",
        "-k two",
        "-k 2 --pca 1.5",
        "-k 2 --pca 0",
        "-k 2 --seed -1",
        "-k 2 --backend gpu",
    ],
)
def test_bad_options(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "a.npy", "--out", ".", *arguments.split()])
    assert "is not a" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = "import sys, xpcluster.cli; print({'numpy', 'sklearn', 'numba', 'cupy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture
def log():
    truth = np.arange(120) % 3
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(120, 3)) + 5 + 15 * np.eye(3)[truth], columns=["a", "b", "=c"]
    )
    frame.insert(0, "id", [f"{number:04}" for number in range(120)])
    frame["epoch_ns"] = 1_800_000_000_000_000_001 + np.arange(120)
    frame["cluster"] = np.array(["=2+2", "-7", "ü"])[truth]
    frame.to_csv("log.csv", index=False)
    return frame, truth


@pytest.mark.parametrize(
    ("options", "scale", "has_pca"),
    [
        ("", "standard", True),
        ("-k 2-5 --method divisive", "standard", True),
        ("-k 3 --method average --distance manhattan", "standard", False),
        ("-k 3 --method bhattacharyya --scale robust", "robust", True),
        ("-k 3 --distance cosine", "none", False),
        ("-k 3 --distance huber:2", "standard", False),
    ],
)
def test_fit_then_predict(log, capsys, options, scale, has_pca):
    frame, truth = log
    assert main(["fit", "log.csv", "--out", "out", "--json", "--known", "cluster", *options.split()]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["scale"], bool(summary["pca"]), summary["known"]["adjusted_rand"]) == (scale, has_pca, 1)
    assert list(summary["left_out"]) == ["id", "epoch_ns", "cluster"]
    assert same_partition(labels_in("out"), truth)
    frame[["=c", "b", "id", "a"]].to_parquet("next.parquet")
    assert main(["predict", "out/model.npz", "next.parquet", "--out", "next/labels.csv"]) == 0
    np.testing.assert_array_equal(labels_in("next"), labels_in("out"))
    assert "Novel" in capsys.readouterr().out


def test_carried_columns_keep_their_text_and_run_no_formula(log):
    assert main(["fit", "log.csv", "-k", "3", "--out", "."]) == 0
    rows = pd.read_csv("labels.csv", dtype=str)
    assert rows["id"].tolist() == log[0]["id"].tolist()
    assert rows["epoch_ns"][1] == "1800000000000000002"
    assert rows["cluster.1"][:3].tolist() == ["'=2+2", "-7", "ü"]


def test_predict_names_missing_columns_and_spares_its_inputs(log, capsys):
    assert main(["fit", "log.csv", "-k", "3", "--out", "."]) == 0
    log[0].drop(columns="b").to_csv("short.csv")
    for data, out, message in (
        ("short.csv", "p.csv", "missing: 'b'"),
        ("log.csv", "log.csv", "overwritten"),
        ("log.csv", "model.npz", "overwritten"),
    ):
        assert main(["predict", "model.npz", data, "--out", out]) == 1
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left on device"), 1)])
def test_a_late_failure_leaves_earlier_results_whole(log, monkeypatch, error, status):
    def fail(*_):
        raise error

    assert main(["fit", "log.csv", "-k", "3", "--out", "out"]) == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    monkeypatch.setattr("xpcluster.cli.jobs.render", fail)
    assert main(["fit", "log.csv", "-k", "2", "--out", "out"]) == status
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.parametrize("name", ["har_train", "gas_drift"])
def test_real_data_needs_no_cleaning(data_file, capsys, name):
    with np.load(data_file(f"{name}.npz")) as data:
        frame = pd.DataFrame(
            data["X"][::4], columns=data["feature_names"] if name == "har_train" else [f"f{j}" for j in range(128)]
        )
        extras = (
            {"subject": data["subject"], "activity": data["activity_names"][data["y"] - 1]}
            if name == "har_train"
            else {"batch": data["batch"], "gas": data["y"]}
        )
    frame.assign(**{key: values[::4] for key, values in extras.items()}).to_csv("data.csv")
    assert main(["fit", "data.csv", "--out", ".", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (list(summary["left_out"]), len(summary["columns"])) == (["Unnamed: 0", *extras], frame.shape[1])
    assert summary["n_clusters"] > 1


@pytest.mark.parametrize(
    ("options", "missing"),
    [
        ("", {"a": 6}),
        ("--no-codes", {}),
        ("--codes a=none", {}),
        ("--codes b=6.5,-1 --codes b=7.5 --codes =c=6.25", {"a": 6, "b": 3, "=c": 1}),
    ],
)
def test_codes_are_set_and_cleared_by_column(log, capsys, options, missing):
    frame = log[0]
    frame.loc[::20, "a"], frame.loc[[3, 6, 9], "b"], frame.loc[12, "=c"] = -999, [6.5, -1, 7.5], 6.25
    frame.to_csv("log.csv", index=False)
    for command in (f"fit log.csv -k 3 --out . {options}", "predict . log.csv --out new.csv"):
        assert main([*command.split(), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["missing"]["columns"] == missing
