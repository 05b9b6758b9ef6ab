"""The `device` fixture runs a test on every array library and engine that this machine has."""

import os
import signal
from dataclasses import dataclass
from itertools import pairwise

import fake_gpu
import numpy as np
import pytest

import xpcluster as xc
from xpcluster.backend.arrays import Place
from xpcluster.rows import opening

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns it off for background jobs
os.environ["MPLBACKEND"] = "Agg"
HAS_REAL_GPU = xc.devices()[1].available
if not HAS_REAL_GPU:
    fake_gpu.install()


def pytest_addoption(parser):
    parser.addoption(
        "--data",
        default=os.environ.get("XPCLUSTER_DATA"),
        help="folder with har_train.npz and the other real data (default: $XPCLUSTER_DATA)",
    )


def pytest_collection_modifyitems(items):
    for item in items:
        name = getattr(item, "callspec", None) and item.callspec.params.get("device")
        if (name and name.startswith("cupy")) or {"gpu", "real_gpu"} & set(item.fixturenames):
            item.add_marker("gpu")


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

    @property
    def is_interpreted(self):
        """Whether its kernels run in Triton's interpreter, which is slow."""
        return self.engine == "gpu" and not HAS_REAL_GPU

    def put(self, array, dtype=None):
        return self.place.put(np.asarray(array, dtype=dtype))

    def column(self, values, dtype=np.float64):
        return self.put(np.reshape(values, (-1, 1)), dtype)

    def kmeans(self, k, **parameters):
        refine = False if self.is_interpreted else "auto"  # the search is tested there by itself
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
        return max(n // 6, 12) if self.is_interpreted else n

    def open(self, X, weights=None):
        return opening.open_rows(self.put(X), weights, self.backend)


@pytest.fixture
def imitation():
    """Two imitation GPUs. It gives their `Machine`, with its counts."""
    if HAS_REAL_GPU:
        pytest.skip("the imitation cannot share a process with a real GPU; hide that with CUDA_VISIBLE_DEVICES=")
    with fake_gpu.plugged_in() as machine:
        yield machine


@pytest.fixture
def gpu(request):
    """The real GPU if there is one, or else the imitation."""
    if not HAS_REAL_GPU:
        request.getfixturevalue("imitation")


@pytest.fixture
def real_gpu():
    if not HAS_REAL_GPU:
        pytest.skip("needs a real GPU (`xpcluster devices` says why there is none)")


@pytest.fixture
def triton():
    if not fake_gpu.HAS_TRITON:
        pytest.skip("needs Triton, which the `interpreter` extra installs")


@pytest.fixture
def cpu():
    return Device("numpy", Place.of(np.zeros(1)), "numpy", "cpu")


@pytest.fixture(params=["numpy", "numpy+portable", "strict", "torch", "cupy", "cupy+portable"])
def device(request):
    name = request.param
    if name == "strict":
        strict = pytest.importorskip("array_api_strict")
        # On its second device, any stray host array or conversion to NumPy is an error.
        return Device(name, Place.of(strict.zeros(1, device=strict.Device("device1"))), "auto", "portable")
    if name == "torch":
        torch = pytest.importorskip("torch", reason="needs PyTorch")
        torch.set_num_threads(1)  # The tests already run side by side.
        return Device(name, Place.of(torch.zeros(1)), "auto", "portable")
    if name.startswith("numpy"):
        return Device(name, Place.of(np.zeros(1)), name, "portable" if "+" in name else "cpu")
    if name == "cupy":
        request.getfixturevalue("triton")
        if request.node.get_closest_marker("heavy") and not HAS_REAL_GPU:
            pytest.skip("too large for Triton's interpreter")
    request.getfixturevalue("gpu")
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
