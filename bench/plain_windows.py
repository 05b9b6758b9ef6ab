"""Window features in plain NumPy: the peer of `WindowFeatures`."""

import numpy as np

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
