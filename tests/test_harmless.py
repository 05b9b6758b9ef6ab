"""Threads, forks, interrupts and process-wide settings."""

import _thread
import errno
import io
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import sklearn
from oracle import blobs, decaying, host, principal_axes
from PIL import Image
from test_cases import JOBS, done
from test_cases import X as SMALL
from test_limits import in_child
from threadpoolctl import threadpool_info, threadpool_limits

import xpcluster as xc
from xpcluster.cli import main
from xpcluster.runtime import progress, threads
from xpcluster.runtime.blas import blas

X = blobs(30_000, 48, 6, np.float32, apart=0.3)


def whole_job(rows=X, backend="numpy"):
    projected = xc.PCA(40, backend=backend).fit_transform(xc.StandardScaler(backend=backend).fit_transform(rows))
    model = xc.KMeans(9, random_state=0, max_iter=8, backend=backend).fit(projected)
    return host(model.labels_).tobytes(), host(model.cluster_centers_).tobytes(), model.inertia_


@pytest.mark.heavy
def test_calls_from_several_threads_agree_and_leave_settings_alone(device):
    rows = device.put(X)
    expected = whole_job(rows, device.backend)
    settings = threadpool_info(), np.geterr()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(whole_job, [rows] * 6, [device.backend] * 6)) == {expected}
    assert (threadpool_info(), np.geterr()) == settings


def process_settings():
    shared = threadpool_info(), np.geterr(), np.get_printoptions(), list(warnings.filters), sklearn.get_config()
    return *shared, dict(os.environ), signal.getsignal(signal.SIGINT), repr(matplotlib.rcParams), random.getstate()


def every_job(device):
    return [done(job, device, device.put(SMALL)).tobytes() for job in JOBS]


@pytest.mark.parametrize("device", ["numpy", "cupy"], indirect=True)
@pytest.mark.heavy
def test_every_job_runs_beside_others_and_leaves_settings_alone(device):
    expected = every_job(device)
    settings = process_settings()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(every_job, [device] * 3)) == [expected] * 3
    assert process_settings() == settings


def test_one_fitted_model_serves_several_threads():
    rows = X[:3000, :6]
    for model in (
        xc.KMeans(9),
        xc.GradientKMeans(3, "manhattan", max_iter=3),
        xc.AgglomerativeClustering(4),
        xc.HDBSCAN(),
    ):
        labels = model.fit(rows).labels_
        with ThreadPoolExecutor(3) as pool:
            np.testing.assert_array_equal(np.concatenate(list(pool.map(model.predict, np.split(rows, 12)))), labels)


def test_reports_from_several_threads_agree_and_leave_settings_alone(tmp_path):
    model, paths = xc.AutoCluster(2).fit(SMALL), [tmp_path / f"{number}.html" for number in range(3)]
    xc.write_report(model, paths[0])
    settings = process_settings()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(xc.write_report, [model] * 2, paths[1:]))
    assert len({path.read_bytes() for path in paths}) == 1
    assert process_settings() == settings


def test_other_threads_can_still_limit_blas_afterwards():
    def limited_counts():
        with threadpool_limits(1):
            return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    whole_job()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited_counts).result() == {1}


@pytest.mark.parametrize("k", [3, 200])
def test_bits_do_not_depend_on_the_thread_count(monkeypatch, k):
    results = set()
    for count in (1, 2, 7):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        model = xc.KMeans(k, random_state=0, max_iter=5).fit(X.astype(float))
        results.add((model.labels_.tobytes(), model.cluster_centers_.tobytes(), model.inertia_))
    assert len(results) == 1


