"""The sweep's calls for mixtures, states over time, neighbours, density, the default analysis and model files."""

import pickle
from functools import partial
from importlib.util import find_spec

import joblib
import numpy as np
import pandas as pd
from hmmlearn import hmm
from pairing import Call, lasting_states, new_folder, pairs, passes, squares
from plain_windows import STEP, WINDOW, plain_numpy
from sklearn import cluster, decomposition, mixture, neighbors, pipeline, preprocessing

import xpcluster as xc

_ITERATIONS = 10
_NEIGHBORS = 10
_MOST_COMPONENTS = 16


def _mixtures(case, backend, covariance_type):
    """Both start from the same rows, and run for the same iterations."""
    X = np.asarray(case.training)
    precisions = np.tile(1 / X.var(axis=0), (case.k, 1))
    same = {
        "n_components": case.k,
        "covariance_type": covariance_type,
        "weights_init": np.full(case.k, 1 / case.k),
        "means_init": X[: case.k],
        "precisions_init": precisions if covariance_type == "diag" else np.stack(list(map(np.diag, precisions))),
        "reg_covar": 1e-2,  # With its default, scikit-learn can fail on float32 rows.
        "max_iter": _ITERATIONS,
        "tol": 0,
    }
    return xc.GaussianMixture(**same, backend=backend), mixture.GaussianMixture(**same)


def _fit_mixture(covariance_type, case, backend):
    return [partial(model.fit, case.X) for model in _mixtures(case, backend, covariance_type)]


def _apply_mixture(method, case, backend):
    return [partial(getattr(model.fit(case.training), method), case.X) for model in _mixtures(case, backend, "full")]


def _markov_models(case, backend):
    """For each library, a function that makes a model with the same parameters."""
    X = np.asarray(case.training, np.float64)

    def make(kind, **settings):
        model = kind(case.k, "diag", n_iter=_ITERATIONS, tol=-np.inf, init_params="", **settings)
        model.n_features = X.shape[1]
        model.startprob_ = np.full(case.k, 1 / case.k)
        model.transmat_ = 0.9 * np.eye(case.k) + 0.1 / case.k
        model.means_ = X[: case.k].copy()
        model.covars_ = np.tile(X.var(axis=0), (case.k, 1))
        return model

    return partial(make, xc.GaussianHMM, backend=backend), partial(make, hmm.GaussianHMM, implementation="scaling")


def _in_time(case):
    order = lasting_states(case)
    return case.X.iloc[order].reset_index(drop=True) if isinstance(case.X, pd.DataFrame) else case.X[order]


def _fit_markov(case, backend):
    X = _in_time(case)
    return [lambda make=make: make().fit(X) for make in _markov_models(case, backend)]


def _apply_markov(method, case, backend):
    ours, peer = (make() for make in _markov_models(case, backend))
    ours.set_params(n_iter=1, params="").fit(case.training)  # This only marks the model as fitted.
    return [partial(getattr(model, method), _in_time(case)) for model in (ours, peer)]


def _windows(case, backend):
    ours = xc.WindowFeatures(WINDOW, STEP, log_scale=True, backend=backend)
    return partial(ours.fit_transform, case.X), lambda: plain_numpy(np.asarray(case.X))


def _episodes(case, backend):
    labels = case.labels[lasting_states(case)]
    times = pd.date_range("2026-01-05", periods=len(labels), freq="s")

    def with_pandas():
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        edges = times[starts].append(times[-1:] + times.freq)
        frame = pd.DataFrame({"state": labels[starts], "start": edges[:-1], "end": edges[1:]})
        return frame.assign(duration=frame["end"] - frame["start"])

    return partial(xc.episodes, labels, times), with_pandas


def _nearest(case, backend):
    models = xc.NearestNeighbors(_NEIGHBORS, backend=backend), neighbors.NearestNeighbors(n_neighbors=_NEIGHBORS)
    for model in models:
        yield lambda model=model: model.fit(case.X).kneighbors(case.X)
    if find_spec("faiss") and np.asarray(case.X).dtype == np.float32 and len(case.X) <= 30_000:
        import faiss

        yield lambda: faiss.knn(*[np.ascontiguousarray(case.X)] * 2, _NEIGHBORS)


