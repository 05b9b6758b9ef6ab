"""Rows that are read in blocks give what rows in memory give."""

import os
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from jobs import JOBS, N_ROWS, assert_same
from oracle import assert_nearest, blobs, host
from pyarrow import parquet
from sklearn.pipeline import make_pipeline

import xpcluster as xc
from xpcluster.rows import placement, sources, streamed
from xpcluster.runtime import memory, scratch

X = blobs(N_ROWS, 6, 4) + 3
NAMES = list("uvwxyz")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 110 * X[0].nbytes)


def as_npy(rows, folder):
    np.save(folder / "rows.npy", rows)
    return folder / "rows.npy"


def as_parquet_folder(rows, folder):
    """Part 10 comes last, one part is empty, and one has its columns in another order."""
    table = pa.table(dict(zip(NAMES, rows.T, strict=True)))
    for number, part in ((1, table[:7]), (2, table[:0]), (3, table[7:250].select(NAMES[::-1])), (10, table[250:])):
        parquet.write_table(part, folder / f"part.{number}.parquet", row_group_size=130)
    (folder / "_SUCCESS").touch()
    return str(folder)


def as_hdf5(rows, folder):
    return h5py.File(folder / "rows.h5", "w").create_dataset("rows", data=rows, chunks=(64, 3))


KINDS = {
    "map": lambda rows, folder: np.load(as_npy(rows, folder), mmap_mode="r"),
    "map by columns": lambda rows, folder: np.load(as_npy(np.asfortranarray(rows), folder), mmap_mode="r"),
    "npy": as_npy,
    "parquet": as_parquet_folder,
    "zarr": lambda rows, folder: zarr.create_array(folder / "rows.zarr", data=rows, chunks=(70, 4)),
    "hdf5": as_hdf5,
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_job_from_every_source(small_blocks, tmp_path, job, kind):
    assert_same(JOBS[job](KINDS[kind](X, tmp_path)), JOBS[job](X))


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_with_no_room_to_keep_anything(small_blocks, monkeypatch, tmp_path, job, kind):
    monkeypatch.setattr(scratch, "can_map", lambda n_bytes: False)
    monkeypatch.setattr(streamed.StreamedRows, "_on_host", lambda rows: None)
    assert_same(JOBS[job](KINDS[kind](X, tmp_path)), JOBS[job](X))


@pytest.mark.parametrize("free_rows", [0, 1000])
@pytest.mark.parametrize("job", ["partition", "empty cluster", "cosine", "scaler", "PCA", "scores"])
def test_host_rows_that_overflow_the_device(device, monkeypatch, job, free_rows):
    if device.place.is_host:
        pytest.skip("there is no device to overflow")
    expected, free = JOBS[job](X), memory.free_bytes
    room = N_ROWS * streamed.STATE_BYTES + 20 * free_rows * X[0].nbytes
    monkeypatch.setattr(memory, "_ALWAYS_THERE", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda place: free(place) if place.is_host else int(room))
    monkeypatch.setattr(sources.Source, "block_rows", lambda *_: 140)
    monkeypatch.setattr(placement, "place_for", lambda *_: device.place)
    copies, receiver = [], type(device.place).receiver
    monkeypatch.setattr(type(device.place), "receiver", lambda *given: copies.append(given[1][0]) or receiver(*given))
    assert_same(JOBS[job](X, backend=device.backend), expected)
    assert max(copies) == 140


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "model", [xc.StandardScaler(), xc.PCA(2), xc.KMeans(3), xc.GradientKMeans(3, "cosine")], ids=str
)
def test_a_nan_in_a_late_block_is_reported_with_its_row(small_blocks, tmp_path, kind, model):
    spoilt = X.copy()
    spoilt[571, 4] = np.nan
    source = KINDS[kind](spoilt, tmp_path)
    model.fit(pd.DataFrame(X, columns=NAMES) if kind == "parquet" else X)
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match="NaN at row 571, column 4"):
            method(source)


@pytest.mark.parametrize(("stored", "used"), [("int16", "float64"), ("float16", "float32"), (">f4", "float32")])
def test_other_types_are_converted_by_the_block(small_blocks, tmp_path, stored, used):
    rows = (np.tile(X, (5, 1)) * 10).astype(stored)
    model = xc.KMeans(4, random_state=0).fit(as_npy(rows, tmp_path))
    assert model.cluster_centers_.dtype == used
    assert_same([model.cluster_centers_], [xc.KMeans(4, random_state=0).fit(rows).cluster_centers_], 1e-6)


