"""What is particular to the GPU engine. Without a GPU it runs in Triton's interpreter."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_belong_together, blobs, decaying, host, squared_distances

import xpcluster as xc
from xpcluster.backend.arrays import Place

pytestmark = pytest.mark.parametrize("device", ["cupy"], indirect=True)


@pytest.fixture
def half_scatter_always(device, monkeypatch):
    monkeypatch.setattr("xpcluster.engine.gpu.statistics._HALF_SCATTER_FROM", (1, 1))


def test_every_kernel_compiles_to_code_that_a_cuda_12_driver_takes(device, half_scatter_always, monkeypatch, tmp_path):
    if not device.is_interpreted:
        pytest.skip("the other tests compile the kernels for this GPU")
    from xpcluster.engine.gpu.kernels.launch import Launch

    launched, launch = set(), Launch.__call__

    def record(self):
        launched.add((self.kernel.fn.__module__, self.kernel.fn.__name__, self.variant))
        launch(self)

    monkeypatch.setattr(Launch, "__call__", record)
    wide, narrow = blobs(140, 100, 3, np.float32), blobs(40, 3, 3)
    device.kmeans(130, init=wide[:130], max_iter=1).fit(device.put(wide)).predict(device.put(wide))
    device.pca(2).fit_transform(device.put(wide))
    tight = np.concatenate([narrow[:10] * 1e-6 + 1, narrow[:10] * 1e-6 - 1])
    for method in ("ward", "single", "complete", "average"):
        device.linkage(tight, method)
    for X in (wide[:20], narrow):
        with device.open(X) as rows:
            index = rows.engine.neighbor_index(xc.distances.get("euclidean"), rows.whole())
            index.k_nearest(np.arange(5), 2)
            index.weight_within(np.arange(5), 1.0)
    for name in xc.distances.NAMES:
        device.score("silhouette_score", abs(narrow[:8]), np.arange(8) % 2, name + ":3" * (name == "minkowski"))
        device.gradient(2, name + ":3" * (name == "minkowski"), max_iter=1).fit(device.put(abs(narrow[:8])))
    device.kmeans(2, refine=True).fit(device.put(narrow[:8]))
    monkeypatch.setattr("xpcluster.engine.gpu.screen._SPARE_BYTES", 0)
    device.kmeans(2, max_iter=1).fit(device.put(narrow), sample_weight=np.ones(40))
    device.scaler().fit_transform(device.put(narrow), sample_weight=np.ones(40))

    source = "".join(path.read_text() for path in (Path(xc.__file__).parent / "engine/gpu").rglob("*.py"))
    assert {name for _, name, _ in launched} == set(re.findall(r"\bLaunch\(\s*(?:kernels\.)?(\w+),", source))
    (tmp_path / "variants").write_bytes(pickle.dumps(list(launched)))
    # With warnings as errors, as Triton warns of defaults that it is about to change.
    command = [sys.executable, "-Werror", Path(__file__).with_name("compile_kernels.py"), tmp_path / "variants"]
    for architecture in ("80", "90"):
        environment = {**os.environ, "TRITON_INTERPRET": "0"}
        result = subprocess.run([*command, architecture, "12080"], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert [line.split()[1] for line in result.stdout.splitlines()] == ["12"] * len(launched)


@pytest.mark.parametrize("k", [4, 140])
def test_fit_runs_with_no_room_for_the_float16_copy(device, dtype, k, monkeypatch):
    X = blobs(300, 50, 4, dtype)
    roomy = device.kmeans(k, init=X[:k], max_iter=2).fit(device.put(X))
    empty, refused = Place.empty, []

    def no_room(place, shape, kind):
        if kind == place.xp.float16 and shape[0] == len(X):
            refused.append(shape)
            raise MemoryError
        return empty(place, shape, kind)

    monkeypatch.setattr(Place, "empty", no_room)
    tight = device.kmeans(k, init=X[:k], max_iter=2).fit(device.put(X))
    assert refused
    assert_belong_together(tight, X)
    np.testing.assert_array_equal(host(tight.cluster_centers_), host(roomy.cluster_centers_))


@pytest.mark.parametrize("values", ["smooth", "few"])
def test_float16_scatter_is_within_its_stated_rounding(device, values, monkeypatch):
    from xpcluster.engine.gpu.kernels import scatter

    monkeypatch.setattr(scatter, "_COPY_VALUES", 256 * 700)
    X = decaying(2000, 140) if values == "smooth" else np.sign(decaying(2000, 140)) * 0.37
    X = (X * 10.0 ** np.linspace(-10, 10, 140)).astype(np.float32)
    X[:, 5], X[:, 70] = 3.3, X[:, 70] + 5000
    with device.open(X):
        found = scatter.half_scatter(device.put(X))
    expected = np.cov(X.astype(float), rowvar=False) * 1999
    spread = np.sqrt(np.diag(expected))
    errors = np.abs(host(found.scatter) - expected) / np.maximum(np.outer(spread, spread), 1e-300)
    errors[5], errors[:, 5] = 0, 0
    assert not host(found.scatter)[5].any()
    assert errors.max() < 4 * found.rounding < 1e-3


def test_a_wild_reading_sends_the_scatter_to_float64(device, half_scatter_always):
    X = decaying(500, 40, np.float32)
    X[7, 3] = 1e6
    with device.open(X) as rows:
        found = rows.engine.scatter(device.put(X), precise=False)
    np.testing.assert_allclose(host(found.scatter), np.cov(X.astype(float), rowvar=False) * 499, rtol=1e-9)


@pytest.mark.parametrize(("n", "ward"), [(700, True), (1100, False)])
def test_neighbours_are_exact_across_tiles_and_chunks(device, n, ward):
    X, queries = blobs(n, 70, 4), np.arange(0, n, 50)
    X[:200] = X[:200] * 1e-5 + 3  # too close together for float16
    X[[250, 333], 5] = 1e30, -1e9
    weights = np.random.default_rng(0).uniform(0.1, 50, n) if ward else None
    with device.open(X) as rows:
        index = rows.engine.neighbor_index(xc.distances.get("euclidean"), rows.whole(), weights)
        found, distances = index.nearest(queries)
    expected = squared_distances(X[queries], X) / (0.5 / weights[queries, None] + 0.5 / weights if ward else 1)
    expected[np.arange(len(queries)), queries] = np.inf
    np.testing.assert_allclose(distances**2, expected.min(axis=1), rtol=1e-12)
    np.testing.assert_allclose(expected[np.arange(len(queries)), found], expected.min(axis=1), rtol=1e-12)


@pytest.mark.parametrize("precise", [False, True])
def test_large_tiles_of_distances_come_from_matrix_products(device, precise, monkeypatch):
    monkeypatch.setattr("xpcluster.engine.gpu.kernels.exact.pairwise", None)
    X = blobs(2100, 32, 3, np.float32) + 1000
    with device.open(X) as rows:
        found = rows.engine.distances(xc.distances.get("sqeuclidean"), rows.whole(), rows.whole(), precise)
    np.testing.assert_allclose(host(found), squared_distances(X, X), rtol=1e-10 if precise else 4e-6)


def test_batches_that_share_buffers_do_not_share_results(device, dtype):
    X = blobs(120, 20, 5, dtype)
    with device.open(X) as rows:
        engine = rows.engine.for_batches()
        for batch, centers in ((X[:40], X[:5]), (X[40:80] * 1e4 + 1e6, X[5:10] * 1e4 + 1e6), (X[80:], X[:5] * 9)):
            used, (sums,) = engine.nearest_sums(device.put(batch), None, centers)
            squared = squared_distances(batch, centers)
            labels = squared.argmin(axis=1)
            np.testing.assert_array_equal(sums[:, -1], np.bincount(labels, minlength=5)[used])
            np.testing.assert_allclose(sums[:, -2], np.bincount(labels, squared.min(axis=1), 5)[used], rtol=1e-12)
