"""`WindowFeatures` against NumPy and SciPy."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import xpcluster as xc
from xpcluster.backend.arrays import to_host
from xpcluster.datasets.signal import make_signal
from xpcluster.signals.estimator import WindowFeatures

BAND_EDGES = {32: [1, 2, 3, 4, 7, 11, 17], 33: [1, 2, 3, 4, 7, 11, 17]}


def noise(n, d=3):
    return np.random.default_rng(0).gamma(2, size=(n, d))


def expected(X, starts, window, rate=1.0):
    rows = []
    for start in starts:
        part = X[start : start + window].astype(np.float64)
        near = part - part[0]
        frequencies, density = signal.periodogram(near, rate, "hann", axis=0)
        bands = [density[low:high].sum(0) * frequencies[1] for low, high in pairwise(BAND_EDGES[window])]
        moments = [part.mean(0), near.std(0), part.min(0), part.max(0), stats.skew(near), stats.kurtosis(near)]
        spectrum = [np.transpose(bands).ravel(), frequencies[1 + density[1:].argmax(0)]]
        rows.append(np.concatenate([*moments, *spectrum, np.corrcoef(near.T)[np.triu_indices(X.shape[1], 1)]]))
    return np.array(rows)


@pytest.mark.parametrize(("window", "offset"), [(32, 0), (33, 1e6)])
def test_features_equal_scipys(device, dtype, window, offset):
    X = (noise(200) + offset).astype(dtype)
    found = to_host(WindowFeatures(window, 7, 50, backend=device.backend).fit_transform(device.put(X)))
    assert found.dtype == dtype
    wanted = expected(X, range(0, 201 - window, 7), window, 50)
    np.testing.assert_allclose(found, wanted, rtol=1e-6 if dtype == np.float32 else 1e-9, atol=1e-12)


def test_windows_cross_blocks_but_not_recordings(device, uneven_blocks):
    X = noise(150)
    uneven_blocks()
    model = WindowFeatures(32, 10, backend=device.backend)
    found = model.fit_transform(device.put(X), lengths=[62, 8, 80])
    starts = [0, 10, 20, 30, 70, 80, 90, 100, 110]
    assert model.window_starts(150, [62, 8, 80]).tolist() == starts
    np.testing.assert_allclose(to_host(found), expected(X, starts, 32), rtol=1e-9)


def test_many_windows_are_shared_among_threads():
    X = noise(40_000)
    found = WindowFeatures(32, 3).fit_transform(X)
    np.testing.assert_allclose(found[::500], expected(X, range(0, 40_000 - 31, 1500), 32), rtol=1e-9)


class Recorder:
    """A signal on disk, which notes how many rows are read at once."""

    def __init__(self, X):
        self.X, self.shape, self.dtype, self.most = X, X.shape, X.dtype, 0

    def __getitem__(self, rows):
        self.most = max(self.most, len(self.X[rows]))
        return self.X[rows]


def test_a_stream_is_read_in_blocks(monkeypatch):
    monkeypatch.setattr("xpcluster.rows.sources.BLOCK_BYTES", 100 * 3 * 8)
    X = noise(3000)
    stream = Recorder(X)
    assert np.array_equal(WindowFeatures().fit_transform(stream), WindowFeatures().fit_transform(X))
    assert stream.most == 100


def test_the_features_are_not_held_a_second_time_in_float64():
    X = np.random.default_rng(0).random((200_000, 16), np.float32)
    model = xc.WindowFeatures(4, step=1, features=["level", "spread", "extremes"]).fit(X)
    tracemalloc.start()
    n_bytes = model.transform(X).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * n_bytes


def test_dask_chunks_may_be_shorter_than_a_window():
    X = noise(200)
    found = WindowFeatures(32).fit_transform(pytest.importorskip("dask.array").from_array(X, (20, 3)))
    np.testing.assert_allclose(found, expected(X, range(0, 169, 16), 32), rtol=1e-9)


def test_dropouts_are_interpolated_and_a_dead_channel_gives_nan(device):
    X = noise(96)
    X[[0, 5, 6, 7, 31, 40], 1] = X[64:90, 2] = np.nan
    model = WindowFeatures(32, 32, backend=device.backend)
    found = to_host(model.fit_transform(device.put(X)))
    filled = np.concatenate([pd.DataFrame(part).interpolate(limit_direction="both") for part in np.split(X, 3)])
    wanted = expected(filled, [0, 32, 64], 32)
    wanted[2, ["x2" in name for name in model.get_feature_names_out()]] = np.nan
    np.testing.assert_allclose(found, wanted, rtol=1e-9)


def test_a_constant_channel_has_exact_zeros(device):
    X = noise(64, 2)
    X[:, 1] = 0.1
    model = WindowFeatures(33, backend=device.backend)
    found = to_host(model.fit_transform(device.put(X)))
    for name, column in zip(model.get_feature_names_out(), found.T, strict=True):
        if "x1" in name:
            assert (column == (0.1 if name.endswith(("mean", "mum")) else 0)).all(), name


def test_times_give_the_rate_and_the_gaps():
    seconds = np.arange(300) / 100 + 60 * (np.arange(300) >= 120)
    times = pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(seconds, "s")
    model = WindowFeatures("500ms", "0.5s").fit(noise(300), times=times)
    assert (model.window_, model.rate_) == (50, pytest.approx(100))
    assert model.window_starts(300, times=times).tolist() == [0, 50, 120, 170, 220]
    with pytest.raises(ValueError, match="rate of 50 Hz, but the model was fitted at 100 Hz"):
        model.transform(noise(300), times=np.arange(300) / 50)


def test_a_coarse_clock_repeats_its_times():
    model = WindowFeatures("1s").fit(noise(5001), times=np.arange(5001) // 50)
    assert model.window_ == 50


def test_names_read_well():
    frame = pd.DataFrame(noise(100, 2), columns=["drive_end", "fan_end"])
    names = WindowFeatures(32, rate=12_000).fit(frame).get_feature_names_out().tolist()
    assert {"drive_end power 1.5 to 2.6 kHz", "fan_end mean", "drive_end and fan_end correlation"} <= set(names)
    assert len(set(names)) == len(names) == 27
    assert "fan_end power at periods of 16 to 32 rows" in WindowFeatures(32).fit(frame).get_feature_names_out()


def test_groups_can_be_chosen_and_extended(device):
    def total(windows):
        return device.place.xp.sum(windows, axis=1)

    X = noise(64, 2)
    model = WindowFeatures(32, 32, features=[total, "spread"], backend=device.backend)
    found = to_host(model.fit_transform(device.put(X)))
    np.testing.assert_allclose(found, np.hstack([X.reshape(2, 32, 2).sum(1), X.reshape(2, 32, 2).std(1)]))
    assert model.get_feature_names_out()[1:3].tolist() == ["x1 total", "x0 standard deviation"]


def test_a_frame_of_features_is_indexed_by_the_windows_starts():
    frame = pd.DataFrame(noise(64, 1), columns=["flow"])
    found = WindowFeatures(32, features=["level"]).set_output(transform="pandas").fit_transform(frame)
    assert found["flow mean"].to_dict() == pytest.approx({at: frame["flow"][at : at + 32].mean() for at in (0, 16, 32)})


def test_the_automatic_window_holds_whole_periods(device):
    X = np.sin(2 * np.pi * np.arange(3000) / 50)[:, None] + noise(3000, 2) / 5
    assert WindowFeatures(backend=device.backend).fit(device.put(X)).window_ in (50, 100)


def test_a_saved_model_gives_the_same_logarithms(tmp_path):
    X, _ = make_signal(3000, random_state=0)
    model = WindowFeatures(32, features=["spread", "bands"], log_scale=True).fit(X)
    xc.save(model, tmp_path / "model.npz")
    found = xc.load(tmp_path / "model.npz").transform(X)
    assert np.array_equal(found, model.transform(X))
    np.testing.assert_allclose(found[:, :3], np.log(expected(X, range(0, 2969, 16), 32)[:, 3:6]), atol=0.1)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"window": 101}, {}, "shorter than one window: it has 100 rows"),
        ({"window": 60}, {"lengths": [50, 50]}, "longest recording"),
        ({"window": "2s"}, {}, "sampling rate is unknown"),
        ({"window": "2s"}, {"times": np.zeros(100)}, "sampling rate is unknown"),
        ({"window": "64", "rate": 10}, {}, "positive duration"),
        ({"window": 3}, {}, "at least 4 rows"),
        ({"step": 0}, {}, "step must be"),
        ({"rate": 0}, {}, "rate must be"),
        ({"features": ["wavelets"]}, {}, "'wavelets', which is neither"),
        ({"features": [np.mean]}, {}, "'mean' must return a value or a row of values for each window"),
        ({}, {"lengths": [50, 49]}, "add up to 99"),
        ({}, {"times": -np.arange(100)}, "must be in time order"),
        ({}, {"times": np.arange(99)}, "one for each row"),
        ({}, {"times": np.append(np.arange(99), np.nan)}, "missing value at row 99"),
    ],
)
def test_bad_input_is_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        WindowFeatures(**parameters).fit_transform(noise(100), **arguments)


def test_infinity_is_named(device):
    X = noise(100)
    X[70, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 70, column 2"):
        WindowFeatures(32, backend=device.backend).fit_transform(device.put(X))
