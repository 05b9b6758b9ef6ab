import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import xpcluster as xc

FRAME = pd.DataFrame(abs(blobs(40, 3, 3, apart=6)), columns=["a", "b", "c"])
MODELS = {
    "pipeline": lambda: make_pipeline(xc.StandardScaler(), xc.PCA(2, whiten=True), xc.KMeans(3, random_state=0)),
    "gradient": lambda: xc.GradientKMeans(3, "mahalanobis", random_state=np.random.default_rng(0)),
    "huber": lambda: xc.GradientKMeans(3, xc.distances.huber(1 / 3), init=FRAME.to_numpy()[:3]),
    "agglomerative": lambda: xc.AgglomerativeClustering(3, "average", "cosine", distance_threshold=np.inf),
    "divisive": lambda: xc.DivisiveClustering(4, random_state=0),
    "auto": lambda: xc.AutoCluster(range(1, 5), missing=[-999, "ERR"]),
}
SINCE_FORMAT_2 = {
    "mini_batch": lambda: xc.MiniBatchKMeans(3, random_state=0),
    "prototypes": lambda: xc.AutoCluster(3, "ward", n_prototypes=9),
}
RELEASED = [(1, name) for name in MODELS] + [(2, name) for name in SINCE_FORMAT_2]
MODELS |= SINCE_FORMAT_2


def assert_equal(left, right):
    if isinstance(left, pd.DataFrame):
        pd.testing.assert_frame_equal(left, right, check_index_type=False)
    elif isinstance(left, xc.Distance):
        assert left.name == right.name
    elif isinstance(left, list | tuple):
        assert type(left) is type(right)
        for pair in zip(left, right, strict=True):
            assert_equal(*pair)
    elif hasattr(left, "__dict__") and not isinstance(left, np.random.Generator):
        assert vars(left).keys() - {"_view"} == vars(right).keys()
        for name in vars(right):
            assert_equal(vars(left)[name], vars(right)[name])
    elif not isinstance(left, np.random.Generator):
        np.testing.assert_equal(left, right)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole(name, tmp_path):
    model = MODELS[name]().fit(FRAME)
    xc.save(model, tmp_path / "model")
    loaded = xc.load(tmp_path / "model")
    assert_equal(model, loaded)
    np.testing.assert_array_equal(loaded.predict(FRAME[["c", "a", "b"]]), model.predict(FRAME))


@pytest.mark.parametrize(("version", "name"), RELEASED)
def test_every_format_still_opens(version, name, tmp_path):
    """The files are never made again. Each was fitted on FRAME, and gave the labels beside it."""
    folder = Path(__file__).parents[1] / "models"
    expected = json.loads((folder / f"format{version}_labels.json").read_text())
    xc.save(xc.load(folder / f"format{version}_{name}.npz"), tmp_path / "again.npz")
    loaded = xc.load(tmp_path / "again.npz")
    assert loaded.predict(pd.DataFrame(expected["rows"], columns=["a", "b", "c"])).tolist() == expected[name]
    assert vars(loaded).keys() == vars(MODELS[name]().fit(FRAME)).keys() - {"_view"}


def test_a_format_2_model_still_takes_codes_and_flags_for_readings():
    """It was fitted on the table beside it, which has -999 in one column and only 0 and 1 in another."""
    folder = Path(__file__).parents[1] / "models"
    model, expected = xc.load(folder / "format2_groups.npz"), json.loads((folder / "format2_groups.json").read_text())
    frame = pd.DataFrame(expected.pop("table"))
    rows, summary = model.assess(frame)
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, atol=1e-8)
    assert (model.codes, model.codes_, summary["codes"], "valve" in model.columns_) == (None, {}, {}, True)
    assert model.summary_.keys() == xc.AutoCluster(3).fit(frame).summary_.keys() - {"alarms"}
    assert not {"novelty", "novel_column", "alarm", "alarms", "drift"} & {*rows, *summary}
    assert "Refit" in summary["notes"][-1]


@pytest.mark.parametrize("kind", ["kmeans", "agglomerative"])
def test_across_devices(device, kind, tmp_path):
    X = FRAME.to_numpy()[:16]
    model = getattr(device, kind)(3).fit(device.put(X))
    xc.save(model, tmp_path / "model.npz")
    loaded = xc.load(tmp_path / "model.npz")
    np.testing.assert_array_equal([loaded.predict(X), host(loaded.predict(device.put(X)))], [host(model.labels_)] * 2)


def test_a_file_from_a_gpu_serves_a_machine_without_one(tmp_path):
    xc.save(xc.KMeans(2).fit(FRAME).set_params(backend="cupy:7"), tmp_path / "model.npz")
    assert (xc.load(tmp_path / "model.npz").backend, xc.load(tmp_path / "model.npz", backend="numpy").backend) == (
        "auto",
        "numpy",
    )


def test_what_cannot_be_stored(tmp_path):
    path, distance = tmp_path / "model.npz", xc.Distance(lambda x, c: abs(x - c).sum(axis=-1))
    model = xc.GradientKMeans(2, distance).fit(FRAME)
    xc.save(model, path)
    with pytest.raises(ValueError, match=r"model\.classifier is a .*LogisticRegression"):
        xc.save(xc.ClusterwiseClassifier(xc.KMeans(2), LogisticRegression()).fit(FRAME, np.arange(40) % 2), path)
    with pytest.raises(NotFittedError):
        xc.save(xc.KMeans(), path)
    with pytest.raises(ValueError, match=r"your own Distance\(<lambda>\); pass it"):
        xc.load(path)
    np.testing.assert_array_equal(xc.load(path, distance=distance).predict(FRAME), model.labels_)
    assert list(tmp_path.iterdir()) == [path]


def test_the_fitted_table_s_ids_stay_out_of_the_file(tmp_path):
    xc.save(xc.AutoCluster(2).fit(FRAME.assign(patient=[f"secret{row}" for row in range(40)])), tmp_path / "model.npz")
    assert b"secret" not in (tmp_path / "model.npz").read_bytes()
    with pytest.raises(AttributeError, match="does not hold the fitted rows"):
        _ = xc.load(tmp_path / "model.npz").rows_


def test_foreign_newer_and_damaged_files(tmp_path):
    path, model = tmp_path / "model.npz", xc.KMeans(2, random_state=0).fit(FRAME)
    xc.save(model, path)
    whole, arrays, rng = path.read_bytes(), dict(np.load(path)), np.random.default_rng(0)
    newer = np.frombuffer(arrays["xpcluster"].tobytes().replace(b'"format": 3', b'"format": 4'), np.uint8)
    for changed, message in (
        ({"X": np.eye(2)}, "not an xpcluster model"),
        ({**arrays, "xpcluster": newer}, "format 4, from a newer xpcluster"),
        ({**arrays, "a0": arrays["a0"][:1]}, "checksum"),
        ({**arrays, "a0": np.array([print], object)}, "Python objects"),
    ):
        np.savez(path, **changed)
        with pytest.raises(ValueError, match=message):
            xc.load(path)
    messages = []
    for place in range(0, len(whole), 3):
        for content in (whole[:place], whole[:place] + rng.bytes(1) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                np.testing.assert_array_equal(xc.load(path).cluster_centers_, model.cluster_centers_)
            except ValueError as error:
                messages.append(str(error))
    assert all("damaged" in message for message in messages)
