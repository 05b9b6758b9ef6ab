"""A damaged file is either read, or refused in one line that names it. Raise `SEEDS` to search further."""

import json
import zipfile
from pathlib import Path

import damage
import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from PIL import Image
from pyarrow import parquet
from sklearn.base import clone

import xpcluster as xc
from xpcluster.cli import main

SEEDS = range(60)
KINDS = "text", "arrays", "parquets", "workbooks", "images", "models"
RARER_KINDS = "long_text", "compressed", "feathers"
FIT = "fit {} -k 2 --out out"
COMMANDS = {"images": "quantize {} --colors 4 --out out.png", "models": "predict {} valid.csv --out out.csv"}


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Gives the error, or None."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xpcluster.cli.jobs.render", lambda *_: b"")  # it takes thirty times as long as the rest
    damage.FRAME.to_csv("valid.csv", index=False)

    def run(command, name, content):
        Path(name).write_bytes(content)
        status, lines = main(command.format(name).split()), capfd.readouterr().err.splitlines()
        errors = [line for line in lines if not line.startswith("xpcluster: warning: ")]
        assert len(errors) == status
        for line in errors:
            assert line.startswith("xpcluster: error: ")
            assert name in line or (name == "model.npz" and "valid.csv" in line)  # either may be the wrong one
            assert len(line) < 1000
        return errors[0] if errors else None

    return run


@pytest.mark.parametrize("kind", [*KINDS, *RARER_KINDS])
def test_the_command(run, kind):
    files = (getattr(damage, kind)(np.random.default_rng(seed)) for seed in (SEEDS if kind in KINDS else SEEDS[::4]))
    assert {run(COMMANDS.get(kind, FIT), *file) is None for file in files} == {True, False}


def test_a_model_that_loads_can_predict(tmp_path):
    rows, refusals = abs(damage.FRAME), []
    for seed in range(3 * len(SEEDS)):
        (tmp_path / "model.npz").write_bytes(damage.models(np.random.default_rng([1, seed]))[1])
        try:
            assert xc.load(tmp_path / "model.npz").predict(rows).shape == (len(rows),)
        except ValueError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 3 * len(SEEDS)
    assert all(any(cause in text for cause in ("model.npz", "feature", "olumn", "too large")) for text in refusals)


def _sample_and_score(model, rows):
    return model.sample(2), model.predict_proba(rows), model.predict(rows)


def _assess_with_a_dead_channel(model, rows):
    return model.assess(rows.assign(b=rows["b"][:8]))


SAVED = {
    "mixture": (xc.GaussianMixture(2, n_init=1), _sample_and_score),
    "hidden Markov": (xc.GaussianHMM(2, "diag", n_iter=2), _sample_and_score),
    "windows": (xc.WindowFeatures(8, log_scale=True), xc.WindowFeatures.transform),
    "neighbours": (xc.NearestNeighbors(metric="mahalanobis"), xc.NearestNeighbors.kneighbors),
    "DBSCAN": (xc.DBSCAN(2, 3), xc.DBSCAN.predict),
    "HDBSCAN": (xc.HDBSCAN(), xc.HDBSCAN.predict),
    "spectral": (xc.SpectralClustering(2), xc.SpectralClustering.predict),
    "default": (xc.AutoCluster(), _assess_with_a_dead_channel),
    "over time": (xc.AutoCluster(2, over_time=True, window=4), _assess_with_a_dead_channel),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Some of the damage overflows.
@pytest.mark.parametrize("name", SAVED)
def test_a_damaged_state_is_refused_in_our_own_words_or_works(name, tmp_path):
    (model, use), path, errors = SAVED[name], tmp_path / "model.npz", []
    rows = damage.FRAME.sort_values("a", ignore_index=True)
    for content in damage.damaged_copies(clone(model).fit(rows), path, SEEDS[::2]):
        path.write_bytes(content)
        try:
            use(xc.load(path), rows)
        except ValueError as error:
            errors.append(str(error))
    assert 0 < len(errors) < len(SEEDS[::2])
    causes = "model.npz", "feature", "olumn", "too large", " must be "
    assert [text for text in errors if not any(cause in text for cause in causes)] == []


@pytest.mark.parametrize("model", [xc.GaussianMixture(), xc.GaussianHMM()], ids=str)
def test_a_saved_seed_cannot_be_a_range(model, tmp_path):
    """Sampling would expand it."""
    xc.save(model.fit(damage.X).set_params(random_state=range(10**12)), tmp_path / "model.npz")
    with pytest.raises(ValueError, match="random_state does not fit"):
        xc.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("name", "path", "change", "message"),
    [
        # Kernels would read past the ends of these.
        ("auto", "_cleaning.tables", lambda array: array[:, :, :1], "cleaner does not fit"),
        ("auto", "model_.cluster_centers_", lambda array: array[:, :1], "cluster_centers_ does not fit"),
        ("auto", "pca_.mean_", lambda array: array[:1], "mean_ does not fit"),
        ("agglomerative", "_rows", lambda array: array[:, :1], "_rows does not fit"),
        ("agglomerative", "_row_labels", lambda array: array[:1], "_row_labels does not fit"),
        ("divisive", "_numbers", lambda array: array + 100, "_numbers does not fit"),
        ("huber", "cluster_centers_", lambda array: array * np.nan, "cluster_centers_ does not fit"),
    ],
)
def test_arrays_that_do_not_fit_together(run, name, path, change, message):
    model, arrays = damage.opened_model(name)
    entry = model
    for step in path.split("."):
        entry = entry["state"][step]
    arrays["changed"], entry["array"] = change(arrays[entry["array"]]), "changed"
    assert message in run(COMMANDS["models"], "model.npz", damage.sealed(model, arrays))


