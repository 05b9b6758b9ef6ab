"""What DBSCAN, HDBSCAN and spectral clustering have in common."""

import numpy as np
import pytest
from oracle import blobs
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpcluster as xc
from xpcluster.density.defaults import dbscan_defaults, hdbscan_defaults
from xpcluster.spectral.defaults import spectral_defaults

MODELS = [xc.DBSCAN(1.0), xc.HDBSCAN(store_centers="both"), xc.SpectralClustering(3, random_state=0)]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([xc.DBSCAN(), xc.HDBSCAN(), xc.SpectralClustering()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model", [*MODELS, xc.DBSCAN(1e-9), xc.HDBSCAN(80, store_centers="both"), xc.HDBSCAN(metric="mahalanobis")], ids=str
)
def test_a_saved_model_predicts_the_same(model, tmp_path):
    X = blobs(120, 2, 3, apart=4)
    model = clone(model).fit(X[:90])
    xc.save(model, tmp_path / "model.npz")
    loaded = xc.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.labels_, model.predict(X[:90]))


@each_model
def test_bad_rows_are_named(model):
    X = blobs(30, 2, 2)
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3, column 1"):
        clone(model).fit(X)
    with pytest.raises(ValueError, match="row 3, column 1"):
        clone(model).fit(X[4:]).predict(X)
    X[3] = 0
    with pytest.raises(ValueError, match="undefined at row 3"):
        clone(model).set_params(metric="cosine").fit(X)


@each_model
def test_too_many_rows_are_refused(model):
    X = np.zeros((2_000_000, 1), np.float32)
    with xc.memory_limit("200MB"), pytest.raises(MemoryError, match=r"needs [\d,]+ bytes.*Fit a sample"):
        clone(model).fit(X)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (xc.DBSCAN(0), "eps"),
        (xc.DBSCAN(metric_params={"w": 1}), "metric_params"),
        (xc.HDBSCAN(1), "min_cluster_size"),
        (xc.HDBSCAN(5, 31), "min_samples"),
        (xc.HDBSCAN(cluster_selection_method="best"), "cluster_selection_method"),
        (xc.HDBSCAN(store_centers="mean"), "store_centers"),
        (xc.SpectralClustering(31), "n_clusters"),
        (xc.SpectralClustering(2, 1), "n_neighbors"),
        (xc.SpectralClustering(affinity="rbf"), "affinity"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(blobs(30, 2, 2))


@pytest.mark.parametrize("n", [60, 1500])
def test_the_defaults_find_clear_states(n):
    states = np.arange(n) % 3
    X = 1000 * (np.random.default_rng(0).normal(size=(n, 4)) + 12 * np.eye(4)[states])
    for model in (
        xc.DBSCAN(**dbscan_defaults(X)),
        xc.HDBSCAN(**hdbscan_defaults(n)),
        xc.SpectralClustering(3, **spectral_defaults(n)),
    ):
        assert adjusted_rand_score(states, model.fit_predict(X)) > 0.95
