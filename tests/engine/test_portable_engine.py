"""What is particular to the portable engine."""

import numpy as np
import pytest
from awkward_values import KINDS
from oracle import assert_nearest, blobs, host, squared_distances

import xpcluster as xc
from xpcluster.backend.arrays import has_full_float32
from xpcluster.engine.portable import screen


@pytest.mark.parametrize("device", ["numpy+portable", "torch", "cupy+portable"], indirect=True)
@pytest.mark.parametrize("kind", KINDS)
def test_distances_by_float32_products_keep_their_digits(device, kind):
    X = KINDS[kind](blobs(600, 64, 3), np.random.default_rng(0)).astype(np.float32)
    with device.open(X) as rows:
        found = rows.engine.distances(xc.distances.get("sqeuclidean"), rows.whole(), rows.whole(), precise=False)
    np.testing.assert_allclose(host(found), squared_distances(X, X), rtol=4e-6)


def test_bounds_spare_most_searches(monkeypatch):
    X, searched, search = blobs(4000, 10, 6, np.float32, apart=1), [], screen.Screen.search

    def counting(self, X, centers, rows=None):
        searched.append(len(X if rows is None else rows))
        return search(self, X, centers, rows)

    monkeypatch.setattr(screen.Screen, "search", counting)
    model = xc.KMeans(9, init=X[:9], tol=0, backend="numpy+portable").fit(X)
    assert sum(searched) < 0.5 * len(X) * model.n_iter_


@pytest.mark.parametrize("device", ["torch"], indirect=True)
def test_labels_stay_exact_where_float32_products_are_set_to_lose_digits(device):
    import torch

    X = blobs(2000, 40, 1, np.float32)
    assert has_full_float32(device.place)
    with torch.autocast("cpu", torch.bfloat16):
        assert not has_full_float32(device.place)
        model = device.kmeans(20, init=X[:20], max_iter=3).fit(device.put(X))
    assert_nearest(X, model.cluster_centers_, model.labels_)
