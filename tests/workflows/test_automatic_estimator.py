"""`MergedMixture` as an estimator: its input, its options, and how it measures rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import xpcluster as xc
from xpcluster.backend.arrays import Place, to_host
from xpcluster.workflows.automatic import MergedMixture

Y = np.repeat([2, 0, 1], [30, 50, 40])
X = 12 * np.eye(3, 8)[Y] + np.random.default_rng(0).normal(size=(120, 8))
MISSING = np.random.default_rng(1).random(X.shape) < 0.05


@pytest.fixture(scope="module")
def model():
    return MergedMixture().fit(X)


def test_every_device_gives_the_same_answer(device, model):
    rows = device.put(X)
    own = MergedMixture(backend=device.backend).fit(rows)
    assert Place.of(own.labels_) == device.place
    np.testing.assert_array_equal(to_host(own.labels_), Y)
    np.testing.assert_array_equal(to_host(own.predict(rows)), Y)
    np.testing.assert_allclose(to_host(own.cluster_centers_), [X[k == Y].mean(axis=0) for k in range(3)])
    for name in "predict_proba", "distances":
        found = to_host(getattr(own, name)(rows, MISSING))
        np.testing.assert_allclose(found, getattr(model, name)(X, MISSING), atol=1e-6)


@pytest.mark.parametrize("kind", ["file", "dask"])
def test_streamed_and_dask_rows(kind, model, tmp_path):
    if kind == "file":
        np.save(tmp_path / "rows.npy", X)
        rows = tmp_path / "rows.npy"
    else:
        rows = pytest.importorskip("dask.array").from_array(X, chunks=(50, 8))
    own = MergedMixture().fit(rows)
    np.testing.assert_array_equal(to_host(own.labels_), Y)
    np.testing.assert_allclose(own.cluster_centers_, model.cluster_centers_)
    np.testing.assert_allclose(to_host(own.distances(rows, MISSING)), model.distances(X, MISSING))


def test_a_seed_repeats_and_units_do_not_matter(model):
    pd.testing.assert_frame_equal(MergedMixture().fit(X).evidence_, model.evidence_, check_exact=True)
    for rows in X * 1e-9, X * 1e9, (X + 1000).astype(np.float32):
        other = MergedMixture().fit(rows)
        np.testing.assert_array_equal(other.labels_, Y)
        np.testing.assert_allclose(other.distances(rows), model.distances(X), rtol=0.01)


@pytest.mark.parametrize(("n_clusters", "k"), [(1, 1), (2, 2), (5, 5), (70, 70), (range(2, 9), 3), ([1, 2], 2)])
def test_n_clusters_binds(n_clusters, k):
    own = MergedMixture(n_clusters).fit(X)
    sizes = np.bincount(own.labels_)
    assert own.n_clusters_ == len(sizes) == k
    assert (np.diff(sizes) <= 0).all()


def test_rows_with_missing_cells_get_the_marginal_probabilities(model):
    gaussians = model.gaussians_
    axes, factor = gaussians.axes, gaussians.precision_factor
    assert len(axes) < 8
    covariance = axes.T @ np.linalg.inv(factor @ factor.T) @ axes
    covariance += gaussians.residual_variance * (np.eye(8) - axes.T @ axes)
    present, rows = np.arange(8) >= 2, (X - gaussians.origin) * gaussians.column_factors
    marginal = multivariate_normal(cov=covariance[np.ix_(present, present)])
    scores = [marginal.logpdf((rows - mean)[:, present]) for mean in gaussians.means @ axes]
    expected = softmax(np.transpose(scores) + np.log(gaussians.weights), axis=1) @ np.eye(3)[gaussians.clusters]
    mask = np.tile(~present, (len(X), 1))
    found = model.predict_proba(np.where(mask, np.nan, X), mask)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert 0.3 < found[Y == 0, 0].mean() < 0.8  # Only the missing columns tell clusters 0 and 1 apart.
    assert model.distances(X, mask).min(axis=1).mean() >= 0.95 * model.distances(X).min(axis=1).mean()


def test_a_row_with_no_readings_gets_the_clusters_shares(model):
    np.testing.assert_allclose(model.predict_proba(X[:1], np.ones((1, 8), bool)), [np.bincount(Y) / len(Y)])


def test_distance_grows_with_a_reading(model):
    rows = model.cluster_centers_[0] + np.outer([5, 10, 100, 1e6], np.eye(8)[0])
    assert (np.diff(model.distances(rows)[:, 0]) > 0).all()
    assert (model.distances(X).argmin(axis=1) == Y).all()


def test_copies_of_a_row_count_once_if_they_are_held_out_together():
    rng, groups = np.random.default_rng(0), np.arange(400) % 8
    rows = rng.normal(size=(8, 4))[groups] + rng.normal(0, 0.01, (400, 4))
    assert MergedMixture().fit(rows).n_clusters_ == 8
    evidence = MergedMixture().fit(rows, groups=groups.astype(str)).evidence_
    assert evidence["stability"].max() < 0.75


def test_the_resolution_can_be_given_for_projected_rows():
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.round(rng.normal(0, 0.6, 300)), rng.normal(size=300)]) @ turn
    assert MergedMixture().fit(rows).n_clusters_ > 1
    assert MergedMixture().fit(rows, resolution=turn[:1]).n_clusters_ == 1


@pytest.mark.parametrize("rows", [X[:1], X[:5], np.ones((50, 3))])
def test_too_few_distinct_rows_are_one_cluster(rows):
    own = MergedMixture().fit(rows)
    assert own.labels_.tolist() == [0] * len(rows)
    assert "too few distinct rows" in own.notes_[0]
    assert np.isfinite(own.distances(rows)).all()


def test_more_clusters_than_distinct_rows_warns():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 4"):
        assert MergedMixture(4).fit(np.tile([[0.0, 0], [9, 9]], (20, 1))).n_clusters_ == 2


@pytest.mark.parametrize("n_rows", [5, 120])
def test_it_can_be_saved(n_rows, tmp_path):
    own = MergedMixture().fit(X[:n_rows])
    xc.save(own, tmp_path / "model.xpc")
    loaded = xc.load(tmp_path / "model.xpc")
    np.testing.assert_array_equal(loaded.distances(X, MISSING), own.distances(X, MISSING))
    pd.testing.assert_frame_equal(loaded.evidence_, own.evidence_, check_index_type=bool(len(own.evidence_)))
    assert loaded.notes_ == own.notes_


def test_bad_input_is_named(model):
    for n_clusters in 0, "many", 2.5, range(0), 121:
        with pytest.raises(ValueError, match="n_clusters"):
            MergedMixture(n_clusters).fit(X)
    for name in "groups", "resolution":
        with pytest.raises(ValueError, match=name):
            MergedMixture().fit(X, **{name: [1, 2]})
    with pytest.raises(ValueError, match="missing must be"):
        model.predict(X, MISSING[:5])
    for method in MergedMixture().fit, model.predict, model.distances:
        with pytest.raises(ValueError, match="NaN"):
            method(np.where(MISSING, np.nan, X))
    with pytest.raises(NotFittedError):
        MergedMixture().distances(X)
