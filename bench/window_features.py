"""Times `WindowFeatures` against the same features in plain NumPy, on 1.1 million rows of 6 channels.

    python bench/window_features.py [--rows N] [--backend B]

Windows have 128 rows and start every 64. Each time is the least of five runs, after one run to warm up.
"""

import argparse
import timeit

import numpy as np

from xpcluster.datasets.signal import make_signal
from xpcluster.signals.estimator import WindowFeatures

WINDOW, STEP = 128, 64
BAND_STARTS = [1, 2, 4, 8, 16, 32]


def plain_numpy(X):
    """The features as one would first write them: each by one NumPy expression over all windows."""
    windows = np.lib.stride_tricks.sliding_window_view(X.astype(np.float64), WINDOW, axis=0)[::STEP]
    means = windows.mean(axis=-1, keepdims=True)
    centered = windows - means
    deviations = centered.std(axis=-1, keepdims=True) + 1e-3 * X.std(axis=0)[:, None]
    scores = centered / deviations
    spectra = np.abs(np.fft.rfft(centered * np.hanning(WINDOW))) ** 2
    powers = np.add.reduceat(spectra, BAND_STARTS, axis=-1)
    correlations = np.einsum("wat,wbt->wab", scores, scores) / WINDOW
    features = [
        means,
        np.log(deviations),
        windows.min(axis=-1),
        windows.max(axis=-1),
        np.arcsinh(np.mean(scores**3, axis=-1)),
        np.log1p(np.mean(scores**4, axis=-1)),
        np.log(powers + 1e-3 * np.median(powers, axis=0)),
        correlations[:, *np.triu_indices(X.shape[1], 1)],
    ]
    return np.concatenate([feature.reshape(len(windows), -1) for feature in features], axis=1)


def least_seconds(job):
    return min(timeit.repeat(job, number=1, repeat=6)[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_100_000)
    parser.add_argument("--backend", default="numpy")
    options = parser.parse_args()
    X, _ = make_signal(options.rows, 6, random_state=0)
    model = WindowFeatures(WINDOW, STEP, log_scale=True, backend=options.backend, progress=False)
    peer = least_seconds(lambda: plain_numpy(X))
    ours = least_seconds(lambda: model.fit_transform(X))
    print(f"plain NumPy {peer:.3f} s, xpcluster on {model.device_} {ours:.3f} s: {peer / ours:.1f} times as fast")
