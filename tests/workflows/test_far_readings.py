"""Wild readings, slow sensors and overloads."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc


def test_the_second_level_of_a_slow_sensor_is_no_outlier():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["fast", "other"]).assign(slow=np.nan)
    frame.loc[::200, "slow"] = rng.normal(np.repeat([10, 60], [80, 20]), 0.1)
    assert xc.AutoCluster(2).fit(frame).summary_["wild"]["cells"] == 0
    frame.loc[200, "slow"] = 4321
    assert xc.AutoCluster(2).fit(frame).summary_["wild"]["columns"] == {"slow": 1}


@pytest.mark.parametrize("options", [{}, {"pca": None}, {"scale": "robust"}, {"distance": "manhattan"}])
def test_a_worse_fault_never_looks_milder(options):
    state = np.arange(600) % 2
    X = np.random.default_rng(0).normal(np.array([[20, 3, 50], [30, 1, 70]])[state], [0.5, 0.1, 1])
    model, faults = xc.AutoCluster(2, **options).fit(X), np.tile([31.0, 1, 70], (100, 1))
    faults[:, 0] *= [*np.linspace(1, 25, 98), 1e38, 1e300]
    rows = model.assess(faults).rows
    assert rows["wild"].iloc[[0, -1]].tolist() == [0, 1]
    assert (np.diff(rows["distance"]) > 0).all()
    assert np.isfinite(rows["distance"]).all()


def test_the_distance_of_a_wild_fitted_row_is_its_own_and_leaves_novelty_alone():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[5, 0] = 1e6
    rows = xc.AutoCluster(1, "kmeans", pca=None).fit(X).rows_
    assert rows["distance"][5] == pytest.approx(1e6 / np.delete(X[:, 0], 5).std(), rel=1e-5)
    assert 0.005 < rows["novel"].mean() < 0.02


@pytest.mark.parametrize("columns", [slice(None), slice(2)])
def test_pca_names_a_row_of_overloads(device, dtype, columns):
    X = np.random.default_rng(0).normal(size=(2000, 5)).astype(dtype)
    X[7, columns] = 9.9e37
    with pytest.raises(ValueError, match=r"9\.9e\+37, at row 7"):
        device.pca().fit(device.put(X))


def test_pca_takes_an_overload_in_one_column():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    X[7, 0] = 9.9e37
    expected = np.linalg.eigvalsh(np.cov(np.delete(X, 7, axis=0)[:, 1:].T))[::-1]
    np.testing.assert_allclose(xc.PCA().fit(X).explained_variance_[1:], expected, rtol=1e-2)


@pytest.mark.parametrize("options", [{}, {"method": "kmeans"}, {"over_time": True, "window": None}], ids=str)
def test_a_wild_reading_has_no_say_in_the_cluster(options):
    state = np.arange(600) // 100 % 2
    X = np.random.default_rng(0).normal(np.array([[20, 3], [40, 1]])[state], [0.1, 0.2])
    model, distances = xc.AutoCluster(2, **options).fit(X), []
    for reading in (480, 1e4, 1e300):
        rows, summary = model.assess(np.column_stack([np.full(600, reading), X[:, 1]]))
        assert (rows["cluster"] == model.labels_).all()
        assert summary["drift"]["columns"] == ["x0"]
        distances.append(rows["distance"][0])
    assert 10 < distances[0] < distances[1] < distances[2] < np.inf


@pytest.mark.parametrize("method", ["dbscan", "hdbscan", "spectral"])
def test_graph_methods_take_no_step_of_a_coarse_sensor_for_a_gap(method):
    X = np.round(np.random.default_rng(0).normal(20, 0.05, (900, 2)), 1)
    assert xc.AutoCluster(method=method).fit(X).n_clusters_ == 1
    state = np.arange(900) % 3
    assert adjusted_rand_score(state, xc.AutoCluster(method=method).fit(X + state[:, None]).labels_) > 0.99
