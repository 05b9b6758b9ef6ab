"""`AutoCluster` keeps a device array on its device, and gives the host's answers there."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import xpcluster as xc
from xpcluster.cli import main


def faulty_table(n, d):
    """Three states, with gaps, a blank row, a code and an outlier. The last column numbers two machines."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.uniform(20, 60, (3, d))[rng.integers(3, size=n)]
    X[rng.random(n) < 0.1, 1] = np.nan
    X[rng.random(n) < 0.1, 2] = -999
    X[5], X[9, 0] = np.nan, 1e5
    return np.column_stack([X, np.arange(n) % 2])


OPTIONS = [{}, {"scale": "robust", "within": "x4", "pca": None}, {"distance": "periodic:360"}, {"method": "ward"}]


@pytest.mark.heavy
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_faulty_table_gives_the_host_s_results(device, options):
    X = faulty_table(150, 4)
    expected = xc.AutoCluster(3, backend="numpy", **options).fit(X)
    model = xc.AutoCluster(3, backend=device.backend, **options).fit(device.put(X))
    assert model.codes_ == {"x2": [-999]}
    for rows in (model.rows_, model.assess(device.put(X)).rows):
        pd.testing.assert_frame_equal(rows, expected.rows_, rtol=1e-4)
    pd.testing.assert_frame_equal(model.centers_, expected.centers_)
    pd.testing.assert_frame_equal(model.spreads_, expected.spreads_)


@pytest.mark.parametrize(
    ("options", "most"),
    # A mixture also fetches each row's distances and probabilities for all clusters, and the mask of its gaps.
    [({"method": "kmeans"}, 320), ({"method": "kmeans", "scale": "robust", "pca": None}, 320), ({}, 640)],
    ids=str,
)
def test_only_samples_and_vectors_go_to_the_host(imitation, options, most):
    import cupy

    def bytes_down(n, d):
        X = faulty_table(n, d)
        X[::50, :-1] = -999
        X = cupy.asarray(X)
        imitation.reset_counts()
        xc.AutoCluster(3, backend="auto+portable", **options).fit(X).assess(X)
        return imitation.counts["bytes down"]

    # The samples have a fixed size, so the difference is what each further row costs. A row has 1,288 bytes.
    assert (bytes_down(7999, 160) - bytes_down(5999, 160)) / 2000 < most


@pytest.mark.parametrize("options", [{"pca": None}, {"distance": "periodic:360"}, {"method": "average"}], ids=str)
def test_a_model_of_host_data_holds_only_host_arrays(gpu, options):
    model = xc.AutoCluster(3, backend="cupy+portable", **options).fit(faulty_table(100, 4))
    assert model.device_ == "cupy:0"
    assert b"cupy" not in pickle.dumps(model).replace(b"cupy:0", b"").replace(b"cupy+portable", b"")


@pytest.mark.parametrize("device", ["cupy"], indirect=True)
def test_the_command_fits_har_on_the_gpu(device, har, tmp_path, capsys):
    np.save(tmp_path / "har.npy", har[::92, :40] if device.is_interpreted else har)
    results = []
    for backend in ("cupy", "numpy"):
        out = tmp_path / backend
        assert main(["fit", str(tmp_path / "har.npy"), "-k2", "--json", "--backend", backend, f"--out={out}"]) == 0
        summary = json.loads(capsys.readouterr().out)
        results.append((summary["device"], summary["engine"], pd.read_csv(out / "labels.csv")["cluster"].tolist()))
    assert results[0] == ("cupy:0", "gpu", results[1][2])
    assert results[1][:2] == ("numpy", "cpu")
