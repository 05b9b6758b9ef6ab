"""Each library's public call for each job. A peer that is not installed is left out.

A contender yields its name, the call to time, and perhaps a function from that call's result to its
centres and labels, or to its cost.
"""

from importlib.util import find_spec

import numpy as np
from sklearn import cluster, decomposition, preprocessing

import xpcluster as xc


def backend_of(X) -> str:
    return "numpy" if isinstance(X, np.ndarray) else "cupy"


def _fitted(model):
    return model.cluster_centers_, model.labels_


def lloyd(X, start, most_iterations, portable=False):
    """Ours runs first; if it converges early, the peers are given as few iterations.

    The portable engine is held to scikit-learn's default algorithm alone.
    """
    k, backend = len(start), backend_of(X) + "+portable" * portable
    ours = xc.KMeans(k, init=start, max_iter=most_iterations, tol=0, backend=backend, progress=False)
    iterations = ours.fit(X).n_iter_
    yield f"xpcluster, {iterations} iterations", lambda: ours.fit(X), _fitted
    same = {"n_clusters": k, "init": start, "n_init": 1, "max_iter": iterations, "tol": 0}
    if isinstance(X, np.ndarray):
        yield "scikit-learn Lloyd", lambda: cluster.KMeans(**same).fit(X), _fitted
        if portable:
            return
        yield "scikit-learn Elkan", lambda: cluster.KMeans(**same, algorithm="elkan").fit(X), _fitted
        if find_spec("sklearnex"):
            from sklearnex.cluster import KMeans as IntelKMeans

            yield "scikit-learn-intelex", lambda: IntelKMeans(**same).fit(X), _fitted
        if find_spec("faiss") and X.dtype == np.float32:
            yield "faiss", lambda: _faiss(X, start, iterations), lambda result: result
        if find_spec("superkmeans") and X.dtype == np.float32:
            yield "superkmeans", lambda: _superkmeans(X, k, iterations), lambda result: result
        return
    if find_spec("flashlib"):
        yield _flashlib(X, start, iterations, half=True)
        yield _flashlib(X, start, iterations, half=False)
    if find_spec("cuml"):
        from cuml.cluster import KMeans as RapidsKMeans

        yield "cuML", lambda: RapidsKMeans(**{**same, "tol": 1e-30}).fit(X), _fitted


def _faiss(X, start, iterations, **options):
    import faiss

    model = faiss.Kmeans(X.shape[1], len(start), niter=iterations, max_points_per_centroid=len(X), **options)
    model.train(X, init_centroids=start)
    return model.centroids, model.assign(X)[1]


def _superkmeans(X, k, iterations):
    """It takes no start, and draws random rows of its own. Its defaults would sample the rows and stop early."""
    from superkmeans import SuperKMeans

    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
    model = SuperKMeans(k, X.shape[1], hierarchical=False, iters=iterations, early_termination=False, **every_row)
    centers = model.train(X)
    assign = model.assign_training_points if k > 256 else model.assign  # With fewer centres it cannot prune, and warns.
    return centers, assign(X, centers).astype(np.intp)


def _flashlib(X, start, iterations, half):
    import cupy
    import torch
    from flashlib import flash_kmeans

    (k, d), rows, first = start.shape, torch.as_tensor(X, device="cuda"), torch.as_tensor(start, device="cuda")
    if half:  # its fastest form; the conversion is not timed
        rows, first = (torch.nn.functional.pad(array.half(), (0, -d % 64)) for array in (rows, first))

    def read(result):
        # Its labels lag its centres by a step, so ask it for those of the final centres.
        labels = flash_kmeans(rows, k, max_iters=1, init_centroids=result[1].clone())[0]
        return cupy.asarray(result[1][:, :d].float()), cupy.asarray(labels)

    name = "FlashLib float16" if half else "FlashLib float32"
    return name, lambda: flash_kmeans(rows, k, max_iters=iterations, init_centroids=first.clone()), read


def gradient(distance):
    def entries(X, k):
        start = random_rows(X, k)
        ours = xc.GradientKMeans(k, distance, init=start, backend=backend_of(X), progress=False)
        iterations = ours.fit(X).n_iter_

        def cost(centers):
            return float(ours.distance_.value(X[:, None], centers).min(axis=1).sum())

        yield "xpcluster", lambda: ours.fit(X), lambda model: model.cost_
        if distance == "sqeuclidean":
            plain = xc.KMeans(k, init=start, backend=backend_of(X), progress=False)
            yield "our own KMeans", lambda: plain.fit(X), lambda model: model.inertia_
        elif distance == "cosine" and isinstance(X, np.ndarray) and find_spec("faiss"):
            yield (
                "faiss spherical",
                lambda: _faiss(*map(preprocessing.normalize, (X, start)), iterations, spherical=True)[0],
                cost,
            )
        elif distance == "manhattan" and isinstance(X, np.ndarray) and find_spec("pyclustering"):
            from pyclustering.cluster.kmedians import kmedians
            from pyclustering.utils.metric import distance_metric, type_metric

            metric = distance_metric(type_metric.MANHATTAN)
            yield "pyclustering", lambda: kmedians(X, start, metric=metric).process().get_medians(), cost

    return entries


def random_rows(X, k):
    return X[np.random.default_rng(0).choice(len(X), k, replace=False).tolist()]


def default_fit(X, k):
    yield "xpcluster", lambda: xc.KMeans(k, random_state=0, backend=backend_of(X), progress=False).fit(X), _fitted
    if isinstance(X, np.ndarray):
        yield "scikit-learn, ten restarts", lambda: cluster.KMeans(k, n_init=10, random_state=0).fit(X), _fitted


def seeding(X, k):
    """There is no public call for our start alone, so ours also pays for one iteration and its labels."""
    ours = xc.KMeans(k, max_iter=1, refine=False, random_state=0, backend=backend_of(X), progress=False)
    yield "xpcluster, with 1 iteration", lambda: ours.fit(X), None
    if isinstance(X, np.ndarray):
        yield "scikit-learn", lambda: cluster.kmeans_plusplus(X, k, random_state=0), None


def scaler_then_pca(X, count):
    backend = backend_of(X)
    yield (
        "xpcluster",
        lambda: xc.PCA(count, backend=backend).fit(xc.StandardScaler(backend=backend).fit_transform(X)),
        None,
    )
    if backend == "numpy":
        yield (
            "scikit-learn",
            lambda: decomposition.PCA(count).fit(preprocessing.StandardScaler().fit_transform(X)),
            None,
        )
    elif find_spec("flashlib"):
        import torch
        from flashlib import flash_pca, flash_standard_scaler

        rows = torch.as_tensor(X, device="cuda")
        yield "FlashLib", lambda: flash_pca(flash_standard_scaler(rows)[0], count), None


def pca(X, count):
    yield "xpcluster", lambda: xc.PCA(count, backend=backend_of(X), progress=False).fit_transform(X), None
    if isinstance(X, np.ndarray):
        yield "scikit-learn", lambda: decomposition.PCA(count, random_state=0).fit_transform(X), None
