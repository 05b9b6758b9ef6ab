"""Mean final inertia of the default fit, as a share of scikit-learn's. Takes the folder with har_train.npz."""

import sys
from pathlib import Path

import numpy as np
from inputs import make_rows
from sklearn.cluster import KMeans

import xpcluster as xc

SEEDS = range(8)
JOBS = [("HAR", 7352, 561, 6), ("HAR", 7352, 561, 256), ("HAR", 7352, 8, 500), ("HAR-shaped", 30_000, 32, 1024)]

if __name__ == "__main__":
    for data, n, d, k in JOBS:
        X = make_rows(data, n, d, "float64", np, Path(sys.argv[1]))
        ours, theirs = ([kind(k, random_state=seed).fit(X).inertia_ for seed in SEEDS] for kind in (xc.KMeans, KMeans))
        print(f"| {data} {n:,} × {d}, K={k} | {np.mean(ours) / np.mean(theirs):.4f} |", flush=True)
