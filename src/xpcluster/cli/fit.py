"""The job behind `xpcluster fit` and `xpcluster demo`."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import xpcluster as xc
from xpcluster.backend.arrays import HostArray, spans, to_host
from xpcluster.backend.choice import Backend
from xpcluster.tables import read_matrix

_LISTED_CLUSTERS = 20


class Settings(NamedTuple):
    k: int
    pca: int | float | None
    backend: str
    seed: int
    method: str = "kmeans"


def run_file(path: Path, array: str | None, header: bool | None, settings: Settings, out: Path) -> None:
    if (out / "labels.csv").exists() and path.samefile(out / "labels.csv"):
        raise ValueError(f"{path} would be overwritten by the result; choose another --out.")
    _cluster(read_matrix(path, array, header), str(path), settings, out)


def run_demo(out: Path, backend: str) -> None:
    X, states = xc.datasets.make_sensor_data(random_state=0)
    k = int(states.max()) + 1
    labels = _cluster(X, "generated sensor readings", Settings(k, 0.95, backend, 0), out)
    matched = sum(np.bincount(states[labels == cluster], minlength=1).max() for cluster in range(k))
    print(f"Check     {matched / len(X):.1%} of rows are in a cluster led by their own machine state")


def _cluster(X: HostArray, source: str, settings: Settings, out: Path) -> HostArray:
    (n, d), (k, pca, _, seed, method), choice = X.shape, settings, Backend.parse(settings.backend)
    if k > n:
        raise ValueError(f"-k {k} is more than the {n} rows of {source}.")
    if isinstance(pca, int) and pca > min(n, d):
        raise ValueError(f"--pca {pca} is more than {source} allows: it has {n} rows and {d} columns.")
    place = choice.place_for(X, work=d / 2 + (6 * k if method in ("kmeans", "divisive") else n / 4))
    out.mkdir(parents=True, exist_ok=True)

    # One device for the whole job, and one copy to it.
    backend, kept = place.name + "+portable" * choice.portable, "none"
    scaler, model = xc.StandardScaler(backend=backend), _model(k, method, seed, backend)
    started = time.perf_counter()
    try:
        rows = scaler.fit_transform(place.put(X))
    except ValueError as error:
        raise ValueError(f"{source}: {error} Rows and columns count from 0.") from None
    if pca is not None:
        projection = xc.PCA(pca, backend=backend)
        rows = projection.fit_transform(rows)
        share = to_host(projection.explained_variance_ratio_).sum()
        kept = f"{projection.n_components_} of {d} components, with {share:.1%} of the variance"
    labels = to_host(model.fit_predict(rows))
    seconds = time.perf_counter() - started
    _write_labels(labels, out / "labels.csv")

    print(f"Data      {source}: {n:,} rows, {d:,} columns, standardised")
    print(f"PCA       {kept}")
    print(_describe(model, k, seed))
    for cluster, size in enumerate(np.bincount(labels, minlength=k)[:_LISTED_CLUSTERS]):
        print(f"{cluster:>12}  {size:>10,} rows  {size / n:6.1%}")
    if k > _LISTED_CLUSTERS:
        print(f"{'':11}and {k - _LISTED_CLUSTERS} more")
    print(f"Device    {model.device_}, {model.engine_} engine, {seconds:.2f} s")
    print(f"Wrote     {out / 'labels.csv'}")
    return labels


def _model(k: int, method: str, seed: int, backend: str) -> Any:
    if method == "kmeans":
        return xc.KMeans(k, random_state=seed, backend=backend)
    if method == "divisive":
        return xc.DivisiveClustering(k, random_state=seed, backend=backend)
    return xc.AgglomerativeClustering(k, method, backend=backend)


def _describe(model: Any, k: int, seed: int) -> str:
    if isinstance(model, xc.KMeans):
        return f"K-means   {k} clusters, inertia {model.inertia_:.7g}, iterations {model.n_iter_}, seed {seed}"
    if isinstance(model, xc.DivisiveClustering):
        return f"Divisive  {model.n_clusters_} clusters, clustering error {model.clustering_error_:.7g}, seed {seed}"
    return f"Tree      {model.n_clusters_} clusters, {model.linkage} linkage"


def _write_labels(labels: HostArray, path: Path) -> None:
    """An earlier file is replaced only by a whole new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="ascii", newline="") as file:
            file.write("row,cluster\n")
            for span in spans(len(labels), 1 << 16):
                file.writelines(f"{row},{label}\n" for row, label in enumerate(labels[span].tolist(), span.start))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
