import numpy as np
import pandas as pd
import pytest
from oracle import host
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, metrics
from sklearn import mixture as mixtures
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.compose import make_column_transformer
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import xpcluster as xc
from xpcluster.backend.arrays import Place
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.mixture.estimator import GaussianMixture


def mixture(k, d, n=600, seed=0):
    """Clusters of unequal size, at least 12 deviations apart."""
    rng = np.random.default_rng(seed)
    centers = max((rng.normal(size=(k, d)) for _ in range(30)), key=lambda centers: pdist(centers).min())
    shares = rng.uniform(1, 5, k)
    labels = np.concatenate([rng.choice(k, n, p=shares / shares.sum()), np.repeat(np.arange(k), 5)])
    return centers[labels] * max(12, 2 * d**0.5) / pdist(centers).min() + rng.normal(size=(len(labels), d)), labels


@pytest.mark.parametrize(("k", "d"), [(2, 2), (20, 2), (7, 3), (13, 10), (19, 50), (2, 561), (11, 561)])
def test_the_planted_k_is_found(k, d):
    X, labels = mixture(k, d)
    result = xc.select_k(X, random_state=0)
    assert (result.best_k, result.has_structure, result.at_end_of_range) == (k, True, k == 20)
    assert metrics.adjusted_rand_score(labels, result.model.labels_) == 1
    assert k not in result.runners_up
    assert list(result.scores.index) == list(range(1, 21))
    assert np.isfinite(result.scores.loc[2:].to_numpy()).all()


@pytest.mark.parametrize("d", [1, 2, 8, 100])
@pytest.mark.parametrize("shape", ["uniform", "stretched"])
def test_no_structure(d, shape):
    rng = np.random.default_rng(d)
    X = (
        rng.random((800, d))
        if shape == "uniform"
        else rng.normal(size=(800, d)) * np.geomspace(20, 1, d) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    )
    result = xc.select_k(X, range(1, 11), random_state=0)
    assert (result.best_k, result.has_structure, result.model.n_clusters) == (1, False, 1)
    assert "no cluster structure" in str(result)


@pytest.mark.heavy
def test_on_every_device(device):
    X, labels = mixture(3, 4, 100)
    result = xc.select_k(device.put(X), range(1, 6), random_state=0, cv=3, backend=device.backend)
    assert (result.best_k, result.model.engine_) == (3, device.engine)
    assert metrics.adjusted_rand_score(labels, host(result.model.labels_)) == 1


@pytest.mark.parametrize(
    "criterion", ["silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio", "stability"]
)
def test_other_criteria(criterion):
    X = np.repeat(12 * np.eye(5), [60, 80, 100, 120, 140], axis=0) + np.random.default_rng(0).normal(size=(500, 5))
    assert xc.select_k(X, range(1, 10), criterion, random_state=0).best_k == 5


@pytest.mark.parametrize(
    "estimator",
    [
        xc.GradientKMeans(distance="manhattan"),
        xc.GradientKMeans(distance="cosine"),
        xc.AgglomerativeClustering(),
        xc.AgglomerativeClustering(linkage="average", metric="manhattan", distance_threshold=1),
        xc.DivisiveClustering(),
    ],
    ids=str,
)
def test_other_estimators(estimator):
    X = np.repeat(15 * np.eye(4, 6), [50, 70, 90, 110], axis=0) + np.random.default_rng(0).normal(size=(320, 6))
    result = xc.select_k(X, range(1, 9), random_state=0, estimator=estimator)
    assert (result.best_k, type(result.model), len(set(result.model.labels_))) == (4, type(estimator), 4)
    assert not hasattr(estimator, "labels_")


