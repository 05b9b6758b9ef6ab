"""The families of operations. To add one, write a function here and mark it with `@family`.

Each function gets hard rows, and a `Trial` that gives it the backend, times its calls and judges its results.
The right answers come from SciPy, scikit-learn and NumPy in float64, which share no arithmetic with the engines.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.signal import periodogram
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import kurtosis, multivariate_normal, zscore
from sklearn import cluster, metrics

import xpcluster as xc
from xpcluster.backend.arrays import HostArray
from xpcluster.check.trial import N_STATES, Trial
from xpcluster.rows.sources import Source


class Family(NamedTuple):
    name: str
    run: Callable[[HostArray, Trial], None]
    n_rows: int
    runs_on_gpu: bool


FAMILIES: list[Family] = []


def family(name: str, n_rows: int = 1200, runs_on_gpu: bool = True) -> Callable[[Callable[..., None]], None]:
    return lambda run: FAMILIES.append(Family(name, run, n_rows, runs_on_gpu))


@family("k-means")
def _kmeans(X: HostArray, trial: Trial) -> None:
    many = len(X) // 8
    for model in (xc.KMeans(N_STATES, random_state=0), xc.KMeans(many, init=X[:many], max_iter=5)):
        _judge_centers(X, trial.fit(model, X), trial)


@family("mini-batches")
def _mini_batches(X: HostArray, trial: Trial) -> None:
    _judge_centers(X, trial.fit(xc.MiniBatchKMeans(N_STATES, batch_size=len(X) // 4, random_state=0), X), trial)


@family("streams")
def _streams(X: HostArray, trial: Trial) -> None:
    _judge_centers(X, trial.fit(xc.KMeans(N_STATES, init=X[:N_STATES]), Source(X)), trial)


@family("scaler")
def _scaler(X: HostArray, trial: Trial) -> None:
    precise = X.astype(np.float64)
    found = trial.timed(trial.fit(xc.StandardScaler(), X).transform, X)
    trial.expect("the scaled values", found, (precise - precise.mean(axis=0)) / precise.std(axis=0), absolute=1e-5)


@family("PCA", n_rows=140_000)
def _pca(X: HostArray, trial: Trial) -> None:
    model, centered = trial.fit(xc.PCA(3), X), X - X.mean(axis=0, dtype=np.float64)
    variances = np.linalg.eigvalsh(centered.T @ centered / (len(X) - 1))[:-4:-1]
    trial.expect("the variances", model.explained_variance_, variances, relative=1e-4)
    expected = centered @ model.components_.T
    trial.expect("the projections", trial.timed(model.transform, X), expected, absolute=1e-5 * abs(expected).max())


@family("other distances")
def _other_distances(X: HostArray, trial: Trial) -> None:
    for ours, theirs in (("manhattan", "cityblock"), ("euclidean", "euclidean"), ("cosine", "cosine")):
        rows = X - X.mean(axis=0) if ours == "cosine" else X
        model = trial.fit(xc.GradientKMeans(N_STATES, ours, n_init=1, max_iter=10, random_state=0), rows)
        least = trial.expect_nearest(cdist(rows, model.cluster_centers_, theirs), model.labels_)
        trial.expect(f"the {ours} cost", model.cost_, least.sum())


@family("linkage", n_rows=2000)
def _linkage(X: HostArray, trial: Trial) -> None:
    _judge_trees(X, ("ward", "single", "average", "complete"), trial)


@family("linkage in order", n_rows=2000, runs_on_gpu=False)
def _linkage_in_order(X: HostArray, trial: Trial) -> None:
    _judge_trees(X, ("centroid", "median"), trial)
    tree = trial.call(xc.linkage, X[: len(X) // 8], "bhattacharyya")
    trial.expect("the validity of the Bhattacharyya tree", hierarchy.is_valid_linkage(tree), True)


@family("neighbours", n_rows=2000)
def _neighbors(X: HostArray, trial: Trial) -> None:
    """Narrow and wide rows are screened by different kernels."""
    for rows in (X[:, :3], X):
        model, queries = trial.fit(xc.NearestNeighbors(10), rows), rows[::8]
        distances = cdist(queries, rows)
        nearest = np.sort(distances)[:, :10]
        trial.expect("the distances to the nearest", trial.timed(model.kneighbors, queries)[0], nearest)
        radius = 1.0001 * nearest[:, -1].mean()
        counts = np.diff(trial.timed(model.radius_neighbors_graph, queries, radius).indptr)
        trial.expect("the counts within a radius", counts, (distances <= radius).sum(axis=1))


@family("divisive")
def _divisive(X: HostArray, trial: Trial) -> None:
    model = trial.fit(xc.DivisiveClustering(N_STATES, random_state=0), X)
    trial.expect("the clustering error", model.clustering_error_, _errors(X, model.labels_).mean())
    trial.expect("the predicted labels", trial.timed(model.predict, X), model.labels_)


@family("density")
def _density(X: HostArray, trial: Trial) -> None:
    distances = cdist(X, X)
    cores = np.sort(distances, axis=1)[:, 4]
    reachability = np.maximum(distances, np.maximum.outer(cores, cores))
    expected = hierarchy.linkage(reachability[np.triu_indices(len(X), 1)], "single")
    trial.expect("HDBSCAN's heights", trial.fit(xc.HDBSCAN(5), X).linkage_matrix_[:, 2], expected[:, 2])
    eps = float(cores.mean())
    model = trial.fit(xc.DBSCAN(eps, 5), X)
    trial.expect("DBSCAN's core rows", np.isin(np.arange(len(X)), model.core_sample_indices_), cores <= eps)
    labels = cluster.DBSCAN(eps, metric="precomputed").fit_predict(distances)
    agreement = metrics.adjusted_rand_score(labels[cores <= eps], model.labels_[cores <= eps])
    trial.expect("the agreement of DBSCAN's clusters", agreement, 1)
    trial.expect("the predicted labels", trial.timed(model.predict, X), model.labels_)


@family("spectral")
def _spectral(X: HostArray, trial: Trial) -> None:
    """One more cluster than states is asked for, so that an eigenvector must be found. It may split only one state."""
    labels = trial.fit(xc.SpectralClustering(N_STATES + 1, random_state=0), X).labels_
    trial.expect("the purity of the clusters", metrics.homogeneity_score(np.arange(len(X)) % N_STATES, labels), 1)


@family("scores", n_rows=2000)
def _scores(X: HostArray, trial: Trial) -> None:
    labels, centered = np.arange(len(X)) % N_STATES, X - X.mean(axis=0, dtype=np.float64)
    expected = metrics.silhouette_samples(cdist(X, X), labels, metric="precomputed")
    trial.expect("the silhouettes", trial.call(xc.metrics.silhouette_samples, X, labels), expected, absolute=1e-6)
    for name in ("calinski_harabasz_score", "davies_bouldin_score"):
        trial.expect(name, trial.call(getattr(xc.metrics, name), X, labels), getattr(metrics, name)(centered, labels))


@family("mixture")
def _mixture(X: HostArray, trial: Trial) -> None:
    model, precise = trial.fit(xc.GaussianMixture(N_STATES, means_init=X[:N_STATES]), X), X.astype(np.float64)
    means = [precise[state::N_STATES].mean(axis=0) for state in range(N_STATES)]
    trial.expect("the means", model.means_, means, relative=0, absolute=1e-6)
    components = zip(model.weights_, model.means_, model.covariances_, strict=True)
    scores = [np.log(weight) + multivariate_normal(mean, spread).logpdf(precise) for weight, mean, spread in components]
    trial.expect("the log-densities", trial.timed(model.score_samples, X), np.logaddexp.reduce(scores))
    # Rows of one state are in doubt between several components, so their probabilities are far from 0 and 1.
    rows = X[::N_STATES, :3]
    model = trial.fit(xc.GaussianMixture(3, "tied", tol=0.1, n_init=1, random_state=0), rows)
    scores = [multivariate_normal(mean, model.covariances_).logpdf(rows.astype(np.float64)) for mean in model.means_]
    expected = softmax(np.transpose(scores) + np.log(model.weights_), axis=1)
    trial.expect("the probabilities", trial.timed(model.predict_proba, rows), expected, absolute=1e-4)


@family("hidden Markov")
def _hidden_markov(X: HostArray, trial: Trial) -> None:
    model = trial.fit(xc.GaussianHMM(N_STATES, n_init=1, random_state=0), X)
    path = trial.timed(model.predict, X)
    trial.expect("the path", path, np.resize(path[:N_STATES], len(X)))
    # The states follow one another for certain, so only the emissions count.
    emitted = multivariate_normal(cov=model.covars_[0]).logpdf(X.astype(np.float64) - model.means_[path]).sum()
    trial.expect("the log-likelihood", trial.timed(model.score, X), emitted)
    rows = X[::N_STATES, :3]
    model = trial.fit(xc.GaussianHMM(3, n_init=1, n_iter=2, random_state=0), rows)
    expected = _state_probabilities(rows.astype(np.float64), model)
    trial.expect("the probabilities", trial.timed(model.predict_proba, rows), expected, absolute=1e-4)


@family("windows")
def _windows(X: HostArray, trial: Trial) -> None:
    size, signal = 40, X[:, :2]
    model = trial.fit(xc.WindowFeatures(size, step=size, features=["level", "spread", "shape"]), signal)
    found = pd.DataFrame(trial.timed(model.transform, signal), columns=model.get_feature_names_out(["a", "b"]))
    windows = signal[:, 1].astype(np.float64).reshape(-1, size)
    for name, feature in (("mean", np.mean), ("standard deviation", np.std), ("kurtosis", kurtosis)):
        trial.expect(f"the {name}", found[f"b {name}"], feature(windows, axis=1), relative=1e-5)
    model = trial.fit(xc.WindowFeatures(size, step=size, features=["frequency", "correlations"]), signal)
    found = trial.timed(model.transform, signal)
    frequencies, powers = periodogram(windows, window="hann")
    trial.expect("the dominant frequency", found[:, 1], frequencies[1 + powers[:, 1:].argmax(axis=1)])
    correlations = zscore(signal.astype(np.float64).reshape(-1, size, 2), axis=1).prod(axis=2).mean(axis=1)
    trial.expect("the correlation", found[:, 2], correlations, absolute=1e-6)


@family("states over time")
def _states_over_time(X: HostArray, trial: Trial) -> None:
    """The rows of each state are brought together, and one channel is dead across a change of state."""
    states = np.sort(np.arange(len(X)) % N_STATES)
    signal = X[np.argsort(np.arange(len(X)) % N_STATES, kind="stable"), :8]
    signal[len(X) // 3 : 2 * len(X) // 3, 0] = np.nan
    window = max(len(X) // 75, 4)
    for option in (None, window):
        model = trial.fit(xc.AutoCluster(over_time=True, window=option), signal)
        starts = xc.episodes(model.labels_)["start"]
        trial.expect("the number of episodes", len(starts), N_STATES)
        trial.expect("their starts", starts, np.searchsorted(states, range(N_STATES)), absolute=(option or 0) / 2)


@family("choosing K", n_rows=400)
def _choosing_k(X: HostArray, trial: Trial) -> None:
    selection = trial.call(xc.select_k, X, range(1, 2 * N_STATES), random_state=0, cv=2)
    trial.expect("the chosen K", selection.best_k, N_STATES)


@family("colours")
def _colors(X: HostArray, trial: Trial) -> None:
    image = (X[:, :3] * 40 % 256).astype(np.uint8)[:, None, :]
    result = trial.call(xc.quantize, image, 8, 0)
    trial.expect_nearest(cdist(image[:, 0], result.palette), result.indices[:, 0])


@family("tables")
def _tables(X: HostArray, trial: Trial) -> None:
    table = pd.DataFrame(X).add_prefix("sensor ")
    table.iloc[5, 3] = np.nan
    labels = trial.fit(xc.AutoCluster(), table).labels_
    trial.expect(
        "the agreement with the true states", metrics.adjusted_rand_score(np.arange(len(X)) % N_STATES, labels), 1
    )


@family("monitoring", n_rows=400)
def _monitoring(X: HostArray, trial: Trial) -> None:
    """Five rows get a fault in one column, and then all rows a shift in another."""
    table = pd.DataFrame(X[:, :8]).assign(time=pd.date_range("2026-01-05", periods=len(X), freq="min"))
    model = trial.fit(xc.AutoCluster(N_STATES, "kmeans"), table)
    first = len(X) // 2
    table.iloc[first : first + 5, 3] += 50
    alarms = trial.timed(model.assess, table).summary["alarms"]
    found = [(alarm["first_row"], alarm["n_rows"], alarm["column"]) for alarm in alarms]
    trial.require(f"the alarms are {found}, and not one for the five faulty rows", found == [(first, 5, "3")])
    table[5] += 200
    shifts = trial.timed(model.assess, table).summary["drift"]["shifts"]
    trial.expect("the drift", shifts.get("5", 0), 200, relative=0.01)


@family("promises", n_rows=400)
def _promises(X: HostArray, trial: Trial) -> None:
    """A seed gives the same bits twice, clusters are numbered by falling size, and the input is left as it was."""
    states = np.arange(len(X)) % N_STATES
    rows = X[np.arange(len(X)) < len(X) * (states + 2) / (N_STATES + 1), :16]
    original = rows.copy()
    results: dict[Any, str] = {
        xc.KMeans(N_STATES, random_state=0): "cluster_centers_",
        xc.GaussianMixture(N_STATES, "tied", n_init=1, random_state=0): "covariances_",
        xc.GaussianHMM(N_STATES, n_init=1, n_iter=3, random_state=0): "covars_",
        xc.DBSCAN(8): "labels_",
        xc.HDBSCAN(15): "probabilities_",
        xc.SpectralClustering(N_STATES + 1, random_state=0): "labels_",
    }
    for model, attribute in results.items():
        name = type(model).__name__
        first, second = (getattr(trial.fit(model, rows), attribute) for _ in range(2))
        trial.require(f"{name} gave other bits in a second fit", first.tobytes() == second.tobytes())
        labels = trial.timed(model.predict, rows)
        trial.require(f"{name} did not number by size", (np.diff(np.bincount(labels[labels >= 0])) <= 0).all())
        trial.require(f"{name} changed its input", np.array_equal(rows, original))


def _state_probabilities(X: HostArray, model: Any) -> HostArray:
    """The forward-backward algorithm, one row at a time."""
    states = zip(model.means_, model.covars_, strict=True)
    emissions = np.transpose([multivariate_normal(mean, covariance).pdf(X) for mean, covariance in states])
    forward = [model.startprob_ * emissions[0]]
    backward = [np.ones(len(model.startprob_))]
    for row in range(1, len(X)):
        forward.append(forward[-1] / forward[-1].sum() @ model.transmat_ * emissions[row])
        backward.append(model.transmat_ @ (backward[-1] / backward[-1].sum() * emissions[-row]))
    products = np.multiply(forward, backward[::-1])
    return products / products.sum(axis=1, keepdims=True)


def _judge_centers(X: HostArray, model: Any, trial: Trial) -> None:
    distances = cdist(X, model.cluster_centers_)
    trial.expect("the inertia", model.inertia_, (trial.expect_nearest(distances, model.labels_) ** 2).sum())
    trial.expect_nearest(distances, trial.timed(model.predict, X))
    trial.expect("the distances to the centres", trial.timed(model.transform, X), distances, relative=1e-5)


def _judge_trees(X: HostArray, methods: tuple[str, ...], trial: Trial) -> None:
    """Small trees are built by other kernels than large ones."""
    for rows in (X[: len(X) // 20], X):
        for method in methods:
            heights, expected = (
                trial.call(xc.linkage, rows, method)[:, 2],
                hierarchy.linkage(rows.astype(float), method),
            )
            trial.expect(f"the heights of {method} linkage", np.sort(heights), np.sort(expected[:, 2]))


def _errors(X: HostArray, labels: HostArray) -> HostArray:
    means = np.stack([X[labels == label].mean(axis=0, dtype=np.float64) for label in range(labels.max() + 1)])
    return np.linalg.norm(X - means[labels], axis=1)