def _typical_radius(case):
    """The median distance to the tenth neighbour."""
    X = np.asarray(case.X)
    return float(np.median(xc.NearestNeighbors(_NEIGHBORS + 1).fit(X).kneighbors(X[:300])[0][:, -1]))


def _within_radius(case, backend):
    radius = _typical_radius(case)
    models = xc.NearestNeighbors(radius=radius, backend=backend), neighbors.NearestNeighbors(radius=radius)
    return [lambda model=model: model.fit(case.X).radius_neighbors(case.X) for model in models]


def _dbscan(case, backend):
    eps = _typical_radius(case)
    yield partial(xc.DBSCAN(eps, _NEIGHBORS, backend=backend).fit, case.X)
    yield partial(cluster.DBSCAN(eps, min_samples=_NEIGHBORS).fit, case.X)
    if find_spec("dbscan") and case.X.shape[1] <= 8:  # Its grid is slow with more columns.
        from dbscan import DBSCAN

        yield lambda: DBSCAN(np.ascontiguousarray(case.X, np.float64), eps=eps, min_samples=_NEIGHBORS)


def _hdbscan(case, backend):
    yield partial(xc.HDBSCAN(25, _NEIGHBORS, backend=backend).fit, case.X)
    yield partial(cluster.HDBSCAN(25, _NEIGHBORS, copy=True).fit, case.X)
    if find_spec("fast_hdbscan") and case.X.shape[1] <= 30:  # With more columns its search is approximate.
        import fast_hdbscan

        peer = fast_hdbscan.HDBSCAN(min_cluster_size=25, min_samples=_NEIGHBORS - 1)  # It does not count the row.
        peer.fit(np.ascontiguousarray(case.training))  # It compiles at its first call, and takes only C order.
        yield lambda: peer.fit(np.ascontiguousarray(case.X))


def _spectral(case, backend):
    same = {"n_clusters": case.k, "n_neighbors": _NEIGHBORS, "affinity": "nearest_neighbors", "random_state": 0}
    models = xc.SpectralClustering(**same, backend=backend), cluster.SpectralClustering(**same)
    return [partial(model.fit, case.X) for model in models]


def _mixture_pipeline(k):
    steps = preprocessing.StandardScaler(), decomposition.PCA(0.95)
    return pipeline.make_pipeline(*steps, mixture.GaussianMixture(k, reg_covar=1e-3, random_state=0))


def _default_analysis(case, backend):
    def choose_by_bic():
        Z = _mixture_pipeline(1)[:-1].fit_transform(case.X)
        models = [_mixture_pipeline(k)[-1].fit(Z) for k in range(1, 21)]
        return min(models, key=lambda model: model.bic(Z)).predict_proba(Z)

    return partial(xc.AutoCluster(backend=backend).fit, case.X), choose_by_bic


def _states_over_time(case, backend):
    signal, _ = xc.datasets.make_signal(*case.X.shape, case.k, random_state=0)

    def by_hand():
        Z = _mixture_pipeline(1)[:-1].fit_transform(plain_numpy(signal))
        return hmm.GaussianHMM(case.k, "tied", n_iter=100, random_state=0).fit(Z).predict(Z)

    return partial(xc.AutoCluster(case.k, over_time=True, window=WINDOW, backend=backend).fit, signal), by_hand


def _analyses(case, backend, rows):
    return xc.AutoCluster(case.k, backend=backend).fit(rows), _mixture_pipeline(case.k).fit(rows)


def _assess(case, backend):
    ours, peer = _analyses(case, backend, case.training)

    def by_hand():
        Z = peer[:-1].transform(case.X)
        shares, densities = peer[-1].predict_proba(Z), peer[-1].score_samples(Z)
        rows = pd.DataFrame({"cluster": shares.argmax(axis=1), "probability": shares.max(axis=1), "novelty": densities})
        return rows, rows["cluster"].value_counts(), np.mean(case.X, axis=0)

    return partial(ours.assess, case.X), by_hand


