import numpy as np
import pandas as pd
import pytest
from oracle import host
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import xpcluster as xc

# The rule is reversed in the second place, and the third holds one class.
PLACES = np.repeat([0, 1, 2], 30)
X = np.column_stack([PLACES * 50.0, np.tile(np.r_[-3:-1:15j, 1:3:15j], 3)])
Y = np.where(PLACES == 2, "rest", np.where((X[:, 1] > 0) == (PLACES == 0), "up", "down"))


@pytest.mark.parametrize("name", ["kmeans", "gradient", "agglomerative", "divisive"])
@pytest.mark.heavy
def test_each_cluster_has_its_own_rule(device, name):
    model = xc.ClusterwiseClassifier(getattr(device, name)(3), LogisticRegression()).fit(device.put(X), Y)
    np.testing.assert_array_equal(model.predict(device.put(X[::-1])), Y[::-1])
    chances = host(model.predict_proba(device.put(X)))
    alone = LogisticRegression().fit(X[:30], Y[:30]).predict_proba(X[:30])
    np.testing.assert_allclose(chances[:30], np.insert(alone, 1, 0, axis=1))
    assert (chances[60:] == [0, 1, 0]).all()
    assert model.score(device.put(X), Y) == 1 > LogisticRegression().fit(X, Y).score(X, Y)


def test_pipelines_frames_and_weights():
    frame, clusterer = pd.DataFrame(X, columns=["a", "b"]), make_pipeline(xc.PCA(1), xc.KMeans(3, random_state=0))
    model = xc.ClusterwiseClassifier(clusterer, LinearSVC(), backend="numpy+portable")
    model.fit(frame, pd.Series(Y), sample_weight=Y != "down")
    assert set(model.predict(frame[["b", "a"]])) == {"up", "rest"}
    assert model.clusterer_[-1].engine_ == "portable"
    assert not hasattr(model, "predict_proba")


def test_a_failure_names_its_cluster():
    with pytest.raises(ValueError, match="30 rows of cluster 0"):
        xc.ClusterwiseClassifier(xc.KMeans(3), KNeighborsClassifier(metric="precomputed")).fit(X, Y)


@parametrize_with_checks(
    [xc.ClusterwiseClassifier(xc.KMeans(2, random_state=0), LogisticRegression())],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "the start is random"},
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_a_score_needs_a_class_for_each_row():
    rows = np.arange(8.0)[:, None]
    model = xc.ClusterwiseClassifier(xc.KMeans(1), LogisticRegression()).fit(rows, np.arange(8) // 4)
    with pytest.raises(ValueError, match="each of the 8 rows; it has 1"):
        model.score(rows, [0])
