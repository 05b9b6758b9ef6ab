"""Choosing a device, and what only a real GPU can show."""

import multiprocessing
import subprocess
import sys
import warnings

import numpy as np
import pytest
from oracle import assert_belong_together, blobs, host
from test_cases import JOBS, done
from test_cases import X as SMALL

import xpcluster as xc
from xpcluster.backend import choice

GPU = xc.devices()[1]
needs_gpu = pytest.mark.skipif(not GPU.available, reason="needs a CUDA GPU")
X = blobs(500, 20, 4, np.float32)


def test_a_gpu_that_is_not_there():
    backend, message = ("cupy:99", "no GPU 99") if GPU.available else ("cupy", "pip install|Install")
    with pytest.raises(RuntimeError, match=message):
        xc.KMeans(2, backend=backend).fit(X)


def test_auto_keeps_small_jobs_on_the_cpu():
    model = xc.KMeans(2).fit(X)
    assert (model.device_, model.engine_) == ("numpy", "cpu")


def test_auto_takes_a_gpu_for_large_jobs_if_one_works(monkeypatch):
    monkeypatch.setattr(choice, "_PRODUCTS_PER_CORE_SECOND", 1)
    model = xc.KMeans(2).fit(X)
    assert model.device_ == ("cupy:0" if GPU.available else "numpy")
    assert type(model.labels_) is np.ndarray


def test_pytorch_tensors_run_on_the_portable_engine():
    torch = pytest.importorskip("torch")
    rows = xc.PCA(3, whiten=True).fit_transform(xc.StandardScaler().fit_transform(torch.tensor(X, requires_grad=True)))
    model = xc.KMeans(4, random_state=0).fit(rows)
    assert (model.device_, model.engine_) == ("torch", "portable")
    assert isinstance(model.labels_, torch.Tensor)
    assert_belong_together(model, rows)


@needs_gpu
def test_large_host_arrays_arrive_whole():
    from xpcluster.backend.arrays import Place

    large = np.random.default_rng(0).random((300_007, 101), np.float32)
    np.testing.assert_array_equal(host(Place.gpu(0).put(large)), large)


@needs_gpu
def test_work_follows_cupys_current_stream():
    import cupy

    expected = xc.KMeans(4, random_state=0, backend="cupy").fit(X)
    with cupy.cuda.Stream(non_blocking=True):
        rows, busy = cupy.zeros(X.shape, X.dtype), cupy.ones((6000, 6000))
        source = cupy.asarray(X)
        busy @ busy  # the rows are filled only after this
        rows += source
        found = xc.KMeans(4, random_state=0).fit(rows)
        np.testing.assert_array_equal(host(found.cluster_centers_), expected.cluster_centers_)


@pytest.mark.parametrize("device", ["cupy", "cupy+portable"], indirect=True)
@pytest.mark.parametrize("job", JOBS)
def test_every_job_follows_cupys_current_stream(device, job):
    import cupy

    expected = done(job, device, device.put(SMALL))
    with cupy.cuda.Stream(non_blocking=True):
        rows, source, busy = cupy.zeros(SMALL.shape, SMALL.dtype), cupy.asarray(SMALL), cupy.ones((6000, 6000))
        busy @ busy  # the rows are filled only after this
        rows += source
        np.testing.assert_array_equal(done(job, device, rows), expected)


@needs_gpu
def test_a_gpu_with_no_room_for_the_float16_copy():
    import cupy

    rows, pool = cupy.asarray(blobs(200_000, 512, 5, np.float32)), cupy.get_default_memory_pool()
    expected = host(xc.KMeans(5, random_state=0).fit(rows).labels_)
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + rows.nbytes // 4)
    try:
        np.testing.assert_array_equal(host(xc.KMeans(5, random_state=0).fit(rows).labels_), expected)
    finally:
        pool.set_limit(0)


@needs_gpu
def test_without_triton_the_portable_engine_runs_with_one_warning():
    code = (
        "import sys; sys.modules['triton'] = None\n"
        "import warnings, xpcluster as xc; warnings.simplefilter('always')\n"
        "for _ in range(2): print(xc.KMeans(2, backend='cupy').fit([[0], [1], [9]]).engine_)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["portable", "portable"]
    assert result.stderr.count("Triton cannot run") == 1


def test_a_missing_triton_is_explained_and_worked_around():
    """All that can be seen of it with no GPU."""
    code = (
        "import sys; sys.modules['triton'] = None\n"
        "import warnings, xpcluster as xc; warnings.simplefilter('always')\n"
        "from xpcluster import engine; from xpcluster.backend import devices\n"
        "devices._probe = lambda process: (('a GPU',), '')\n"
        "print(engine._gpu_engine(0).name, engine._gpu_engine(0).name, xc.devices()[1].note)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert result.stdout.startswith("portable portable Triton is missing")
    assert result.stderr.count("Triton cannot run") == 1


def fit_in_child(backend):
    choice._PRODUCTS_PER_CORE_SECOND = 1
    return xc.KMeans(2, backend=backend).fit(X).device_


@needs_gpu
def test_after_a_fork_auto_uses_the_cpu_and_cupy_names_spawn():
    xc.KMeans(2, backend="cupy").fit(X)
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_in_child, ["auto"]).get(120) == "numpy"
        with pytest.raises(RuntimeError, match="spawn"):
            pool.apply_async(fit_in_child, ["cupy"]).get(120)