def _kmeans_models(case, backend):
    same = {"n_clusters": case.k, "init": np.asarray(case.training)[: case.k], "max_iter": 1}
    return xc.KMeans(**same, backend=backend).fit(case.X), cluster.KMeans(**same).fit(case.X)


def _saving(models, case, backend):
    (ours, peer), folder = models(case, backend), new_folder()
    return (
        partial(xc.save, ours, folder / "model.npz"),
        partial(joblib.dump, peer, folder / "model.joblib"),
        lambda: (folder / "model.pickle").write_bytes(pickle.dumps(peer)),
    )


def _loading(models, case, backend):
    save, dump, write_pickle = _saving(models, case, backend)
    save(), dump(), write_pickle()
    folder = save.args[1].parent
    return (
        partial(xc.load, folder / "model.npz"),
        partial(joblib.load, folder / "model.joblib"),
        lambda: pickle.loads((folder / "model.pickle").read_bytes()),
    )


def _full_passes(count):
    """The work of passes over full covariance matrices."""
    return lambda n, d, k: count * (n + 3 * d + 300) * (d + 8) * (d + 30) * k / 2e10


def _markov_passes(count):
    return lambda n, d, k: count * n * k * (d + k + 20) / 5e8


_FEW = {"most_clusters": _MOST_COMPONENTS, "most_columns": 200}
_SAVED = {"KMeans": _kmeans_models, "AutoCluster": lambda case, backend: _analyses(case, backend, case.X)}
_APPLYING = "predict", "predict_proba", "score"
CALLS = [
    Call("GaussianMixture.fit, full", partial(_fit_mixture, "full"), _full_passes(40), 300_000, **_FEW),
    Call("GaussianMixture.fit, diagonal", partial(_fit_mixture, "diag"), passes(200), 300_000, **_FEW),
    *(
        Call(f"GaussianMixture.{name}", partial(_apply_mixture, name), _full_passes(4), 1_000_000, applies=True, **_FEW)
        for name in _APPLYING
    ),
    Call("GaussianHMM.fit", _fit_markov, _markov_passes(_ITERATIONS), 300_000, **_FEW),
    *(
        Call(f"GaussianHMM.{name}", partial(_apply_markov, name), _markov_passes(2), 1_000_000, applies=True, **_FEW)
        for name in _APPLYING
    ),
    Call("WindowFeatures", _windows, lambda n, d, k: n * d / 3e6, 1_000_000, most_columns=32),
    Call("episodes", _episodes, most_clusters=_MOST_COMPONENTS, most_columns=2),
    Call("NearestNeighbors.kneighbors", _nearest, lambda n, d, k: pairs(n, d, k) / 4, 50_000),
    Call("NearestNeighbors.radius_neighbors", _within_radius, lambda n, d, k: pairs(n, d, k) / 4, 50_000),
    Call("DBSCAN.fit", _dbscan, lambda n, d, k: pairs(n, d, k) / 4, 50_000),
    Call("HDBSCAN.fit", _hdbscan, lambda n, d, k: 4 * pairs(n, d, k), 12_000),
    Call("SpectralClustering.fit", _spectral, lambda n, d, k: 4 * pairs(n, d, k), 5000, _MOST_COMPONENTS),
    Call("AutoCluster.fit, the defaults", _default_analysis, lambda n, d, k: n * (d + 20) / 3e5, 10_000, **_FEW),
    Call(
        "AutoCluster.fit, over time",
        _states_over_time,
        lambda n, d, k: n * d / 1e6,
        300_000,
        most_clusters=6,
        most_columns=6,
        least_rows=10_000,
    ),
    Call("AutoCluster.assess", _assess, _full_passes(8), 1_000_000, applies=True, **_FEW),
    *(
        Call(f"{verb}, {name}", partial(prepare, models), lambda n, d, k: 20 * squares(n, d, k), 100_000, **_FEW)
        for name, models in _SAVED.items()
        for verb, prepare in (("save", _saving), ("load", _loading))
    ),
]