@pytest.mark.parametrize("attribute", ["predict", "assess", "rows_", "__class__", "_view"])
def test_a_model_file_cannot_replace_a_method(run, attribute):
    model, arrays = damage.opened_model("auto")
    model["state"][attribute] = 1
    assert f"has no field {attribute!r}" in run(COMMANDS["models"], "model.npz", damage.sealed(model, arrays))


def test_a_model_from_a_machine_of_the_other_byte_order(tmp_path):
    model, arrays = damage.opened_model("auto")
    swapped = {name: array.astype(array.dtype.newbyteorder(), order="F") for name, array in arrays.items()}
    labels = []
    for each in (arrays, swapped):
        (tmp_path / "model.npz").write_bytes(damage.sealed(model, each))
        labels.append(xc.load(tmp_path / "model.npz").predict(damage.FRAME))
    np.testing.assert_array_equal(*labels)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(24, dtype=">i4"), None),
        (np.arange(24, dtype=np.float16), None),
        (np.full(24, 0xD800, np.uint32).view("U1"), "not Unicode letters"),
        (np.full(24, 2**62).view("M8[s]"), None),
    ],
    ids=["big-endian", "float16", "no letters", "far times"],
)
def test_odd_columns_beside_an_array(run, column, message):
    error = run(FIT, "a.npz", damage.written(lambda file: np.savez(file, X=damage.X, extra=column)))
    assert error is None if message is None else message in error


@pytest.mark.parametrize(
    ("column", "described"),
    [
        (pa.nulls(24), {"columns": 1}),
        (pa.nulls(24), {"columns": [None], "index_columns": []}),
        (pa.array([2**62] * 24, pa.timestamp("ms", "UTC")), None),
        (pa.array([2**62] * 24, pa.time64("us")), None),
    ],
    ids=["description", "column's description", "far times", "long day"],
)
def test_odd_parquet(run, column, described):
    table = pa.table(damage.FRAME).append_column("extra", column)
    table = table.replace_schema_metadata({"pandas": json.dumps(described)} if described else None)
    error = run(FIT, "a.parquet", damage.written(lambda file: parquet.write_table(table, file)))
    assert error is None or "Parquet" in error  # some versions of pandas can hold them


@pytest.mark.parametrize("line", ["x" * 200_000, "/" * 200_000 + " x"], ids=["name", "unit"])
def test_very_long_lines_above_the_data(run, line):
    rows = "1,2\n" * 20 + "1,oops\n" + "3,4\n" * 20
    assert "'oops' is not a number" in run(FIT, "a.csv", f"a,b\nm,{line}\n{rows}".encode())


@pytest.mark.parametrize(
    ("times", "axis"),
    [
        (["2026-01-05", "2026-01-06", "9999-12-31"], "Time"),
        (["0001-01-01"] * 3, "Row"),
        (np.array([-(10**12), 10**12, 0]).view("M8[s]"), "Time"),
        ([-1e308, 1.0, 1e308], "Time"),
        (np.full(3, "NaT", "m8[s]"), "Row"),
    ],
    ids=["placeholder", "only placeholders", "far dates", "far numbers", "no times"],
)
def test_times_that_no_axis_can_show(times, axis):
    figure = Figure()
    assert xc.plot.timeline(times, [0, 1, 1], ax=figure.subplots()).get_xlabel().startswith(axis)
    assert damage.written(figure.savefig).startswith(b"\x89PNG")


def test_a_har_download_whose_compressed_text_is_damaged(tmp_path):
    content = bytearray(damage.zipped({"features.txt": "1 a\n" * 9}, zipfile.ZIP_DEFLATED))
    content[30 + len("features.txt")] = 0xFF
    (tmp_path / "har.zip").write_bytes(content)
    with pytest.raises(ValueError, match=r"har\.zip is neither a folder nor a whole zip"):
        xc.datasets.load_har(tmp_path / "har.zip")


def test_odd_images(run):
    tiff = bytearray(damage.written(lambda file: Image.new("RGB", (2, 2)).save(file, "TIFF")))
    after_tags = 10 + 12 * tiff[8]
    tiff[after_tags : after_tags + 4] = len(tiff).to_bytes(4, "little")  # a second frame, with no size
    assert "cannot be read" in run(COMMANDS["images"], "a.tif", tiff + bytes(6))
    postscript = damage.written(lambda file: Image.new("RGB", (2, 2)).save(file, "EPS"))
    assert "not an image of a known format" in run(COMMANDS["images"], "a.png", postscript)