@pytest.mark.parametrize(
    "job",
    [
        *(lambda X, method=method: xc.linkage(X, method) for method in ("single", "average", "median", "ward")),
        lambda X: xc.KMeans(5, random_state=0).fit(X).cluster_centers_,
        lambda X: xc.DivisiveClustering(5, random_state=0).fit(X).linkage_matrix_,
        lambda X: xc.GradientKMeans(5, "manhattan", n_init=1, random_state=0).fit(X).cluster_centers_,
        lambda X: xc.GradientKMeans(5, "mahalanobis", n_init=1, random_state=0).fit(X).cluster_centers_,
        lambda X: xc.metrics.silhouette_samples(X, np.arange(len(X)) % 3),
        lambda X: xc.select_k(X, range(1, 5), random_state=0).scores["gap"].to_numpy(),
        lambda X: xc.AutoCluster(3).fit(X).rows_["distance"].to_numpy(),
        lambda X: xc.AutoCluster(3, over_time=True, window=16).fit(X[:, :4]).rows_["distance"].to_numpy(),
        lambda X: xc.WindowFeatures(16).fit_transform(X),
        lambda X: xc.NearestNeighbors().fit(X).kneighbors()[1],
        lambda X: xc.DBSCAN(3).fit(X[:, :8]).labels_,
        lambda X: xc.HDBSCAN().fit(X).linkage_matrix_,
        lambda X: xc.SpectralClustering(5, random_state=0).fit(X).labels_,
    ],
)
def test_no_job_depends_on_threads_or_changes_its_input(monkeypatch, job):
    rows, results = np.round(decaying(1500, 60)), set()  # with ties
    rows.flags.writeable = False
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        with threadpool_limits(count):
            results.add(job(rows).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(
    ("shape", "count"), [((3000, 300), 200), ((300, 3000), 200), ((1200, 1100), 4), ((1200, 1100), 300)]
)
def test_pca_does_not_depend_on_the_blas_thread_count(shape, count):
    rows, results = decaying(*shape), set()
    for limit in (1, 2):
        with threadpool_limits(limit):
            projected = xc.PCA(count).fit_transform(rows)
        results.add(projected.tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(projected.var(axis=0, ddof=1), principal_axes(rows)[0][:count], rtol=1e-7)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_fit():
    expected = whole_job()
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(whole_job).get(120) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.parametrize("device", ["numpy"], indirect=True)
def test_a_child_forked_in_the_middle_of_another_thread_s_job_can_do_every_job(device):
    expected, pools, inside, forked = every_job(device), threadpool_info(), threading.Event(), threading.Event()

    def hold_blas():
        with blas.one_thread():
            inside.set()
            forked.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold_blas)
        assert inside.wait(60)
        try:
            assert in_child(lambda: (every_job(device), threadpool_info())) == (expected, pools)
        finally:
            forked.set()


def test_ctrl_c_drops_the_waiting_tasks():
    started = []

    def task(number):
        started.append(number)
        if number == 3:
            _thread.interrupt_main()
        np.sort(X[:, 0])

    with pytest.raises(KeyboardInterrupt):
        threads.run_all(task, range(5000))
    assert len(started) < 5000


def test_an_interrupted_fit_keeps_the_earlier_model(monkeypatch):
    model = xc.KMeans(3, random_state=0).fit(X[:100])
    expected = model.predict(X[:100])
    monkeypatch.setattr(progress.Progress, "show", lambda *_: _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :5])
    np.testing.assert_array_equal(model.predict(X[:100]), expected)


def test_a_real_ctrl_c_stops_each_job_and_leaves_all_usable():
    program = Path(__file__).with_name("long_jobs.py")
    with subprocess.Popen([sys.executable, program], stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(600, child.kill)
        watchdog.start()
        outcomes = []
        for line in child.stdout:
            if line == "running\n":
                child.send_signal(signal.SIGINT)
            else:
                outcomes.append(line.strip())
        watchdog.cancel()
    assert outcomes == ["stopped, and works as before"] * 13 + ["the command gave 130 and wrote []"]


def test_an_install_with_no_folder_to_cache_in(tmp_path):
    """Permissions do not stop root, so a file stands wherever a cache folder would go."""
    home = shutil.copytree(Path(xc.__file__).parent, tmp_path / "xpcluster", ignore=lambda *_: ["__pycache__"])
    for folder in {tmp_path, *(file.parent for file in home.rglob("*.py"))}:
        (folder / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__" / "cache"))
    code = "import xpcluster as xc; print(xc.__file__, xc.StandardScaler().fit([[1], [3]]).mean_)"
    before = set(tmp_path.rglob("*"))
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | nowhere, text=True)
    assert output.strip() == f"{home / '__init__.py'} [2.]"
    assert set(tmp_path.rglob("*")) == before


@contextmanager
def disk_full_after(n_bytes):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room", [0, 300, 3000])
def test_a_full_disk_leaves_the_earlier_model_file(tmp_path, room):
    xc.save(xc.KMeans(2).fit(X[:10]), tmp_path / "model.npz")
    before, model = contents(tmp_path), xc.KMeans(3).fit(X[:1000])
    with pytest.raises(OSError, match=r"model\.npz"), disk_full_after(room):
        xc.save(model, tmp_path / "model.npz")
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_command_s_earlier_results(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xpcluster.cli.jobs.render", lambda *_: bytes(50_000))
    np.save("a.npy", X[:40, :3])
    Image.fromarray(np.uint8(X[:48] * 20 + 128)).save("a.png")
    for command, rooms in {
        "fit a.npy -k 2 --out out": (100, 4000, 40_000),  # for each of its three files
        "predict out a.npy --out out/next.csv": (100,),
        "quantize a.png --colors 4 --out out/a.png": (100,),
    }.items():
        assert main(command.split()) == 0
        before, _ = contents(tmp_path), capsys.readouterr()
        for room in rooms:
            with disk_full_after(room):
                status = main(command.split())
            message = f"xpcluster: error: {tmp_path / command.split()[-1]}: {os.strerror(errno.EFBIG)}\n"
            assert (status, *capsys.readouterr()) == (1, "", message)
            assert contents(tmp_path) == before


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("wanted", "stream", "quiet_seconds", "shown"),
    [
        ("auto", Terminal, 0, True),
        ("auto", Terminal, 1e6, False),
        ("auto", io.StringIO, 0, False),
        (True, io.StringIO, 1e6, True),
        (False, Terminal, 0, False),
    ],
)
def test_the_progress_bar_shows_on_long_fits_that_are_watched(monkeypatch, wanted, stream, quiet_seconds, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    xc.KMeans(3, progress=wanted).fit(X[:200])
    assert ("k-means iterations" in sys.stderr.getvalue()) == shown
