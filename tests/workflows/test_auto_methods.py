"""`AutoCluster` with each family of methods, and as a step of scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from oracle import host, same_partition
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import xpcluster as xc
from xpcluster.cli import main

STATE = np.repeat([0, 1, 2], [200, 150, 100])
X = 14 * np.eye(3, 4)[STATE] + np.random.default_rng(0).normal(size=(len(STATE), 4))
RINGS, RING = make_circles(600, noise=0.03, factor=0.4, random_state=0)


@pytest.mark.parametrize("pca", ["auto", None, 3])
@pytest.mark.parametrize("method", ["auto", "mixture"])
def test_mixtures_give_probabilities_and_survive_a_file(method, pca, tmp_path):
    model = xc.AutoCluster(method=method, pca=pca).fit(X)
    np.testing.assert_array_equal(model.labels_, STATE)
    assert model.rows_["probability"].between(0.999, 1).all()
    xc.save(model, tmp_path / "model.npz")
    pd.testing.assert_frame_equal(xc.load(tmp_path / "model.npz").assess(X).rows, model.rows_)


@pytest.mark.parametrize("method", ["auto", "mixture"])
def test_a_blind_row_s_probability_shows_the_doubt(method):
    model = xc.AutoCluster(3, method).fit(X)
    blind = X[STATE == 1].copy()
    blind[:, 1:3] = np.nan
    rows = model.assess(blind).rows
    assert set(rows["cluster"]) <= {1, 2}
    assert 0.5 < rows["probability"].median() < 0.75  # State 1 has three rows for every two of state 2.
    assert rows["distance"].mean() >= 0.95 * model.rows_["distance"][STATE == 1].mean()


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "auto"),
        ({"distance": "manhattan"}, "kmeans"),
        ({"criterion": "silhouette"}, "kmeans"),
        ({"criterion": "bic"}, "mixture"),
        ({"method": "kmeans", "criterion": "gap", "pca": 0.95}, "kmeans"),
    ],
    ids=str,
)
def test_options_bind(options, method):
    model = xc.AutoCluster(range(1, 7), **options).fit(X)
    assert model.summary_["method"] == method
    assert model.selection_.criterion == options.get("criterion", model.selection_.criterion)
    np.testing.assert_array_equal(model.labels_, STATE)


@pytest.mark.parametrize(
    ("method", "k"), [("hdbscan", "auto"), ("dbscan", "auto"), ("spectral", 2), ("spectral", "auto")]
)
def test_graph_methods_find_rings_and_survive_a_file(method, k, tmp_path):
    model = xc.AutoCluster(k, method).fit(RINGS)
    has_cluster = model.labels_ >= 0
    assert has_cluster.mean() > 0.95
    assert same_partition(model.labels_[has_cluster], RING[has_cluster])
    xc.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(xc.load(tmp_path / "model.npz").predict(RINGS), model.labels_)


def test_hdbscan_neither_splits_a_peak_nor_takes_it_for_noise():
    rng = np.random.default_rng(0)
    in_line = 10 * np.repeat(STATE, 3)[:, None] + rng.normal(size=(3 * len(STATE), 2))
    assert xc.AutoCluster(method="hdbscan").fit(in_line).n_clusters_ == 3
    assert (xc.AutoCluster(method="hdbscan").fit_predict(rng.normal(size=(600, 3))) == 0).mean() > 0.95


def test_a_mixture_finds_one_telling_column_among_ten():
    rows = np.random.default_rng(0).normal(size=(len(STATE), 10))
    rows[:, 0] += 10 * STATE
    np.testing.assert_array_equal(xc.AutoCluster(method="mixture").fit_predict(rows), STATE)


@pytest.mark.parametrize("method", ["hdbscan", "dbscan"])
def test_noise_is_told_apart_from_rows_with_no_readings(method, tmp_path, capsys):
    strays = np.array([[-2.5, 2.5], [2.5, 2.5], [2.5, -2.5]])
    pd.DataFrame(np.vstack([strays, np.full((2, 2), np.nan), RINGS]), columns=["a", "b"]).to_csv(
        tmp_path / "log.csv", index=False, na_rep="NA"
    )
    assert main(["fit", str(tmp_path / "log.csv"), "--method", method, "--out", str(tmp_path)]) == 0
    rows = pd.read_csv(tmp_path / "labels.csv")
    assert rows["cluster"][:5].tolist() == [-1] * 5
    assert rows["novel"][:5].tolist() == [True, True, True, False, False]
    for text in capsys.readouterr().out, (tmp_path / "report.html").read_text("utf-8"):
        assert "2 rows with no readings" in text
        assert f"{(rows['cluster'] < 0).sum() - 2} rows in no dense region" in text


def test_transform_and_score_equal_their_definitions(device):
    model = xc.AutoCluster(3, "kmeans", pca=None, backend=device.backend).fit(device.put(X))
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    distances = cdist(scaled, [scaled[model.rows_["cluster"] == c].mean(axis=0) for c in range(3)])
    np.testing.assert_allclose(host(model.transform(device.put(X))), distances, rtol=1e-6)
    own, other = np.sort(distances)[:, :2].T
    assert model.score(device.put(X)) == pytest.approx(np.mean(1 - own / other))


@pytest.mark.parametrize("options", [{}, {"method": "ward"}, {"over_time": True, "window": None}], ids=str)
def test_transform_follows_the_clusters_numbers(options):
    earlier = xc.AutoCluster(3, "kmeans").fit(X[150:])
    model = xc.AutoCluster(3, **options).fit(X, like=earlier)
    distances = model.set_output(transform="pandas").transform(X)
    assert list(distances) == ["cluster_0", "cluster_1", "cluster_2"]
    np.testing.assert_allclose(distances.to_numpy()[np.arange(len(X)), model.labels_], model.rows_["distance"])
    assert 0.5 < model.score(X) < 1


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_transform_judges_incomplete_rows_on_their_own_columns(method):
    model, rows = xc.AutoCluster(3, method).fit(X), X[::50].copy()
    rows[:, 0], rows[0] = np.nan, np.nan
    distances = model.transform(rows)
    assert np.isnan(distances[0]).all()
    np.testing.assert_array_equal(distances[1:].argmin(axis=1), STATE[::50][1:])
    with pytest.raises(ValueError, match="nothing to score"):
        model.score(rows[:1])


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_a_grid_search_finds_k_although_the_folds_follow_the_states(method):
    order = np.argsort(np.arange(len(X)) % 50 // 25, kind="stable")  # Each state comes twice.
    search = GridSearchCV(xc.AutoCluster(method=method), {"n_clusters": [1, 2, 3, 5]}, cv=4).fit(X[order])
    assert search.best_params_ == {"n_clusters": 3}


def test_as_a_step_of_a_pipeline():
    assert make_pipeline(xc.AutoCluster(), LogisticRegression()).fit(X, STATE).score(X, STATE) == 1


@pytest.mark.parametrize(("values", "k"), [([0, 1500], 2), ([0, 750, 1500], 3), ([20_000, 20_100, 20_200], 1)])
def test_set_points_are_states_but_a_sensor_s_steps_are_not(values, k):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.choice(values, 900), rng.normal(size=(900, 3))])
    assert xc.AutoCluster().fit(rows).n_clusters_ == k
