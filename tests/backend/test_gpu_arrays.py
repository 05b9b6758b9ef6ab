"""Arrays on their way to and from GPUs: uploads, streams, a second GPU, PyTorch, pickles and data frames."""

import inspect
import pickle

import dask.array as da
import fake_gpu
import numpy as np
import pandas as pd
import pytest
from oracle import assert_belong_together, blobs, host
from test_cases import JOBS, done
from test_cases import X as SMALL

import xpcluster as xc
from xpcluster.backend.arrays import Place

X = blobs(200, 6, 4, np.float32, apart=4)
on_both_engines = pytest.mark.parametrize("device", ["cupy", "cupy+portable"], indirect=True)
on_one_engine = pytest.mark.parametrize("device", ["cupy+portable"], indirect=True)


def test_large_host_arrays_arrive_whole_through_pinned_blocks(gpu):
    large = np.random.default_rng(0).random((300_007, 101), np.float32)
    np.testing.assert_array_equal(host(Place.gpu(0).put(large)), large)
    assert fake_gpu.machine.counts["pinned bytes up"] == large.nbytes * bool(fake_gpu.machine.n_gpus)


@on_both_engines
@pytest.mark.parametrize("job", JOBS)
def test_every_job_stays_on_the_gpu_and_the_stream_of_its_array(device, job, cpu):
    import cupy

    if device.is_interpreted and job not in ("kmeans", "mini-batches", "manhattan", "ward", "average", "pca"):
        pytest.skip("its kernels are launched in the same way")
    expected = done(job, cpu, SMALL)
    last = cupy.cuda.runtime.getDeviceCount() - 1
    with cupy.cuda.Device(last):
        stream, source = cupy.cuda.Stream(non_blocking=True), cupy.asarray(SMALL)
        with stream:
            rows, busy = cupy.zeros(SMALL.shape, SMALL.dtype), cupy.ones((6 if fake_gpu.machine.n_gpus else 6000,) * 2)
            busy @ busy  # The rows are filled only after this.
            rows += source
        stream.__enter__()  # CuPy keeps a current stream for each GPU.
    try:
        np.testing.assert_allclose(done(job, device, rows), expected, rtol=1e-4, atol=1e-5)
    finally:
        with cupy.cuda.Device(last):
            stream.__exit__(None, None, None)


@on_both_engines
def test_a_model_from_one_gpu_serves_arrays_on_another(device, imitation):
    first, second = Place.gpu(0).put(X), Place.gpu(1).put(X)
    model = xc.KMeans(4, init=X[:4], backend=device.backend.replace("cupy", "cupy:1")).fit(first)
    assert (model.device_, model.labels_.device.id) == ("cupy:1", 0)
    labels = model.set_params(backend=device.backend).predict(second)
    assert labels.device.id == 1
    np.testing.assert_array_equal(host(labels), host(model.labels_))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "huber", "periodic"])
def test_a_distance_computes_on_the_gpu_of_its_arrays(imitation, name):
    distance, x = xc.distances.get(name), Place.gpu(1).put(X)
    for function in (distance.value, distance.gradient):
        found = function(x, X[0])
        assert found.device.id == 1
        np.testing.assert_allclose(host(found), function(X, X[0]), atol=1e-12)


@pytest.fixture
def cuda_tensor(gpu, monkeypatch):
    """Makes CUDA tensors. Beside the imitation, PyTorch's CPU tensors play them."""
    torch = pytest.importorskip("torch")
    if not fake_gpu.machine.n_gpus:
        if not torch.cuda.is_available():
            pytest.skip("needs a PyTorch with CUDA")
        return lambda values, **options: torch.tensor(values, device="cuda", **options)
    usual = Place.gpu_index.fget
    monkeypatch.setattr(Place, "gpu_index", property(lambda place: 0 if place.name == "torch" else usual(place)))
    return torch.tensor


@pytest.mark.parametrize("backend", ["auto", "cupy"])
def test_cuda_tensors_reach_the_gpu_engine_without_a_copy(cuda_tensor, triton, backend):
    tensor = cuda_tensor(X, requires_grad=True)
    assert Place.gpu(0).put(tensor).data.ptr == tensor.data_ptr()
    rows = xc.StandardScaler(backend=backend).fit_transform(tensor)
    model = xc.KMeans(4, init="random", n_init=1, refine=False, random_state=0, backend=backend).fit(rows)
    assert (model.device_, model.engine_) == ("cupy:0", "gpu")
    assert max(fake_gpu.machine.counts[name] for name in ("bytes up", "bytes down")) < X.nbytes / 4
    for result in (rows, model.labels_, model.cluster_centers_, model.predict(rows), model.transform(rows)):
        assert (type(result), result.device) == (type(tensor), tensor.device)
    assert_belong_together(model, rows)


def test_a_users_distance_gets_the_users_kind_of_array(cuda_tensor):
    def manhattan(x, c):
        return (x - c).abs().sum(dim=-1)

    model = xc.GradientKMeans(2, xc.Distance(manhattan), n_init=1, max_iter=2).fit(cuda_tensor(X))
    assert (model.device_, model.engine_) == ("torch", "portable")


@on_one_engine
@pytest.mark.parametrize("options", [{}, {"method": "ward"}, {"method": "divisive"}, {"n_clusters": range(3, 5)}])
def test_a_model_of_host_data_unpickles_without_cupy(device, options):
    model = xc.AutoCluster(**{"n_clusters": 4, **options}, backend=device.backend).fit(X)
    assert model.device_ == "cupy:0"
    assert b"cupy" in pickle.dumps(device.put(X))
    assert b"cupy" not in pickle.dumps(model).replace(b"cupy:0", b"").replace(b"cupy+portable", b"")


@on_one_engine
def test_dask_rows_take_weights_from_a_gpu(device):
    weights = np.arange(200.0)
    model = xc.StandardScaler().fit(da.from_array(X, (70, 6)), sample_weight=device.put(weights))
    np.testing.assert_allclose(model.mean_, np.average(X, 0, weights))


@pytest.mark.parametrize("device", ["cupy+portable", "strict"], indirect=True)
def test_data_frames_can_be_asked_of_device_arrays(device):
    for model in (device.scaler(), device.pca(2), device.kmeans(3)):
        expected = host(model.fit_transform(device.put(X)))
        model.set_output(transform="pandas")
        for frame in (model.fit_transform(device.put(X)), model.transform(device.put(X))):
            assert isinstance(frame, pd.DataFrame)
            np.testing.assert_array_equal(frame, expected)


@pytest.mark.parametrize("given", [False, True])
def test_a_mahalanobis_fit_from_rows_does_not_depend_on_rounding(device, given):
    rows = blobs(60, 5, 3) @ np.random.default_rng(0).normal(size=(5, 5)) + 40
    distance = xc.distances.mahalanobis(np.cov(rows.T) if given else None)
    exact, nudged = (
        host(device.gradient(3, distance, init=start, max_iter=2).fit(device.put(rows)).cluster_centers_)
        for start in (rows[:3], np.nextafter(rows[:3], 0))
    )
    np.testing.assert_allclose(nudged, exact, atol=1e-5)


def test_the_imitation_allows_nothing_that_cupy_does_not(real_gpu):
    import cupy
    from fake_gpu import functions

    assert all(hasattr(cupy, name) for name in (*functions.ELEMENTWISE, *functions.FROM_NUMPY))
    for name, parameters in functions.PARAMETERS.items():
        real = getattr(cupy.linalg if "." in name else cupy, name.removeprefix("linalg."))
        assert list(inspect.signature(real).parameters)[: len(parameters.split())] == parameters.split()
