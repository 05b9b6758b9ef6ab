"""Threads, forks, interrupts and process-wide settings."""

import _thread
import io
import multiprocessing
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import blobs, decaying, host, principal_axes
from threadpoolctl import threadpool_info, threadpool_limits

import xpcluster as xc
from xpcluster import progress
from xpcluster.engine.cpu import algebra, small_fits, sums, threads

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
        monkeypatch.setattr(sums, "thread_count", lambda count=count: count)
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
    ],
)
def test_no_job_depends_on_threads_or_changes_its_input(monkeypatch, job):
    rows, results = np.round(decaying(1500, 60)), set()  # with ties
    rows.flags.writeable = False
    for count in (1, 3):
        for module in (threads, sums, algebra, small_fits):
            monkeypatch.setattr(module, "thread_count", lambda count=count: count)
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


def test_kernels_run_with_no_folder_to_cache_in():
    code = (
        "from numba.core import caching; caching.CacheImpl._locator_classes = []\n"
        "import xpcluster as xc; print(xc.StandardScaler().fit([[1], [3]]).mean_)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[2.]"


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
