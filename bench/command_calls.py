"""The sweep's commands. Each is a whole process, beside the plain script that one would write in its place.

`xpcluster check` and `xpcluster devices` have no such script.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pairing import Call, new_folder
from PIL import Image

import xpcluster as xc

_READ = "import pandas\nX = pandas.read_csv('table.csv')\n"
_FIT = """
import joblib
from sklearn import cluster, decomposition, mixture, pipeline, preprocessing
model = pipeline.make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(0.95), {clusterer})
pandas.DataFrame(dict(cluster=model.fit_predict(X))).to_csv('plain.csv')
joblib.dump(model, 'plain.joblib')
"""
_KMEANS = "cluster.KMeans({k}, n_init=10, random_state=0)"
_MIXTURE = "mixture.GaussianMixture({k}, reg_covar=1e-3, random_state=0)"
_PREDICT = """
import joblib
pandas.DataFrame(dict(cluster=joblib.load('plain.joblib').predict(X))).to_csv('plain.csv')
"""
_OVER_TIME = """
import sys
sys.path.append({bench!r})
from hmmlearn import hmm
from sklearn import decomposition, preprocessing
from plain_windows import plain_numpy
Z = decomposition.PCA(0.95).fit_transform(preprocessing.scale(plain_numpy(X.to_numpy())))
states = hmm.GaussianHMM({k}, 'tied', n_iter=100, random_state=0).fit(Z).predict(Z)
pandas.DataFrame(dict(cluster=states.repeat(64))).to_csv('plain.csv')
"""
_QUANTIZE = """
import numpy
from PIL import Image
from sklearn import cluster
pixels = numpy.asarray(Image.open('image.png'))
model = cluster.KMeans({k}, random_state=0).fit(pixels.reshape(-1, 3).astype('float32'))
image = Image.fromarray(model.labels_.astype('uint8').reshape(pixels.shape[:2]))
image.putpalette(model.cluster_centers_.round().astype('uint8').tobytes())
image.save('plain.png')
"""


def _process(folder, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, cwd=folder, stdout=subprocess.DEVNULL, check=True)


def _both(folder, backend, arguments, script):
    ours = _process(folder, "-m", "xpcluster", *arguments.split(), "--backend", backend)
    return ours, _process(folder, "-c", script)


def _folder_with(X) -> Path:
    folder, X = new_folder(), np.asarray(X)
    names = ",".join(f"sensor_{column}" for column in range(X.shape[1]))
    np.savetxt(folder / "table.csv", X, "%.7g", ",", header=names, comments="")
    return folder


def _fit(method, clusterer, case, backend, folder=None):
    script = _READ + _FIT.format(clusterer=clusterer.format(k=case.k))
    return _both(
        folder or _folder_with(case.X), backend, f"fit table.csv -k {case.k} --method {method} --out .", script
    )


def _predict(case, backend):
    folder = _folder_with(case.training)
    for fit in _fit("auto", _MIXTURE, case, backend, folder):
        fit()
    (_folder_with(case.X) / "table.csv").replace(folder / "table.csv")
    return _both(folder, backend, "predict model.npz table.csv --out again.csv", _READ + _PREDICT)


def _over_time(case, backend):
    folder = _folder_with(xc.datasets.make_signal(*case.X.shape, case.k, random_state=0)[0])
    script = _READ + _OVER_TIME.format(bench=str(Path(__file__).resolve().parent), k=case.k)
    return _both(folder, backend, f"fit table.csv -k {case.k} --over-time --window 128 --out .", script)


def _demo(case, backend):
    """The demo makes its own rows, whatever the case. The script loads the same ones, and is told their K."""
    folder = new_folder()
    X, states = xc.datasets.make_sensor_data(random_state=0)
    pd.to_pickle(pd.DataFrame(X), folder / "rows.pickle")
    load = "import pandas\nX = pandas.read_pickle('rows.pickle')\n"
    return _both(folder, backend, "demo --out .", load + _FIT.format(clusterer=_MIXTURE.format(k=states.max() + 1)))


def _quantize(case, backend):
    folder, side = new_folder(), int(len(case.X) ** 0.5)
    values = np.resize(np.asarray(case.X)[:, :3], (side, side, 3))
    Image.fromarray((255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)).save(folder / "image.png")
    return _both(folder, backend, f"quantize image.png --colors {case.k} --out few.png", _QUANTIZE.format(k=case.k))


def _values(n, d, k):
    return n * (d + 10) / 3e6


_TABLES = {"most_rows": 100_000, "most_clusters": 8, "most_columns": 100, "most_shapes": 2}
CALLS = [
    Call("xpcluster fit", partial(_fit, "auto", _MIXTURE), _values, **_TABLES),
    Call("xpcluster fit --method kmeans", partial(_fit, "kmeans", _KMEANS), _values, **_TABLES),
    Call(
        "xpcluster fit --over-time", _over_time, _values, 200_000, 6, most_columns=6, most_shapes=2, least_rows=10_000
    ),
    Call("xpcluster predict", _predict, _values, applies=True, **_TABLES),
    Call("xpcluster demo", _demo, most_shapes=1),
    Call("xpcluster quantize", _quantize, most_rows=500_000, most_clusters=32, most_columns=3, most_shapes=2),
]
