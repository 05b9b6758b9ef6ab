"""Which device a job gets, and what happens when a GPU has too little memory."""

import multiprocessing
import warnings

import fake_gpu
import numpy as np
import pytest
from oracle import blobs

import xpcluster as xc
from xpcluster.backend.choice import Backend
from xpcluster.hierarchy.linkage import tree_workload
from xpcluster.hierarchy.methods import METHODS
from xpcluster.rows import measuring
from xpcluster.rows.placement import place_for
from xpcluster.runtime import memory, workload
from xpcluster.runtime.workload import Workload

X = blobs(500, 20, 4, np.float32)
H100 = {"processors": 132, "total_bytes": 80e9}
RTX_3060 = {"processors": 28, "total_bytes": 12e9, "compute_capability": "86", "float64_ratio": 64}
T4 = {"processors": 40, "total_bytes": 16e9, "compute_capability": "75", "float64_ratio": 32}


def tree(method):
    return lambda rows: tree_workload(rows, METHODS[method], "euclidean")


def gradient(distance):
    return lambda _: measuring.workload(xc.distances.get(distance), 2000)


def kmeans(_):
    return Workload(2000)


@pytest.mark.parametrize(
    ("gpu_model", "job", "shape", "expected"),
    [
        (H100, kmeans, (2_000_000, 561), "cupy:0"),
        (H100, kmeans, (20_000, 561), "numpy"),
        (T4, kmeans, (2_000_000, 561), "numpy"),
        (RTX_3060, kmeans, (2_000_000, 561), "cupy:0"),
        (RTX_3060, gradient("periodic"), (2_000_000, 561), "numpy"),
        (H100, gradient("manhattan"), (1_000_000, 561), "cupy:0"),
        (RTX_3060, gradient("manhattan"), (1_000_000, 561), "numpy"),
        (RTX_3060, tree("ward"), (200_000, 561), "cupy:0"),
        (RTX_3060, tree("ward"), (1_000_000, 561), "numpy"),
        (H100, tree("single"), (1_000_000, 2), "numpy"),
        (H100, tree("single"), (1_000_000, 32), "cupy:0"),
        (H100, tree("average"), (90_000, 561), "cupy:0"),
        (H100, tree("average"), (110_000, 561), "numpy"),
        (H100, tree("centroid"), (90_000, 561), "numpy"),
    ],
)
def test_auto_takes_a_gpu_only_where_it_wins_and_fits(imitation, triton, monkeypatch, gpu_model, job, shape, expected):
    monkeypatch.setattr(workload, "_CORES", 8)
    rows = np.broadcast_to(np.float32(0), shape)
    with fake_gpu.plugged_in(**gpu_model), warnings.catch_warnings(action="error"):
        assert place_for(Backend.parse("auto"), rows, job(rows)).name == expected


@pytest.fixture
def slow_cpu(monkeypatch):
    """Then "auto" wants a GPU for the smallest job."""
    monkeypatch.setattr(workload, "_OPERATIONS_PER_CORE_SECOND", 1e-3)


def test_a_gpu_that_is_not_there():
    backend, message = ("cupy:99", "no GPU 99") if xc.devices()[1].available else ("cupy", "pip install|Install")
    with pytest.raises(RuntimeError, match=message):
        xc.KMeans(2, backend=backend).fit(X)


def test_auto_keeps_small_jobs_on_the_cpu(gpu):
    model = xc.KMeans(2).fit(X)
    assert (model.device_, model.engine_) == ("numpy", "cpu")


def test_auto_gives_host_results_from_a_gpu(gpu, triton, slow_cpu):
    model = xc.KMeans(2, refine=False).fit(X)
    assert (model.device_, model.engine_, type(model.labels_)) == ("cupy:0", "gpu", np.ndarray)


