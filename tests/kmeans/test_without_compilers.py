"""With Numba and Triton unimportable, the portable engine gives the same results as the tuned one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from oracle import blobs

import xpcluster as xc

X = blobs(300, 5, 3)
MODELS = {
    "kmeans": xc.KMeans(3, random_state=0),
    "mini_batch": xc.MiniBatchKMeans(3, batch_size=100, max_iter=2, random_state=0),
    "gradient": xc.GradientKMeans(3, "cosine", n_init=1, max_iter=5, random_state=0),
    "scaler": xc.StandardScaler(),
    "pca": xc.PCA(2),
}

# It reads the rows and the models from one file, and writes each result and each warning to another.
CHILD = """
import pickle, sys, warnings
from pathlib import Path

sys.modules.update(numba=None, llvmlite=None, triton=None)
import dask.array as da
import numpy as np
import xpcluster as xc
from xpcluster.rows.sources import Source

X, models = pickle.loads(Path(sys.argv[1]).read_bytes())
inputs, results = {"memory": X, "stream": Source(X), "dask": da.from_array(X, (120, -1))}, {}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", RuntimeWarning)
    for name, model in models.items():
        for kind, rows in inputs.items():
            results[name, kind] = np.asarray(model.set_params(backend="numpy+portable").fit(rows).transform(rows))
    results["portable warnings"] = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
    results["engines"] = [xc.KMeans(2, backend=backend).fit(X).engine_ for backend in ("numpy", "auto")]
    results["warnings"] = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
Path(sys.argv[2]).write_bytes(pickle.dumps(results))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("without_compilers")
    (folder / "given").write_bytes(pickle.dumps((X, MODELS)))
    command = [sys.executable, "-c", CHILD, folder / "given", folder / "results"]
    child = subprocess.run(command, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return pickle.loads((folder / "results").read_bytes())


pytestmark = pytest.mark.xdist_group("without_compilers")


@pytest.mark.parametrize("kind", ["memory", "stream", "dask"])
@pytest.mark.parametrize("name", MODELS)
def test_the_portable_engine_needs_neither(results, name, kind):
    np.testing.assert_allclose(results[name, kind], MODELS[name].fit(X).transform(X), atol=1e-8)


def test_other_backends_fall_back_with_one_warning(results):
    assert results["portable warnings"] == []
    assert results["engines"] == ["portable", "portable"]
    (warning,) = results["warnings"]
    assert "Numba does not load" in warning
