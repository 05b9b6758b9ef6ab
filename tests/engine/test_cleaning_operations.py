"""The passes over a table with gaps, against NumPy's functions for NaN."""

import numpy as np
import pytest
from oracle import host

from xpcluster.backend.arrays import HOST
from xpcluster.engine import engine_for
from xpcluster.engine.protocols.cleaning import Limits, Readings, Scales

COLUMNS = np.array([4, 0, 2])
CODES = np.array([[-999, np.nan, np.nan], [np.nan, 7777, np.nan]])


def case(n, dtype):
    """The matrix, its wanted columns with NaN for gaps, and rules for two groups."""
    rng = np.random.default_rng(0)
    X = (1e4 + rng.normal(size=(n, 5))).astype(dtype)
    plain = X[:, COLUMNS].astype(float)
    for j, value in [(0, -999), (1, 7777), (2, np.inf), (2, np.nan)]:
        rows = rng.random(n) < 0.1
        X[rows, COLUMNS[j]], plain[rows, j] = value, np.nan
    limits = Limits(*(1e4 + np.outer([1, 0.8], [1, 1.1, 1.2]) * width for width in (-2, 2, -1, 1)))
    scales = Scales(1e4 + rng.random((2, 3)), 1e4 + rng.random((2, 3)), 1 + rng.random((2, 3)))
    return X, plain, limits, scales, rng.integers(2, size=n), rng.integers(-1, 3, size=n)


def engine_of(device):
    return engine_for(device.place, device.engine == "portable")


def test_interleaved_extremes(device, dtype):
    X, plain, *_ = case(100, dtype)
    least, greatest, counts = engine_of(device).interleaved_extremes(Readings(device.put(X), COLUMNS, CODES), 60)
    np.testing.assert_array_equal(host(least), [np.fmin.reduce(plain[i::60], initial=np.inf) for i in range(60)])
    np.testing.assert_array_equal(host(greatest), [np.fmax.reduce(plain[i::60], initial=-np.inf) for i in range(60)])
    np.testing.assert_array_equal(host(counts), (~np.isnan(plain)).sum(axis=0))


def test_label_sums(device, dtype):
    X, plain, limits, _, groups, labels = case(200, dtype)
    sums = engine_of(device).label_sums(Readings(device.put(X), COLUMNS, CODES), limits, groups, labels, 4)
    counts, origins, offsets, squares = map(host, sums)
    plain[(plain < limits.low[groups]) | (plain > limits.high[groups])] = np.nan
    assert not counts[3].any()
    for label in range(3):
        own, offset = plain[labels == label], offsets[label] / counts[label]
        np.testing.assert_array_equal(counts[label], (~np.isnan(own)).sum(axis=0))
        np.testing.assert_allclose(origins[label] + offset, np.nanmean(own, axis=0), rtol=1e-14)
        np.testing.assert_allclose(squares[label] / counts[label] - offset**2, np.nanvar(own, axis=0), rtol=1e-11)


def test_clean(device, dtype):
    X, plain, limits, scales, groups, _ = case(200, dtype)
    matrix, repairs = engine_of(device).clean(
        Readings(device.put(X), COLUMNS, CODES), limits, scales, groups, "float64"
    )
    is_missing, is_low, is_high = np.isnan(plain), plain < limits.low[groups], plain > limits.high[groups]
    replacements = [scales.fill[groups], limits.least[groups], limits.greatest[groups]]
    expected = np.select([is_missing, is_low, is_high], replacements, plain)
    np.testing.assert_array_equal(host(matrix), (expected - scales.shift[groups]) * scales.factor[groups])
    counts = [marks.sum(axis=axis) for axis in (1, 0) for marks in (is_missing, is_low | is_high)]
    np.testing.assert_equal(list(repairs), counts)


def test_the_kernels_equal_the_portable_definition_over_many_blocks():
    X, _, limits, scales, groups, labels = case(800_000, np.float32)
    readings = Readings(X, COLUMNS, CODES)
    tuned, portable = engine_for(HOST), engine_for(HOST, portable=True)
    np.testing.assert_equal(tuned.interleaved_extremes(readings, 211), portable.interleaved_extremes(readings, 211))
    np.testing.assert_equal(
        *(engine.clean(readings, limits, scales, groups, "float32") for engine in (tuned, portable))
    )
    moments = []
    for engine in (tuned, portable):
        counts, origins, offsets, squares = engine.label_sums(readings, limits, groups, labels, 3)
        moments.append([counts, origins + offsets / counts, squares - offsets**2 / counts])
    assert np.array(moments[0]) == pytest.approx(np.array(moments[1]), rel=1e-10)
