"""More than 2³¹ values: a distinct group at the very end must be found. Needs 10 GB on the CPU, 25 GB on a GPU."""

import numpy as np

import xpcluster as xc

ROWS, COLUMNS, GROUP = 8_400_000, 256, 5000


def check(xp, backend: str) -> None:
    X = xp.random.default_rng(0).random((ROWS, COLUMNS), dtype="float32")
    X[-GROUP:] += 10
    model = xc.KMeans(2, random_state=0, backend=backend).fit(X)
    found = int(model.labels_.sum()) == int(model.labels_[-GROUP:].sum()) == GROUP
    mean = float(xc.StandardScaler(backend=backend).fit(X).mean_.mean())
    side = float(xc.PCA(1, backend=backend).fit_transform(X)[-GROUP:].min())
    right = found and abs(mean - (0.5 + 10 * GROUP / ROWS)) < 1e-4 and side > 150
    print(f"{backend}: the last group is {'found' if right else 'NOT found'} by the scaler, PCA and k-means")
    if not right:
        raise SystemExit(1)


if __name__ == "__main__":
    check(np, "numpy")
    if xc.devices()[1].available:
        check(__import__("cupy"), "cupy")
