"""Start long jobs, say when each is under way, and what came of it. Run by test_harmless.py."""

import os
import signal
import tempfile

import numpy as np
from threadpoolctl import threadpool_info

import xpcluster as xc
from xpcluster.cli import main
from xpcluster.runtime.progress import Progress

X = np.random.default_rng(0).random((400_000, 24), np.float32)
JOBS = (
    lambda X: xc.KMeans(len(X) // 50, init="random", n_init=1 + len(X) // 400, random_state=0).fit(X).labels_,
    lambda X: xc.GradientKMeans(len(X) // 50, "l1", init="random", n_init=len(X) // 99, random_state=0).fit(X).labels_,
    lambda X: xc.linkage(X, "ward"),
    lambda X: xc.linkage(X, "single", "manhattan"),
    lambda X: xc.DivisiveClustering(len(X) // 20, random_state=0).fit(X).labels_,
    lambda X: xc.metrics.silhouette_samples(X, np.arange(len(X)) % 3),
    lambda X: xc.select_k(X, range(1, 4), random_state=0, cv=2 + len(X) // 1000).scores.to_numpy(),
    lambda X: xc.GaussianMixture(2, n_init=1 + len(X) // 400, random_state=0).fit(X).means_,
    lambda X: xc.GaussianHMM(2, n_init=1 + len(X) // 400, random_state=0).fit(X).means_,
    lambda X: xc.WindowFeatures(len(X) // 10, step=1).fit_transform(X),
    lambda X: xc.NearestNeighbors().fit(X).kneighbors()[1],
    lambda X: xc.HDBSCAN().fit(X).labels_,
    lambda X: xc.SpectralClustering(2, random_state=0).fit(X).labels_,
)  # fmt: skip


def announce_once(*_):
    Progress.show = show
    print("running", flush=True)


signal.signal(signal.SIGINT, signal.default_int_handler)
show = Progress.show
for job in JOBS:
    before = job(X[:100]).tobytes(), threadpool_info()  # compiles, too
    try:
        Progress.show = announce_once
        job(X)
    except KeyboardInterrupt:
        print(
            "stopped, and works", "as before" if (job(X[:100]).tobytes(), threadpool_info()) == before else "otherwise"
        )

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    np.save("a.npy", X)
    xc.AutoCluster(2, "ward", pca=None).fit(X[:100].repeat(2, axis=0))
    Progress.show = announce_once
    status = main(["fit", "a.npy", "-k", "2", "--method", "ward", "--pca", "none", "--out", "out"])
    print("the command gave", status, "and wrote", sorted(set(os.listdir()) - {"a.npy"}))
