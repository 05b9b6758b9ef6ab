"""Each of `AutoCluster`'s steps by itself."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import xpcluster as xc
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.workflows.auto.cleaning import Cleaned, Cleaner
from xpcluster.workflows.auto.clustering import Clustering
from xpcluster.workflows.auto.distance_limits import DistanceLimits
from xpcluster.workflows.auto.gaps import Gaps
from xpcluster.workflows.auto.imputation import Imputer
from xpcluster.workflows.auto.method import Search
from xpcluster.workflows.auto.methods import method_for
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.projection import Projected, Projection
from xpcluster.workflows.auto.readings import Chosen
from xpcluster.workflows.auto.scaling import Scaler

STATE = np.repeat([0, 1], [120, 80])
X = np.random.default_rng(0).normal(size=(200, 3)) + 12 * STATE[:, None]


def restored(step):
    return type(step).from_saved_state(step.saved_state())


def gaps_of(values):
    return Gaps(Readings.of(values), np.arange(len(values)), np.isnan(values).sum(axis=1))


def test_the_cleaner_sets_limits_three_ranges_beyond_the_range():
    chosen = Chosen(Readings.of(X), list("abc"), None)
    limits = restored(Cleaner.fit(chosen)).apply(chosen).limits
    least, greatest = np.sort(X, axis=0)[[3, -4]]
    expected = [least - 3 * (greatest - least), greatest + 3 * (greatest - least), least, greatest]
    np.testing.assert_allclose(np.concatenate(limits), expected)


def test_standard_scaling_is_that_of_the_standard_scaler():
    values = np.column_stack([X, np.full(200, 0.1)])
    cleaned = Cleaned.without_outliers(Readings.of(values))
    scaled = restored(Scaler.fit(cleaned, "standard")).apply(cleaned)
    np.testing.assert_allclose(scaled.matrix, xc.StandardScaler().fit_transform(values), atol=1e-12)


def test_the_imputer_takes_readings_from_the_nearest_complete_row():
    values = X.copy()
    values[::10, 2] = np.nan
    matrix, complete = np.nan_to_num(values), values[np.arange(200) % 10 > 0]
    Imputer.fit(matrix, gaps_of(values)).apply(matrix, gaps_of(values))
    values[::10, 2] = complete[cdist(values[::10, :2], complete[:, :2]).argmin(axis=1), 2]
    np.testing.assert_array_equal(matrix, values)


def test_the_projection_measures_what_it_discards():
    projection, scores = Projection.fit(X, 2)
    oracle = PCA(2).fit(X)
    expected = ((X - oracle.inverse_transform(oracle.transform(X))) ** 2).sum(axis=1)
    np.testing.assert_allclose(restored(projection).residuals(X, scores), expected, atol=1e-9)


def test_the_cluster_step_labels_and_measures():
    method, rows = method_for("kmeans", None, None), Projected(X, X, gaps_of(X), Projection(None))
    clustering, labels, measures = Clustering.fit(method, method.cluster(X, Search(2), "numpy", False), rows)
    np.testing.assert_array_equal([labels, restored(clustering).predict(rows)], [STATE, STATE])
    distances = cdist(X, [X[:120].mean(axis=0), X[120:].mean(axis=0)])
    np.testing.assert_allclose(measures.columns["distance"], distances.min(axis=1))
    np.testing.assert_allclose(measures.columns["margin"], np.ptp(distances, axis=1))


def test_distance_limits_flag_a_few_of_the_farthest_rows_of_each_cluster():
    distances = np.random.default_rng(1).exponential(size=200) * (1 + STATE)
    rows = Projected(X, X, gaps_of(X), Projection(None))
    is_far = restored(DistanceLimits.fit(distances, STATE, 2, 0.2)).ratios(rows, STATE, distances) > 1
    assert 0.05 < is_far.mean() < 0.2
    for own in (STATE == 0, STATE == 1):
        assert distances[own & is_far].min() > distances[own & ~is_far].max()


def test_profiles_are_listed_by_cluster_number():
    profiles = restored(Profiles.fit(Cleaned.without_outliers(Readings.of(X)), STATE, np.array([5, 2]), list("abc")))
    np.testing.assert_allclose(profiles.centers.loc[[5, 2]], [X[:120].mean(axis=0), X[120:].mean(axis=0)])
    np.testing.assert_allclose(profiles.spreads.loc[[5, 2]], [X[:120].std(axis=0), X[120:].std(axis=0)])
