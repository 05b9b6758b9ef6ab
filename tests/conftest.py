"""The `device` fixture runs a test on every array library and engine that this machine has."""

import os
import signal
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import pytest

import xpcluster as xc
from xpcluster.backend.arrays import Place
from xpcluster.rows import opening

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for background jobs
os.environ["MPLBACKEND"] = "Agg"
GPU = xc.devices()[1]
if not GPU.available:
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are imported


def pytest_addoption(parser):
    parser.addoption(
        "--data",
        default=os.environ.get("XPCLUSTER_DATA"),
        help="folder with har_train.npz and the other real data (default: $XPCLUSTER_DATA)",
    )


@pytest.fixture(scope="session")
def data_file(request):
    def find(name):
        folder = request.config.getoption("--data")
        if not folder:
            pytest.skip("needs real data: pass --data=FOLDER or set XPCLUSTER_DATA")
        return request.config.invocation_params.dir / folder / name

    return find


@pytest.fixture(scope="session")
def har(data_file):
    with np.load(data_file("har_train.npz")) as file:
        X = file["X"]
    X.flags.writeable = False
    return X


@dataclass
class Device:
    """`put` makes the arrays that reach `engine` when `backend` is passed."""

    name: str
    place: Place
    backend: str
    engine: str

    def put(self, array, dtype=None):
        return self.place.put(np.asarray(array, dtype=dtype))

    def column(self, values, dtype=np.float64):
        return self.put(np.reshape(values, (-1, 1)), dtype)

    def kmeans(self, k, **parameters):
        refine = False if self.name == "gpu-interpreter" else "auto"  # the search is tested there by itself
        return xc.KMeans(k, backend=self.backend, **{"random_state": 0, "refine": refine, **parameters})

    def pca(self, *arguments, **parameters):
        return xc.PCA(*arguments, backend=self.backend, **parameters)

    def scaler(self, **parameters):
        return xc.StandardScaler(backend=self.backend, **parameters)

    def gradient(self, *arguments, **parameters):
        return xc.GradientKMeans(*arguments, backend=self.backend, **{"random_state": 0, "n_init": 1, **parameters})

    def linkage(self, X, *arguments, **parameters):
        return xc.linkage(self.put(X), *arguments, backend=self.backend, **parameters)

    def agglomerative(self, *arguments, **parameters):
        return xc.AgglomerativeClustering(*arguments, backend=self.backend, **parameters)

    def divisive(self, *arguments, **parameters):
        return xc.DivisiveClustering(*arguments, backend=self.backend, **{"random_state": 0, **parameters})

    def score(self, name, X, *arguments, **parameters):
        return getattr(xc.metrics, name)(self.put(X), *arguments, backend=self.backend, **parameters)

    def size(self, n):
        """Triton's interpreter gets a fraction of the rows."""
        return max(n // 6, 12) if self.name == "gpu-interpreter" else n

    def open(self, X, weights=None):
        return opening.open_rows(self.put(X), weights, self.backend, work=1)


def _interpreted(request, monkeypatch):
    if GPU.available:
        pytest.skip("the kernels run on the real GPU here")
    if not (find_spec("triton") and find_spec("torch")):
        pytest.skip("Triton's interpreter needs the `interpreter` extra")
    if request.node.get_closest_marker("heavy"):
        pytest.skip("too large for Triton's interpreter")
    import torch

    from xpcluster.engine.gpu import GpuEngine

    place, usual = Place.of(torch.zeros(1)), opening.engine_for
    monkeypatch.setattr(opening, "engine_for", lambda at, portable: GpuEngine() if at == place else usual(at, portable))
    return Device("gpu-interpreter", place, "auto", "gpu")


@pytest.fixture(params=["numpy", "numpy+portable", "strict", "cupy", "cupy+portable", "gpu-interpreter"])
def device(request, monkeypatch):
    name = request.param
    if name == "gpu-interpreter":
        return _interpreted(request, monkeypatch)
    if name == "strict":
        strict = pytest.importorskip("array_api_strict")
        # On its second device, any stray host array or conversion to NumPy is an error.
        return Device(name, Place.of(strict.zeros(1, device=strict.Device("device1"))), "auto", "portable")
    if name.startswith("numpy"):
        return Device(name, Place.of(np.zeros(1)), name, "portable" if "+" in name else "cpu")
    if not GPU.available:
        pytest.skip("no usable CUDA GPU (`xpcluster devices` says why)")
    return Device(name, Place.gpu(None), name, "portable" if "+" in name else "gpu")


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def uneven_blocks(monkeypatch):
    """Call it, and from then on every array is read in blocks of unequal size, one of them empty."""

    def split(X):
        n = X.shape[0]
        cuts = [0, 1, 1, max(n // 7, 1), max(2 * n // 3, 1), n]
        return [X[start:stop, :] if start < n else X[:0, :] for start, stop in pairwise(cuts)]

    return lambda: monkeypatch.setattr(opening, "split", split)