LARGE = blobs(3000, 60, 4, np.float32) + 9
LABELS = np.arange(len(LARGE)) % 3
FITTED = xc.KMeans(300, init=LARGE[:300], max_iter=1).fit(LARGE)
JOBS = {
    "k-means": lambda **on: xc.KMeans(4, init=LARGE[:4], **on).fit(LARGE).cluster_centers_,
    "transform": lambda **on: FITTED.set_params(**on).transform(LARGE),
    "cosine": lambda **on: xc.GradientKMeans(4, "cosine", init=LARGE[:4], **on).fit(LARGE).labels_,
    "periodic": lambda **on: xc.GradientKMeans(4, "periodic:40", init=LARGE[:4], **on).fit(LARGE).labels_,
    "scaler": lambda **on: xc.StandardScaler(**on).fit_transform(LARGE),
    "PCA": lambda **on: xc.PCA(3, **on).fit_transform(LARGE),
    "ward": lambda **on: xc.linkage(LARGE[:600], **on)[:, 2],
    "average": lambda **on: xc.AgglomerativeClustering(4, "average", **on).fit(LARGE[:600]).labels_,
    "divisive": lambda **on: xc.DivisiveClustering(4, random_state=0, **on).fit(LARGE).labels_,
    "silhouette": lambda **on: xc.metrics.silhouette_score(LARGE[:600], LABELS[:600], **on),
    "select_k": lambda **on: xc.select_k(LARGE[:300], iter([3, 4]), random_state=0, cv=2, **on).best_k,
    "AutoCluster": lambda **on: xc.AutoCluster(4, **on).fit(LARGE).labels_,
}


@pytest.mark.parametrize("job", JOBS)
def test_if_memory_runs_out_all_the_same_auto_finishes_on_the_cpu(imitation, slow_cpu, job):
    expected = JOBS[job](backend="numpy+portable")
    with fake_gpu.plugged_in(stolen_bytes=imitation.total_bytes - 100_000):
        np.testing.assert_array_equal(JOBS[job](backend="auto+portable"), expected)


@pytest.mark.parametrize("job", ["k-means", "transform", "cosine", "periodic", "scaler", "PCA"])
def test_a_gpu_that_was_asked_for_gets_a_stream_that_fits(imitation, monkeypatch, job):
    monkeypatch.setattr(memory, "_ALWAYS_THERE", 0)
    with fake_gpu.plugged_in(total_bytes=4 * LARGE.nbytes):
        np.testing.assert_allclose(JOBS[job](backend="cupy+portable"), JOBS[job](backend="numpy"), rtol=1e-4, atol=1e-4)


def test_a_gpu_that_was_asked_for_streams_after_running_out(imitation):
    with fake_gpu.plugged_in(total_bytes=LARGE.nbytes // 2):  # So small a job is not checked beforehand.
        model = xc.StandardScaler(backend="cupy+portable").fit(LARGE)
    assert model.device_ == "cupy:0"
    np.testing.assert_allclose(model.mean_, LARGE.mean(axis=0, dtype=float))


def test_a_device_array_that_runs_out_is_not_copied_to_the_host(imitation):
    import cupy

    rows, model = cupy.asarray(LARGE), xc.KMeans(4, backend="auto+portable")
    with fake_gpu.plugged_in(total_bytes=sum(imitation.used.values()) + 1000), pytest.raises(MemoryError):
        model.fit(rows)
    assert not hasattr(model, "n_features_in_")


def test_a_real_gpu_with_no_room_for_the_float16_copy(real_gpu):
    import cupy

    rows, pool = cupy.asarray(blobs(200_000, 512, 5, np.float32)), cupy.get_default_memory_pool()
    expected = xc.KMeans(5, random_state=0).fit(rows).labels_.get()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + rows.nbytes // 4)
    try:
        np.testing.assert_array_equal(xc.KMeans(5, random_state=0).fit(rows).labels_.get(), expected)
    finally:
        pool.set_limit(0)


def fit_in_child(backend):
    return xc.KMeans(2, backend=backend).fit(X).device_


def test_after_a_fork_auto_uses_the_cpu_and_cupy_names_spawn(real_gpu, slow_cpu):
    xc.KMeans(2, backend="cupy").fit(X)
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_in_child, ["auto"]).get(120) == "numpy"
        with pytest.raises(RuntimeError, match="spawn"):
            pool.apply_async(fit_in_child, ["cupy"]).get(120)
