"""Times `WindowFeatures` against the same features in plain NumPy, on 1.1 million rows of 6 channels.

    python bench/window_features.py [--rows N] [--backend B]

Windows have 128 rows and start every 64. Each time is the least of five runs, after one run to warm up.
"""

import argparse
import timeit

from plain_windows import STEP, WINDOW, plain_numpy

from xpcluster.datasets.signal import make_signal
from xpcluster.signals.estimator import WindowFeatures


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