def test_scores_are_those_of_the_held_out_rows():
    (X, labels), folds = mixture(3, 4, 300), np.arange(315) % 3
    scores = xc.select_k(X, [3], random_state=0, cv=PredefinedSplit(folds)).scores.loc[3]
    errors = [
        cdist(X[folds == f], [X[(folds != f) & (labels == g)].mean(0) for g in range(3)], "sqeuclidean").min(1).mean()
        for f in range(3)
    ]
    assert scores[["error", "error_spread", "stability"]].tolist() == pytest.approx(
        [np.mean(errors), np.std(errors, ddof=1) / 3**0.5, 1]
    )
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        expected = [getattr(metrics, f"{name}_score")(X[folds == f], labels[folds == f]) for f in range(3)]
        assert scores[name] == pytest.approx(np.mean(expected))
    assert adjusted_rand(labels, folds // 2 + labels // 2) == pytest.approx(
        metrics.adjusted_rand_score(labels, folds // 2 + labels // 2)
    )


@pytest.mark.parametrize("cv", [3, 0.3])
def test_groups_stay_together(cv):
    (X, _), groups, fitted = mixture(3, 2, 200), np.array(list("abcde") * 43), []

    class Recording(cluster.KMeans):
        def fit(self, rows):
            fitted.append(np.isin(X[:, 0], rows[:, 0]))
            return super().fit(rows)

    assert xc.select_k(X, range(1, 6), random_state=0, cv=cv, groups=groups, estimator=Recording()).best_k == 3
    training = {tuple(is_used) for is_used in fitted if is_used.any() and not is_used.all()}
    assert 2 <= len(training) <= 3
    assert not any(set(groups[np.array(is_used)]) & set(groups[~np.array(is_used)]) for is_used in training)


def test_limits_are_stated():
    X, _ = mixture(12, 5)
    short = xc.select_k(X, range(1, 6), random_state=0, max_rows=400)
    assert (short.best_k, short.at_end_of_range, short.n_rows_used, len(short.model.labels_)) == (5, True, 400, len(X))
    assert "end of the range" in str(short)
    assert "sample of 400" in str(short)
    X[7, 2] = 1e9
    assert (wild := xc.select_k(X, random_state=0)).best_k == 12
    assert "row 7." in str(wild)


def test_few_rows_repeats_and_units():
    assert "K above 8" in str(xc.select_k(np.arange(10.0)[:, None], range(1, 10**12), random_state=0))
    assert xc.select_k(np.repeat([[2.0], [7], [9]], 10, axis=0), random_state=0).best_k == 3
    assert xc.select_k(np.ones((30, 2)), random_state=0).best_k == 1
    X, _ = mixture(4, 3, 200)
    first, *others = (xc.select_k(X * factor, range(2, 8), random_state=0).scores["gap"] for factor in (1, 1, 2.0**-40))
    np.testing.assert_allclose(others, [first, first], rtol=1e-9)


def test_real_sets(har, data_file):
    assert "never peaks" in str(xc.select_k(har, criterion="gap", random_state=0))
    for name, k in (("sipu_s1", 15), ("sipu_s4", 15), ("sipu_unbalance", 8), ("fcps_hepta", 7)):
        assert xc.select_k(np.load(data_file(f"suite/{name}.npz"))["X"], random_state=0).best_k == k


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ks": 5}, "ks must list"),
        ({"ks": []}, "empty"),
        ({"ks": [0, 1]}, "Each of ks"),
        ({"ks": [50]}, "only 16 rows"),
        ({"criterion": "elbow"}, "criterion must be"),
        ({"cv": 1}, "cv must be"),
        ({"groups": [0] * 20}, "at least 2 different"),
        ({"estimator": xc.PCA()}, "estimator must be"),
        ({"estimator": make_pipeline(xc.PCA())}, "estimator must be"),
        ({"estimator": cluster.DBSCAN()}, "DBSCAN has no parameter n_clusters or n_components"),
        ({"estimator": cluster.SpectralClustering(affinity="precomputed")}, "precomputed"),
        ({"criterion": "bic"}, "needs an estimator with a likelihood"),
        ({"resolution": [1, 2]}, "resolution must be"),
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        xc.select_k(np.eye(20), **parameters)


def test_two_near_clusters_count_beside_far_ones():
    centers = np.array([[0, 0], [10, 0], [900, 0], [0, 2000], [1500, 1700]])
    X = np.repeat(centers, [60, 90, 200, 100, 150], axis=0) + np.random.default_rng(0).normal(size=(600, 2))
    assert xc.select_k(X, range(1, 11), random_state=0).best_k == 5


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("n_noise", [1, 10, 20])
@pytest.mark.parametrize(("share", "offset"), [(0.5, 10), (0.1, 30)])
def test_two_states_beside_noise_sensors(share, offset, n_noise, seed):
    rng = np.random.default_rng(seed)
    X, is_off = rng.normal(size=(2000, 1 + n_noise)), rng.random(2000) < share
    X[is_off, 0] += offset
    result = xc.select_k(standardized(X), range(1, 9), random_state=seed)
    assert (result.best_k, result.levels) == (2, [2])
    assert metrics.adjusted_rand_score(is_off, result.model.labels_) > 0.95
    assert np.mean(result.model.labels_) <= 0.5  # The larger cluster comes first.


def test_a_lone_sensor_doubles_the_states_and_both_levels_are_named():
    rng = np.random.default_rng(0)
    loads, is_faulty = rng.integers(3, size=1000), rng.random(1000) < 0.2
    X = np.column_stack([loads[:, None] * rng.uniform(3, 6, 30), 33 * is_faulty]) + rng.normal(size=(1000, 31))
    result = xc.select_k(standardized(X), range(1, 11), random_state=0)
    assert (result.best_k, result.levels, result.runners_up[0]) == (6, [3, 6], 3)
    assert "3 and 6 clusters" in str(result)
    assert metrics.adjusted_rand_score(2 * loads + is_faulty, result.model.labels_) == 1


@pytest.mark.parametrize("d", [1, 3])
def test_the_steps_of_a_coarse_sensor_are_not_clusters(d):
    X = np.round(np.random.default_rng(d).normal(5, 0.05, (1000, d)), 1)
    result = xc.select_k(standardized(X).astype(np.float32), range(1, 9), random_state=0)
    assert (result.best_k, result.has_structure, result.levels) == (1, False, [])
    assert "even steps" in str(result)
    assert xc.select_k(X, range(1, 9), random_state=0, resolution=None).best_k > 1
    pca = xc.PCA().fit(X)
    assert xc.select_k(pca.transform(X), range(1, 9), random_state=0, resolution=0.1 * pca.components_.T).best_k == 1


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_column_that_flickers_by_one_step_adds_no_cluster(share):
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=1000)
    clear = np.array([[0, 0, 0], [10, 5, -8], [-5, 12, 6]])[states] + rng.normal(size=(1000, 3))
    result = xc.select_k(standardized(np.column_stack([clear, rng.random(1000) < share])), range(1, 9), random_state=0)
    assert result.best_k == 3
    assert metrics.adjusted_rand_score(states, result.model.labels_) > 0.95


