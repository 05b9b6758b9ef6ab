import subprocess
import sys

import numpy as np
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
    table = np.genfromtxt(f"{folder}/labels.csv", delimiter=",", names=True, dtype=int)
    assert table["row"].tolist() == list(range(len(table)))
    return table["cluster"]


@pytest.mark.parametrize("backend", PLACES)
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a.txt"])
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


@pytest.mark.parametrize(("option", "shown"), [("none", "PCA       none"), ("2", "2 of 5"), ("0.999999", "5 of 5")])
def test_pca_option(capsys, option, shown):
    np.save("a.npy", blobs(50, 5, 3))
    assert main(["fit", "a.npy", "-k", "3", "--pca", option, "--out", "."]) == 0
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("backend", PLACES)
def test_har(capsys, data_file, har, backend):
    assert main(["fit", str(data_file("har_train.npz")), "-k", "6", "--out", ".", "--backend", backend]) == 0
    assert f"{PLACES[backend]} engine" in capsys.readouterr().out
    rows, labels = PCA(0.95).fit_transform(StandardScaler().fit_transform(har.astype(float))), labels_in(".")
    means = np.array([rows[labels == cluster].mean(axis=0) for cluster in range(6)])
    assert (squared_distances(rows, means).argmin(axis=1) != labels).mean() < 2e-3  # the fit stops at tol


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
        ("nan.npy -k 2", "nan.npy: X contains NaN at row 1, column 0"),
        ("a.npy -k 9", "-k 9 is more than the 3 rows"),
        ("a.npy -k 2 --pca 7", "--pca 7 is more than"),
        ("a.npy -k 2 --backend cupy:99", "GPU"),
        ("a.npy -k 2 --array X", "applies to .npz files"),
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
    "arguments", ["-k 0", "-k two", "-k 2 --pca 1.5", "-k 2 --pca 0", "-k 2 --seed -1", "-k 2 --backend gpu"]
)
def test_bad_options(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "a.npy", "--out", ".", *arguments.split()])
    assert "is not a" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = "import sys, xpcluster.cli; print({'numpy', 'sklearn', 'numba', 'cupy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