def test_parquet_columns(tmp_path):
    frame = pd.DataFrame(X, columns=NAMES, index=np.arange(N_ROWS) ** 2).astype({"u": "float32", "v": "int32"})
    frame.assign(time=pd.Timestamp("2026-01-01")).to_parquet(path := tmp_path / "log.parquet")
    with pytest.raises(ValueError, match="column 'time' holds timestamp"):
        xc.PCA().fit(path)
    with pytest.raises(ValueError, match="no columns named 'q'"):
        xc.stream(path, ["q"])
    model = xc.StandardScaler().fit(xc.stream(path, NAMES))
    assert list(model.feature_names_in_) == NAMES
    frame[NAMES[::-1]].to_parquet(path)  # with an index, which is no reading
    np.testing.assert_allclose(model.transform(path), xc.StandardScaler().fit_transform(frame), atol=1e-12)


def test_files_that_cannot_be_streamed(tmp_path):
    with pytest.raises(ValueError, match=r"has no \.parquet files"):
        xc.KMeans().fit(tmp_path)
    with pytest.raises(FileNotFoundError):
        xc.KMeans().fit(tmp_path / "absent.parquet")
    for name, cause in (("log.csv", "xpcluster fit"), ("log.parquet", "as Parquet"), ("log.npy", "as NumPy")):
        (tmp_path / name).write_text("a,b\n1,2\n")
        with pytest.raises(ValueError, match=cause):
            xc.KMeans().fit(tmp_path / name)
    with pytest.raises(ValueError, match="2-D"):
        xc.KMeans().fit(zarr.zeros(9))


@pytest.fixture(scope="module")
def wide_file(tmp_path_factory):
    """268 MB."""
    return as_npy(np.tile(blobs(1 << 12, 256, 8, np.float32), (64, 1)), tmp_path_factory.mktemp("wide"))


def test_a_default_fit_of_a_map_allocates_little(wide_file):
    rows = np.load(wide_file, mmap_mode="r")
    xc.KMeans(random_state=0).fit(rows[:40_000])  # compiles
    tracemalloc.start()
    model = xc.KMeans(random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
    assert_nearest(rows[-999:], model.cluster_centers_, model.labels_[-999:])


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
@pytest.mark.parametrize(("limit", "use"), [("RLIMIT_DATA", "data"), ("RLIMIT_AS", "vms")])
def test_a_file_beyond_the_cap_on_memory(wide_file, limit, use):
    code = f"""
import resource, psutil, numpy as np, xpcluster as xc
from xpcluster.rows import sources
sources.BLOCK_BYTES = 1 << 22
xc.KMeans(random_state=0).fit(xc.stream({str(wide_file)!r})[:40_000])
cap = psutil.Process().memory_info().{use} + 200_000_000
resource.setrlimit(resource.{limit}, (cap, cap))
print(xc.KMeans(random_state=0).fit({str(wide_file)!r}).inertia_)
"""
    # glibc reserves 64 MB of addresses for each further arena, and how many it makes depends on the threads' timing.
    found = float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"MALLOC_ARENA_MAX": "1"}))
    assert found == pytest.approx(xc.KMeans(random_state=0).fit(np.load(wide_file)).inertia_, rel=1e-6)


def test_a_pipeline_under_a_limit_passes_its_rows_through_files(wide_file):
    pipeline = make_pipeline(xc.StandardScaler(), xc.PCA(5), xc.KMeans(8, random_state=0))
    expected = host(pipeline.fit_predict(np.load(wide_file)))
    with xc.memory_limit("200MB"):
        np.testing.assert_array_equal(pipeline.fit_predict(wide_file), expected)
        assert scratch.is_mapped(pipeline[0].transform(wide_file))
        with pytest.raises(MemoryError, match="n_prototypes"):
            xc.AgglomerativeClustering().fit(zarr.zeros((10**6, 100)))


@pytest.mark.parametrize("size", ["lots", "4", -1, True, "1e400GB", float("nan")])
def test_bad_limits(size):
    with pytest.raises(ValueError, match="at least 100MB"), xc.memory_limit(size):
        pass


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_the_keys_of_subfolders_are_labels(tmp_path, writer):
    frame = pd.DataFrame(X, columns=NAMES).assign(day=np.arange(N_ROWS) // 50)
    if writer == "pandas":
        frame.to_parquet(tmp_path, partition_cols=["day"])
    else:
        pytest.importorskip("polars").from_pandas(frame).write_parquet(tmp_path, partition_by="day")
    np.testing.assert_allclose(xc.StandardScaler().fit_transform(tmp_path), xc.StandardScaler().fit_transform(X))
    model = xc.AutoCluster(4, within="day").fit(tmp_path)
    assert model.rows_["day"].astype(int).tolist() == frame["day"].tolist()
    np.testing.assert_array_equal(model.predict(tmp_path), model.predict(frame))
    assert xc.AutoCluster(4).fit(tmp_path).left_out_ == {"day": "an id or label"}