@pytest.mark.parametrize("draw", ["exponential", "lognormal", "laplace"])
def test_one_skewed_or_heavy_tailed_cloud_is_one_cluster(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(2000, 2))
    assert xc.select_k(standardized(X), random_state=0).best_k == 1


def test_real_sensors(data_file):
    bearings, motion = np.load(data_file("windows/cwru.npz")), np.load(data_file("signals/hapt.npz"))
    result = xc.select_k(standardized(bearings["X"]), random_state=0)
    assert 9 <= result.best_k <= 11
    assert metrics.adjusted_rand_score(bearings["y"], result.model.labels_) > 0.9
    assert xc.select_k(standardized(bearings["X"]), criterion="gap", random_state=0).best_k == 2
    samples = motion["X"][np.isin(motion["recording"], np.unique(motion["recording"])[:10])]
    assert xc.select_k(standardized(samples), range(1, 7), random_state=0).has_structure


def test_the_default_and_the_gap_judge_the_same_fits():
    X = np.round(mixture(3, 2, 200)[0])
    default, gap = (xc.select_k(X, range(1, 6), criterion, 0).scores for criterion in ("auto", "gap"))
    pd.testing.assert_frame_equal(default.drop(columns=["modes", "modes_spread"]), gap)


FOUR_STATES = np.repeat(np.arange(4), [50, 70, 90, 110])
FOUR_CLUSTERS = 15 * np.eye(4, 5)[FOUR_STATES] + np.random.default_rng(0).normal(size=(320, 5))


