"""The CPU engine at the sizes where it cuts its work into strips and blocks, against plain NumPy and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.cpu import CpuEngine


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(40_001, 2), (7001, 11), (3, 30_001), (131, 523)])
def test_a_matrix_in_column_order_is_copied_exactly(shape, dtype, rng):
    X = np.asfortranarray(rng.random(shape).astype(dtype))
    rows = CpuEngine().in_row_order(X)
    assert rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, X)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 5, 3), (7, 41, 2051), (9, 41, 2051), (300, 41, 2051), (300, 2051, 41)])
def test_large_products_and_products_of_few_rows(n, d, k, dtype, rng):
    X, axes = rng.normal(50, 1, (n, d)).astype(dtype), rng.normal(size=(d, k)).astype(dtype)
    mean, offset = np.full(d, 50.0), rng.normal(size=k)
    tolerance = 20 * d * np.finfo(dtype).eps
    np.testing.assert_allclose(CpuEngine().project(X, mean, axes), (X - mean) @ axes, atol=tolerance)
    np.testing.assert_allclose(CpuEngine().project(X, mean, axes, offset), (X - mean) @ axes + offset, atol=tolerance)
    for column in (0, -1):
        with np.errstate(all="ignore"), pytest.raises(NotFiniteError):
            CpuEngine().project(X, mean, axes, np.where(np.arange(k) == column % k, np.inf, offset))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev"])
def test_distances_between_rows_of_several_strips(metric, rng):
    X = rng.normal(size=(210, 701))
    for Y in (X, X[:13] + 1):
        np.testing.assert_allclose(CpuEngine().distances(xc.distances.get(metric), X, Y), cdist(X, Y, metric), 1e-12)
