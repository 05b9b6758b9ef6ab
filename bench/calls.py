"""Each public call and its nearest peer, for `sweep.py`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster, decomposition, metrics, neighbors, pipeline, preprocessing
from sklearn.model_selection import GridSearchCV

import xpcluster as xc

LINKAGES = "single", "complete", "average", "weighted", "centroid", "median", "ward"


class Case(NamedTuple):
    X: Any
    training: Any  # a few rows, for calls that apply a model
    labels: np.ndarray
    k: int
    title: str


class Call(NamedTuple):
    name: str
    prepare: Callable  # from a case and a backend, our call and the peer's
    work: Callable = lambda n, d, k: 0  # 1 takes the peer a few seconds
    most_rows: int = 3_000_000
    most_clusters: int = 4096
    applies: bool = False

    @property
    def fewest_rows(self) -> int:
        return 1 if self.applies else 300


def _fitting(name, models, method="fit", **limits):
    def prepare(case, backend):
        return [partial(getattr(model, method), case.X) for model in models(case, backend)]

    return Call(name, prepare, **limits)


def _applying(name, models, method, **limits):
    def prepare(case, backend):
        fitted = [
            getattr(model, "partial_fit" if method == "partial_fit" else "fit")(case.training)
            for model in models(case, backend)
        ]
        X = fitted[0].transform(case.X) if method == "inverse_transform" else case.X
        return [partial(getattr(model, method), X) for model in fitted]

    return Call(f"{name}.{method}", prepare, applies=True, **limits)


def _score(name, peer, **limits):
    def prepare(case, backend):
        return partial(getattr(xc.metrics, name), case.X, case.labels, backend=backend), partial(
            peer, case.X, case.labels
        )

    return Call(name, prepare, **limits)


def _scalers(case, backend):
    return xc.StandardScaler(backend=backend), preprocessing.StandardScaler()


def _pcas(case, backend, peer=decomposition.PCA):
    count = min(case.k, case.X.shape[1])
    return xc.PCA(count, backend=backend), peer(count)


def _lloyds(case, backend, iterations=20):
    same = {"n_clusters": case.k, "init": np.asarray(case.training)[: case.k], "max_iter": iterations, "tol": 0}
    return xc.KMeans(**same, backend=backend), cluster.KMeans(**same)


def _with_k(ours, theirs, **options):
    return lambda case, backend: (ours(case.k, backend=backend, **options), theirs(case.k, **options))


def _against_ten_runs(case, backend):
    ours, peer = _kmeans(case, backend)
    return ours, peer.set_params(n_init=10)


def _gradient(case, backend, iterations=20):
    _, peer = _lloyds(case, backend, iterations)
    return xc.GradientKMeans(case.k, init=peer.init, max_iter=iterations, tol=0, backend=backend), peer


def _nearest_row(case, backend):
    ours = xc.AgglomerativeClustering(case.k, backend=backend).fit(case.training)
    return partial(ours.predict, case.X), partial(
        neighbors.KNeighborsClassifier(1).fit(case.training, ours.labels_).predict, case.X
    )


def _linkage(method, case, backend):
    return partial(xc.linkage, case.X, method, backend=backend), partial(hierarchy.linkage, case.X, method)


def _cut(case, backend):
    tree = xc.linkage(np.asarray(case.X)[:, :2])
    return partial(xc.cut, tree, case.k), partial(hierarchy.fcluster, tree, case.k, "maxclust")


def _between(case, backend):
    A, B = case.X[::2], case.X[1::2]
    return partial(xc.metrics.cluster_distance, A, B, "average", backend=backend), lambda: cdist(A, B).mean()


def _errors(X, labels):
    X = np.asarray(X)
    means = neighbors.NearestCentroid().fit(X, labels).centroids_
    return np.bincount(labels, metrics.pairwise.paired_euclidean_distances(X, means[labels])) / np.bincount(labels)


def _choose_k(case, backend):
    def silhouette(model, X):
        return metrics.silhouette_score(X, model.predict(X))

    search = GridSearchCV(cluster.KMeans(), {"n_clusters": range(2, 21)}, scoring=silhouette)
    return partial(xc.select_k, case.X, random_state=0, backend=backend), partial(search.fit, case.X)


def _whole_job(case, backend):
    steps = preprocessing.StandardScaler(), decomposition.PCA(0.95), cluster.KMeans(case.k, n_init=10, random_state=0)
    return xc.AutoCluster(case.k, "kmeans", pca=0.95, backend=backend), pipeline.make_pipeline(*steps)


def _classifier(case, backend):
    from sklearn.naive_bayes import GaussianNB

    def by_hand():
        labels = cluster.KMeans(case.k, n_init=10, random_state=0).fit_predict(case.X)
        return [GaussianNB().fit(case.X[labels == own], case.labels[labels == own]) for own in np.unique(labels)]

    ours = xc.ClusterwiseClassifier(xc.KMeans(case.k, random_state=0, backend=backend), GaussianNB())
    return partial(ours.fit, case.X, case.labels), by_hand


def _quantize(case, backend):
    values = np.resize(np.asarray(case.X)[:, :3], (len(case.X), 3))
    pixels = (255 * (values - values.min()) / np.ptp(values)).astype(np.uint8)
    peer = cluster.KMeans(case.k, random_state=0)
    return partial(xc.quantize, pixels[None], case.k, 0, backend=backend), partial(peer.fit, pixels.astype(np.float32))


def _passes(count):
    return lambda n, d, k: count * n * (d + 8) * (k + 8) / 5e10


def _pairs(n, d, k):
    return n * n * (d + 30) / 8e9


def _squares(n, d, k):
    return n * d * min(n, d) / 2e10


_kmeans = _with_k(xc.KMeans, cluster.KMeans, random_state=0)
_mini = _with_k(xc.MiniBatchKMeans, cluster.MiniBatchKMeans, random_state=0)
_divisive = _with_k(xc.DivisiveClustering, cluster.BisectingKMeans, random_state=0)
_one_step, _one_gradient_step = partial(_lloyds, iterations=1), partial(_gradient, iterations=1)
CALLS = [
    _fitting("StandardScaler.fit", _scalers),
    *(_applying("StandardScaler", _scalers, method) for method in ("transform", "inverse_transform", "partial_fit")),
    _fitting("PCA.fit", _pcas, work=_squares, most_clusters=200),
    *(
        _applying("PCA", _pcas, method, work=_passes(1), most_clusters=200)
        for method in ("transform", "inverse_transform")
    ),
    _applying(
        "PCA",
        partial(_pcas, peer=decomposition.IncrementalPCA),
        "partial_fit",
        work=lambda n, d, k: 20 * _squares(n + d, d, k),
        most_clusters=200,
    ),
    _fitting("KMeans.fit, the same 20 iterations", _lloyds, work=_passes(20)),
    _fitting(
        "KMeans.fit, refine=False",
        lambda case, backend: [
            model.set_params(**options)
            for model, options in zip(_kmeans(case, backend), ({"refine": False}, {}), strict=True)
        ],
        work=_passes(100),
    ),
    _fitting("KMeans.fit, the defaults, against one run", _kmeans, work=_passes(100)),
    _fitting("KMeans.fit, the defaults, against ten runs", _against_ten_runs, work=_passes(1000)),
    *(
        _applying("KMeans", _one_step, method, work=lambda n, d, k: max(_passes(1)(n, d, k), n * k / 5e7))
        for method in ("predict", "transform", "score")
    ),
    _fitting(
        "MiniBatchKMeans.fit",
        _mini,
        work=lambda n, d, k: _passes(50)(min(n, 20_000), d, k) + _passes(1)(n, d, k),
        most_rows=1_000_000,
    ),
    _applying("MiniBatchKMeans", _mini, "partial_fit", work=lambda n, d, k: _passes(2)(n + 40 * k, d, k)),
    _fitting("GradientKMeans.fit, the same 20 iterations", _gradient, work=_passes(20)),
    _applying("GradientKMeans", _one_gradient_step, "predict", work=_passes(1)),
    *(Call(f"linkage, {method}", partial(_linkage, method), _pairs, 12_000) for method in LINKAGES),
    Call("cut", _cut, most_rows=100_000),
    _fitting(
        "AgglomerativeClustering.fit",
        _with_k(xc.AgglomerativeClustering, cluster.AgglomerativeClustering),
        work=_pairs,
        most_rows=12_000,
    ),
    Call(
        "AgglomerativeClustering.predict",
        _nearest_row,
        lambda n, d, k: _passes(4)(n + k, d, k + 150),
        1_000_000,
        applies=True,
    ),
    _fitting(
        "DivisiveClustering.fit", _divisive, work=lambda n, d, k: n * (d + 30) * np.log2(k) / 1e8, most_clusters=512
    ),
    _applying(
        "DivisiveClustering",
        _divisive,
        "predict",
        work=lambda n, d, k: (n + 20 * k) * (d + 30) * np.log2(k) / 3e8,
        most_clusters=512,
    ),
    _score(
        "silhouette_score", metrics.silhouette_score, work=lambda n, d, k: n * n * (d + 300) / 1e11, most_rows=20_000
    ),
    _score("calinski_harabasz_score", metrics.calinski_harabasz_score, work=lambda n, d, k: n * k / 2e9),
    _score("davies_bouldin_score", metrics.davies_bouldin_score, work=lambda n, d, k: n * k / 2e9),
    _score("scatter_ratio", metrics.calinski_harabasz_score, work=lambda n, d, k: n * k / 2e9),
    _score("cluster_error", _errors, work=lambda n, d, k: n * k / 2e9),
    Call("cluster_distance", _between, _pairs, 20_000),
    Call("select_k", _choose_k, lambda n, d, k: n * (d + 30) / 1e6, 10_000, 20),
    _fitting(
        "AutoCluster.fit",
        _whole_job,
        work=lambda n, d, k: _passes(1000)(n, d, k) + 5 * _squares(n, d, k),
        most_rows=300_000,
        most_clusters=64,
    ),
    _applying("AutoCluster", _whole_job, "predict", work=lambda n, d, k: _passes(1)(n + 3000, d, d), most_clusters=64),
    Call("ClusterwiseClassifier.fit", _classifier, _passes(1000), 300_000, 32),
    Call("quantize", _quantize, lambda n, d, k: _passes(200)(n, 3, k), most_clusters=256),
]