@pytest.mark.parametrize(
    "estimator",
    [
        xc.MiniBatchKMeans(),
        GaussianMixture(),
        GaussianMixture(covariance_type="tied"),
        cluster.KMeans(),
        cluster.AgglomerativeClustering(None, distance_threshold=1),
        cluster.Birch(),
        mixtures.GaussianMixture(covariance_type="diag"),
        make_pipeline(StandardScaler(), xc.PCA(3), xc.KMeans()),
        make_pipeline(xc.StandardScaler(), cluster.AgglomerativeClustering()),
    ],
    ids=lambda estimator: f"{type(estimator).__module__}.{type(estimator).__name__}",
)
def test_any_clusterer(estimator):
    result = xc.select_k(FOUR_CLUSTERS, range(1, 7), random_state=np.random.default_rng(0), estimator=estimator, cv=3)
    assert (result.best_k, type(result.model)) == (4, type(estimator))
    model = result.model
    labels = model.predict(FOUR_CLUSTERS) if hasattr(model, "predict") else model.fit_predict(FOUR_CLUSTERS)
    assert metrics.adjusted_rand_score(FOUR_STATES, labels) == 1
    assert not hasattr(estimator, "n_features_in_")


def test_a_pipeline_may_take_a_table_with_text():
    frame = pd.DataFrame(FOUR_CLUSTERS, columns=list("abcde")).assign(site="north")
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), list("abcd"))), xc.KMeans())
    result = xc.select_k(frame, range(1, 7), random_state=0, estimator=pipeline)
    assert metrics.adjusted_rand_score(FOUR_STATES, result.model.predict(frame)) == 1


@pytest.mark.heavy
def test_a_foreign_clusterer_gets_arrays_on_their_own_device(device):
    X, seen = device.put(FOUR_CLUSTERS[::2]), set()

    class Foreign(ClusterMixin, BaseEstimator):
        """It has no `predict`, and its labels start at 10."""

        def __init__(self, n_clusters=2):
            self.n_clusters = n_clusters

        def fit(self, rows):
            seen.add((type(rows), Place.of(rows).name))
            self.labels_ = 10 + cluster.AgglomerativeClustering(self.n_clusters).fit_predict(host(rows))
            return self

    assert xc.select_k(X, range(1, 6), random_state=0, estimator=Foreign(), cv=2).best_k == 4
    assert seen == {(type(X), Place.of(X).name)}


@pytest.mark.parametrize("cls", [GaussianMixture, mixtures.GaussianMixture])
def test_a_mixture_is_scored_by_its_likelihood(cls):
    folds = np.arange(320) % 3
    result = xc.select_k(FOUR_CLUSTERS, range(1, 7), "bic", 0, estimator=cls(), cv=PredefinedSplit(folds))
    assert (result.best_k, result.model.n_components, result.criterion) == (4, 4, "bic")
    expected = []
    for fold in range(3):
        train, test = FOUR_CLUSTERS[folds != fold], FOUR_CLUSTERS[folds == fold]
        oracle = mixtures.GaussianMixture(4, n_init=3, random_state=0).fit(train)
        expected.append([-oracle.score(test), oracle.bic(train)])
    np.testing.assert_allclose(result.scores.loc[4, ["error", "bic"]], np.mean(expected, axis=0), rtol=1e-4)


@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_a_mixture_finds_one_cluster_in_noise(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(800, 3))
    assert xc.select_k(X, range(1, 7), random_state=0, estimator=GaussianMixture()).best_k == 1
