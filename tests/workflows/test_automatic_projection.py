"""`StructurePCA` is PCA, but keeps the columns that hold structure."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import xpcluster as xc
from xpcluster.backend.arrays import to_host
from xpcluster.workflows.automatic import StructurePCA


def beside_thirty_that_agree(column):
    rng = np.random.default_rng(0)
    X = np.column_stack([10 * rng.integers(3, size=(len(column), 1)) + rng.normal(size=(len(column), 30)), column])
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("n_jumped", [20, 120])
def test_a_lone_sensor_is_kept(device, n_jumped):
    X = beside_thirty_that_agree(np.random.default_rng(1).normal(size=600) + 33 * (np.arange(600) < n_jumped))
    model = StructurePCA(backend=device.backend)
    scores = model.fit_transform(device.put(X))
    axes = to_host(model.components_)
    assert (PCA(0.95).fit(X).n_components_, model.n_components_, model.added_columns_) == (1, 2, [30])
    np.testing.assert_allclose(axes @ axes.T, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(to_host(model.inverse_transform(scores))[:, 30], X[:, 30], atol=1e-9)
    np.testing.assert_allclose(to_host(model.explained_variance_), to_host(scores).var(axis=0, ddof=1))
    left_out = X.var(axis=0, ddof=1).sum() - to_host(model.explained_variance_).sum()
    assert model.noise_variance_ == pytest.approx(left_out / 29)


@pytest.mark.parametrize("kind", ["normal", "lognormal", "poisson"])
def test_without_such_a_column_it_is_pca(kind):
    X = beside_thirty_that_agree(getattr(np.random.default_rng(1), kind)(size=600))
    model = StructurePCA().fit(X)
    assert model.added_columns_ == []
    np.testing.assert_allclose(model.components_, PCA(0.95).fit(X).components_, atol=1e-9)


def test_it_can_be_saved_and_does_not_offer_partial_fit(tmp_path):
    X = beside_thirty_that_agree(np.random.default_rng(1).normal(size=300) + 33 * (np.arange(300) < 60))
    model = StructurePCA().fit(X)
    xc.save(model, tmp_path / "model.xpc")
    loaded = xc.load(tmp_path / "model.xpc")
    assert loaded.added_columns_ == [30]
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    assert not hasattr(model, "partial_fit")
