"""The command on files that it must not hold in memory, and trees over prototypes."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host, squared_distances
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.cli import main
from xpcluster.rows import sources
from xpcluster.runtime import scratch
from xpcluster.tables import batches, parquet
from xpcluster.workflows.auto import pieces


def log(n=3000):
    frame = pd.DataFrame(blobs(n, 6, 4, apart=4).round(4), columns=list("uvwxyz"))
    frame.loc[[5, n - 9], "v"], frame.loc[n - 70, "w"], frame.loc[n // 2, list("uvwxyz")] = np.nan, 1e7, np.nan
    serials = np.arange(n) ** 5 + 1  # only late ones have more digits than a float
    return frame.assign(site=np.where(np.arange(n) < n - 5, "Bonn", "Köln"), ticks=serials, line=np.arange(n) % 2)


def write(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".npy":
        np.save(path, np.asfortranarray(frame[list("uvwxyz")]))
    else:
        path.mkdir()
        for number, start in enumerate(range(0, len(frame), 270)):
            frame[start : start + 270].to_parquet(path / f"part.{number}.parquet")
    return str(path)


@pytest.fixture
def no_memory(monkeypatch):
    """Call it, and every array goes to a file. Returns the sizes of those."""

    def begin():
        sizes, make = [], scratch._file
        monkeypatch.setattr(scratch, "_file", lambda n_bytes: sizes.append(n_bytes) or make(n_bytes))
        monkeypatch.setattr(scratch, "suits_memory", lambda n_bytes: not n_bytes)
        monkeypatch.setattr(scratch, "free_bytes", lambda place: 40_000)
        monkeypatch.setattr(sources, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(batches, "_SAMPLE_CHARACTERS", 5000)
        monkeypatch.setattr(batches, "_BATCH_CHARACTERS", 20_000)
        monkeypatch.setattr(parquet, "_BATCH_VALUES", 1)
        monkeypatch.setattr(pieces, "_CELLS_PER_PIECE", 30_000)
        return sizes

    return begin


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("log.csv", ["--ignore=ticks"]),
        ("log.csv", ["--ignore=ticks", "--scale=robust", "--within=line"]),
        ("log.csv", ["--ignore=ticks", "--distance=periodic:360"]),
        ("log", ["--ignore=ticks", "--method=average", "--prototypes=40"]),
        ("log.npy", ["--distance=cosine"]),
    ],
)
def test_streaming_changes_no_result(tmp_path, capsys, no_memory, name, options):
    def results(folder, *more):
        assert main(["fit", data, "-k4", "--json", *options, *more, f"--out={folder}"]) == 0
        capsys.readouterr()
        assert main(["predict", str(folder), data, "--json", *more, f"--out={folder}/new.csv"]) == 0
        summary = json.loads(capsys.readouterr().out) | {"files": None}
        assert (folder / "new.csv").read_bytes().startswith(b"\xef\xbb\xbfrow") == (name != "log.npy")
        return summary, pd.read_csv(folder / "labels.csv"), pd.read_csv(folder / "new.csv")

    data = write(log(), tmp_path / name)
    expected, sizes = results(tmp_path / "whole"), no_memory()
    found = results(tmp_path / "streamed", "--memory-limit=1GB")
    assert len(sizes) > 2
    assert found[0] == expected[0]
    for frame, whole in zip(found[1:], expected[1:], strict=True):
        pd.testing.assert_frame_equal(frame, whole, rtol=1e-7)
        assert name == "log.npy" or frame["ticks"].tolist() == log()["ticks"].tolist()


def test_a_fault_in_a_late_piece_names_its_place_and_leaves_no_file(tmp_path, capsys, no_memory):
    frame = log().dropna().reset_index(drop=True)[list("uvwxyz")]
    assert main(["fit", write(frame, tmp_path / "good"), "-k2", "--no-fill", f"--out={tmp_path}"]) == 0
    frame.loc[2900, "y"] = np.nan
    no_memory()
    for name, place in (("bad", "row 2900, column 'y'"), ("bad.csv", "line 2902, column 5")):
        assert main(["predict", str(tmp_path), write(frame, tmp_path / name), f"--out={tmp_path}/out/new.csv"]) == 1
        assert place in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())


def test_the_bar_and_bad_options(tmp_path, capsys):
    arguments = ["fit", write(log(300), tmp_path / "log.csv"), "-k2", f"--out={tmp_path}"]
    assert main([*arguments, "--progress"]) == 0
    assert "reading MB" in capsys.readouterr().err
    for option, cause in (("--memory-limit=much", "such as 4GB"), ("--prototypes=9", "leaves of a linkage")):
        assert main([*arguments, option]) == 1
        assert cause in capsys.readouterr().err


def test_a_dask_frame_is_a_table():
    found, expected = (
        xc.AutoCluster(4, ignore="ticks").fit(frame).rows_ for frame in (dd.from_pandas(log(), 5), log())
    )
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_a_tree_over_prototypes_is_that_of_their_copies(device):
    X = blobs(device.size(600), 3, 4, apart=6)
    model = device.agglomerative(4, n_prototypes=12, random_state=0).fit(device.put(X))
    points, weights = host(model.prototypes_), host(model.prototype_weights_)
    nearest = squared_distances(X, points).argmin(axis=1)
    np.testing.assert_array_equal(weights, np.bincount(nearest))
    np.testing.assert_allclose(model.distances_, hierarchy.linkage(points[nearest], "ward")[-11:, 2])
    np.testing.assert_array_equal(host(model.labels_), host(model.prototype_labels_)[nearest])
    assert (np.diff(np.bincount(host(model.labels_))) <= 0).all()


def test_prototypes_take_the_rows_that_a_tree_refuses():
    groups = np.arange(10**6) % 3
    X = np.random.default_rng(0).random((10**6, 1)) + 3 * groups[:, None]
    with pytest.raises(MemoryError, match="n_prototypes"):
        xc.AgglomerativeClustering(3, "complete").fit(X)
    assert adjusted_rand_score(groups, xc.AgglomerativeClustering(3, "complete", n_prototypes=30).fit_predict(X)) == 1


def test_few_distinct_rows_and_choosing_k_with_prototypes():
    model = xc.AgglomerativeClustering(2, n_prototypes=50).fit([[0], [0], [1], [9]])
    assert (model.labels_.tolist(), model.n_leaves_) == ([0, 0, 0, 1], 3)
    estimator = xc.AgglomerativeClustering(n_prototypes=40)
    assert xc.select_k(blobs(900, 3, 4, apart=9), range(1, 8), estimator=estimator, random_state=0).best_k == 4
