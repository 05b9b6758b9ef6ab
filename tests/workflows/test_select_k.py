import numpy as np
import pytest
from oracle import host
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

import xpcluster as xc
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.workflows.selection import select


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
def test_groups_stay_together(cv, monkeypatch):
    (X, _), groups, seen, run = mixture(3, 2, 200), np.array(list("abcde") * 43), [], select.run_trials
    monkeypatch.setattr(select, "run_trials", lambda *arguments: seen.extend(arguments[3]) or run(*arguments))
    assert xc.select_k(X, range(1, 6), random_state=0, cv=cv, groups=groups).best_k == 3
    assert len(seen) == 3
    assert not any(set(groups[train]) & set(groups[test]) for train, test in seen)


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
    assert "never peaks" in str(xc.select_k(har, random_state=0))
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
    ],
)
def test_refusals(parameters, message):
    with pytest.raises(ValueError, match=message):
        xc.select_k(np.eye(20), **parameters)


def test_two_near_clusters_count_beside_far_ones():
    centers = np.array([[0, 0], [10, 0], [900, 0], [0, 2000], [1500, 1700]])
    X = np.repeat(centers, [60, 90, 200, 100, 150], axis=0) + np.random.default_rng(0).normal(size=(600, 2))
    assert xc.select_k(X, range(1, 11), random_state=0).best_k == 5
