"""Each public call and its nearest peer, for `sweep.py`. A new call goes last, so that the others keep their shapes."""

from functools import partial

import command_calls
import model_calls
import numpy as np
from pairing import Call, applying, fitting, pairs, passes, squares
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster, decomposition, metrics, neighbors, pipeline, preprocessing
from sklearn.model_selection import GridSearchCV

import xpcluster as xc

LINKAGES = "single", "complete", "average", "weighted", "centroid", "median", "ward"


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


_kmeans = _with_k(xc.KMeans, cluster.KMeans, random_state=0)
_mini = _with_k(xc.MiniBatchKMeans, cluster.MiniBatchKMeans, random_state=0)
_divisive = _with_k(xc.DivisiveClustering, cluster.BisectingKMeans, random_state=0)
_one_step, _one_gradient_step = partial(_lloyds, iterations=1), partial(_gradient, iterations=1)
CALLS = [
    fitting("StandardScaler.fit", _scalers),
    *(applying("StandardScaler", _scalers, method) for method in ("transform", "inverse_transform", "partial_fit")),
    fitting("PCA.fit", _pcas, work=squares, most_clusters=200),
    *(
        applying("PCA", _pcas, method, work=passes(1), most_clusters=200)
        for method in ("transform", "inverse_transform")
    ),
    applying(
        "PCA",
        partial(_pcas, peer=decomposition.IncrementalPCA),
        "partial_fit",
        work=lambda n, d, k: 20 * squares(n + d, d, k),
        most_clusters=200,
    ),
    fitting("KMeans.fit, the same 20 iterations", _lloyds, work=passes(20)),
    fitting(
        "KMeans.fit, refine=False",
        lambda case, backend: [
            model.set_params(**options)
            for model, options in zip(_kmeans(case, backend), ({"refine": False}, {}), strict=True)
        ],
        work=passes(100),
    ),
    fitting("KMeans.fit, the defaults, against one run", _kmeans, work=passes(100)),
    fitting("KMeans.fit, the defaults, against ten runs", _against_ten_runs, work=passes(1000)),
    *(
        applying("KMeans", _one_step, method, work=lambda n, d, k: max(passes(1)(n, d, k), n * k / 5e7))
        for method in ("predict", "transform", "score")
    ),
    fitting(
        "MiniBatchKMeans.fit",
        _mini,
        work=lambda n, d, k: passes(50)(min(n, 20_000), d, k) + passes(1)(n, d, k),
        most_rows=1_000_000,
    ),
    applying("MiniBatchKMeans", _mini, "partial_fit", work=lambda n, d, k: passes(2)(n + 40 * k, d, k)),
    fitting("GradientKMeans.fit, the same 20 iterations", _gradient, work=passes(20)),
    applying("GradientKMeans", _one_gradient_step, "predict", work=passes(1)),
    *(Call(f"linkage, {method}", partial(_linkage, method), pairs, 12_000) for method in LINKAGES),
    Call("cut", _cut, most_rows=100_000),
    fitting(
        "AgglomerativeClustering.fit",
        _with_k(xc.AgglomerativeClustering, cluster.AgglomerativeClustering),
        work=pairs,
        most_rows=12_000,
    ),
    Call(
        "AgglomerativeClustering.predict",
        _nearest_row,
        lambda n, d, k: passes(4)(n + k, d, k + 150),
        1_000_000,
        applies=True,
    ),
    fitting(
        "DivisiveClustering.fit", _divisive, work=lambda n, d, k: n * (d + 30) * np.log2(k) / 1e8, most_clusters=512
    ),
    applying(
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
    Call("cluster_distance", _between, pairs, 20_000),
    Call("select_k", _choose_k, lambda n, d, k: n * (d + 30) / 1e6, 10_000, 20),
    fitting(
        "AutoCluster.fit, k-means",
        _whole_job,
        work=lambda n, d, k: passes(1000)(n, d, k) + 5 * squares(n, d, k),
        most_rows=300_000,
        most_clusters=64,
    ),
    applying("AutoCluster", _whole_job, "predict", work=lambda n, d, k: passes(1)(n + 3000, d, d), most_clusters=64),
    Call("ClusterwiseClassifier.fit", _classifier, passes(1000), 300_000, 32),
    Call("quantize", _quantize, lambda n, d, k: passes(200)(n, 3, k), most_clusters=256),
    *model_calls.CALLS,
    *command_calls.CALLS,
]
