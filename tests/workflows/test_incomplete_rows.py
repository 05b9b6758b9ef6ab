"""A row with missing readings is judged on the columns that it has."""

import numpy as np
import pandas as pd
import pytest
from oracle import same_partition
from sklearn.cluster import DBSCAN

import xpcluster as xc

STATE = np.arange(600) % 3
IN_LINE = np.array([[0, 20, 0], [12, 0, 10], [24, 10, 20]])  # Each column tells the states apart.
ONE_EACH = 14 * np.eye(3)  # The first column cannot tell state 1 from state 2.
METHODS = ["auto", "mixture", "kmeans", "ward", "divisive", "average", DBSCAN(eps=0.6)]


def table(centers, seed=0):
    return centers[STATE] + np.random.default_rng(seed).normal(size=(len(STATE), centers.shape[1]))


def some_rows(share, seed=1):
    return np.random.default_rng(seed).random(len(STATE)) < share


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("centers", [IN_LINE, ONE_EACH], ids=["in line", "one each"])
def test_an_outage_makes_no_cluster(centers, seed):
    X, is_out = table(centers, seed), some_rows(0.3, seed + 10)
    X[is_out, 1:] = np.nan
    model = xc.AutoCluster(range(1, 8)).fit(X)
    is_decided = ~is_out | (STATE == 0) | (centers is IN_LINE)
    assert model.n_clusters_ == 3
    assert same_partition(model.labels_[is_decided], STATE[is_decided])
    assert model.rows_["novel"][is_out].mean() < 0.03


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_an_outage_with_any_method(method):
    X = table(IN_LINE)
    X[some_rows(0.3), 1:] = np.nan
    model = xc.AutoCluster(3 if isinstance(method, str) else "auto", method).fit(X)
    assert same_partition(model.labels_, STATE)
    pd.testing.assert_frame_equal(model.assess(X).rows, model.rows_)


def test_gaps_in_a_column_that_the_others_cannot_predict():
    X = np.column_stack([table(IN_LINE)[:, 0], 15 * some_rows(0.5, 3) + np.random.default_rng(4).normal(size=600)])
    expected = 2 * STATE + (X[:, 1] > 7)
    X[is_out := some_rows(0.3), 1] = np.nan
    model = xc.AutoCluster(range(1, 11)).fit(X)
    assert model.n_clusters_ == 6
    assert same_partition(model.labels_[~is_out], expected[~is_out])


def test_a_state_in_which_one_sensor_never_reads_stays_whole():
    X = table(np.array([[0, 0], [12, 0], [24, 30]]))
    X[STATE == 1, 1] = np.nan
    assert same_partition(xc.AutoCluster(range(1, 8)).fit_predict(X), STATE)


def test_no_row_is_complete():
    X = table(IN_LINE)
    X[np.arange(600), np.random.default_rng(2).integers(3, size=600)] = np.nan
    assert same_partition(xc.AutoCluster(range(1, 8)).fit_predict(X), STATE)


@pytest.mark.parametrize("distance", [None, "manhattan"])
def test_the_cluster_is_the_nearest_in_the_columns_that_the_row_has(distance):
    model = xc.AutoCluster(3, "kmeans", distance=distance, scale="none", pca=None).fit(table(IN_LINE))
    rng = np.random.default_rng(1)
    new = rng.uniform(0, 22, (200, 3))
    new[np.arange(200), rng.integers(3, size=200)] = np.nan
    gaps = np.abs(new[:, None] - model.model_.cluster_centers_) ** (1 if distance else 2)
    np.testing.assert_array_equal(model.predict(new), np.nansum(gaps, axis=2).argmin(axis=1))


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_a_blind_row_never_looks_more_typical_than_a_complete_one(method):
    centers = np.array([[0, 0, 0], [0, 14, 14], [14, 7, 7]])
    model = xc.AutoCluster(3 if isinstance(method, str) else "auto", method).fit(table(centers))
    complete = table(centers, 1)[STATE < 2]
    blind = np.where([True, False, False], complete, np.nan)
    seen, unseen = model.assess(complete).rows.dropna(), model.assess(blind).rows.dropna()
    assert unseen["distance"].min() > seen["distance"].max()
    assert unseen["margin"].max() < 0.1 * seen["margin"].min()


@pytest.mark.parametrize("options", [{}, {"pca": None}, {"distance": "manhattan"}, {"method": "ward"}], ids=str)
def test_gaps_neither_hide_a_fault_nor_invent_one(options):
    rng = np.random.default_rng(0)
    centers, loadings = 6 * rng.normal(size=(3, 20)), rng.normal(size=(2, 20))

    def rows(seed):
        return table(centers, seed) * 0.3 + 0.7 * centers[STATE] + rng.normal(size=(600, 2)) @ loadings / 2

    model, new = xc.AutoCluster(3, **options).fit(rows(0)), rows(1)
    incomplete = np.where(np.arange(20) < 12, new, np.nan)
    healthy = model.assess(incomplete).rows
    assert healthy["novel"].mean() < 0.05
    assert healthy["distance"].mean() > 0.97 * model.assess(new).rows["distance"].mean()
    incomplete[:, :3] += 3 * new[:, :3].std(axis=0)
    assert model.assess(incomplete).rows["novel"].all()
