"""No estimator can tell one block of rows from several."""

import numpy as np
import pytest
from oracle import blobs, decaying, host


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", "gaussian", np.arange(90) % 4], ids=str)
def test_kmeans(device, uneven_blocks, init):
    X, weights = device.put(blobs(90, 5, 4)), np.arange(90) % 3

    def results():
        model = device.kmeans(4, init=init, n_init=1, max_iter=2).fit(X, sample_weight=weights)
        arrays = model.labels_, model.cluster_centers_, model.cost_history_, model.predict(X), model.transform(X)
        return [*map(host, arrays), model.score(X, sample_weight=weights)]

    whole = results()
    uneven_blocks()
    for found, expected in zip(results(), whole, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_scaler(device, uneven_blocks):
    X, weights = device.put(blobs(90, 5, 4) + 1000), np.arange(90) % 3
    whole = host(device.scaler().fit_transform(X, sample_weight=weights))
    uneven_blocks()
    np.testing.assert_allclose(host(device.scaler().fit_transform(X, sample_weight=weights)), whole, atol=1e-11)


@pytest.mark.parametrize("shape", [(90, 7), (20, 50), pytest.param((900, 800), marks=pytest.mark.heavy)])
def test_pca(device, uneven_blocks, shape):
    X = device.put(decaying(*shape))
    whole = host(device.pca(3).fit_transform(X))
    uneven_blocks()
    np.testing.assert_allclose(host(device.pca(3).fit_transform(X)), whole, atol=1e-8)


def test_a_nan_in_a_late_block_is_reported_with_its_row(device, uneven_blocks):
    X = blobs(90, 5, 4)
    X[83, 2] = np.nan
    uneven_blocks()
    with pytest.raises(ValueError, match="NaN at row 83, column 2"):
        device.scaler().fit(device.put(X))


def test_take_and_sample(device, uneven_blocks):
    X, masses = blobs(50, 2, 2), np.arange(50) % 5.0
    uneven_blocks()
    with device.open(X, masses) as rows:
        wanted = np.array([49, 0, 7, 7, 33, 1])
        np.testing.assert_array_equal(host(rows.take(wanted)), X[wanted])
        drawn = rows.sample(rows.column(lambda block: block.weights), (np.arange(1000) + 0.5) / 1000)
    np.testing.assert_array_equal(np.bincount(drawn), masses * 10)
