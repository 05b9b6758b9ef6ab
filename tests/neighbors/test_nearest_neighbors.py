"""`NearestNeighbors`, against float64 brute force and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import blobs, host
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

import xpcluster as xc


def fitted(device, X, *arguments, **parameters):
    return xc.NearestNeighbors(*arguments, backend=device.backend, **parameters).fit(device.put(X))


def assert_exact(device, X, queries, k):
    distances = cdist(queries, X)
    nearest = np.sort(distances)[:, :k]
    model = fitted(device, X, k)
    found, rows = map(host, model.kneighbors(device.put(queries)))
    np.testing.assert_allclose(found, nearest, rtol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(distances, rows, 1), nearest, rtol=1e-12)
    assert (np.diff(np.sort(rows)) > 0).all()
    radius = np.median(nearest[:, -1]) * (1 + 1e-7)
    np.testing.assert_array_equal(
        model.radius_neighbors_graph(device.put(queries), radius).toarray(), distances <= radius
    )


@pytest.mark.heavy
def test_har(device, har):
    assert_exact(device, har[:7000], har[6960:7040], 15)


@pytest.mark.heavy
def test_the_suite(device, data_file):
    paths = sorted(data_file("suite").glob("*.npz"))
    assert paths
    for path in paths:
        X = np.load(path)["X"][:5000]
        assert_exact(device, X, X[:: len(X) // 20], 10)


@pytest.mark.parametrize("are_new", [False, True])
def test_every_method_agrees_with_scikit_learn(device, are_new):
    X = blobs(60, 4, 3)
    new = X[:9] + 0.3 if are_new else None
    queries = device.put(new) if are_new else None
    ours, theirs = fitted(device, X, 4, radius=1.5), neighbors.NearestNeighbors(n_neighbors=4, radius=1.5).fit(X)
    for found, expected in zip(ours.kneighbors(queries), theirs.kneighbors(new), strict=True):
        assert type(found) is type(device.put(X))
        np.testing.assert_allclose(host(found), expected)
    pairs = zip(
        ours.radius_neighbors(queries, sort_results=True), theirs.radius_neighbors(new, sort_results=True), strict=True
    )
    for found, expected in pairs:
        assert list(map(len, found)) == list(map(len, expected))
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected))
    for name in ("kneighbors_graph", "radius_neighbors_graph"):
        for mode in ("connectivity", "distance"):
            found, expected = getattr(ours, name)(queries, mode=mode), getattr(theirs, name)(new, mode=mode)
            assert found.format == "csr"
            np.testing.assert_allclose(found.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"metric": "manhattan"}, {"metric": "cityblock"}),
        ({"metric": "cosine"}, {"metric": "cosine"}),
        ({"metric": "minkowski", "p": 3}, {"metric": "minkowski", "p": 3}),
        ({"metric": "minkowski", "p": np.inf}, {"metric": "chebyshev"}),
        ({"metric": "mahalanobis"}, {"metric": "mahalanobis", "VI": np.linalg.inv(np.cov(blobs(50, 3, 2).T))}),
        ({"metric": xc.Distance(lambda x, c: abs(x - c)[..., 0])}, {"metric": lambda x, c: abs(x - c)[0]}),
    ],
)
def test_other_distances(device, ours, theirs):
    X = blobs(50, 3, 2)
    distances = cdist(X[:8] + 0.25, X, **theirs)
    found, rows = fitted(device, X, 3, **ours).kneighbors(device.put(X[:8] + 0.25))
    np.testing.assert_array_equal(host(rows), np.argsort(distances)[:, :3])
    np.testing.assert_allclose(host(found), np.sort(distances)[:, :3], rtol=1e-6)


def test_a_row_is_not_its_own_neighbour_but_its_copies_are(device):
    model = fitted(device, np.array([[7.0]] * 5 + [[9.0]]), 2)
    assert host(model.kneighbors(return_distance=False)).tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 4
    assert host(model.kneighbors(device.column([7] * 5 + [9]))[1]).tolist() == [[0, 1]] * 5 + [[5, 0]]
    assert [list(rows) for rows in model.radius_neighbors(radius=0, return_distance=False)[4:]] == [[0, 1, 2, 3], []]


def test_tight_groups_far_apart(device):
    X = np.array([-30000, -29999.5, -29997, -29996.5], np.float32)
    found, rows = fitted(device, np.concatenate([X, -X])[:, None], 1).kneighbors()
    assert host(rows).ravel().tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    assert (host(found) == 0.5).all()


def test_many_equal_rows_do_not_cost_all_pairs():
    rows = xc.NearestNeighbors(3).fit(np.arange(300_000)[:, None] % 2).kneighbors(return_distance=False)
    assert rows[-2:].tolist() == [[0, 2, 4], [1, 3, 5]]


def test_saved_and_pickled_models_answer_alike(device, tmp_path):
    X = blobs(40, 3, 2, np.float32)
    model = fitted(device, X, metric="mahalanobis")
    expected = host(model.kneighbors()[1])
    xc.save(model, tmp_path / "model.npz")
    for copy in (xc.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(host(copy.kneighbors()[1]), expected)


def test_the_model_keeps_its_own_rows_and_matches_columns_by_name():
    X = np.array([[0.0, 5], [5, 0]])
    model = xc.NearestNeighbors(1).fit(pd.DataFrame(X, columns=["a", "b"], copy=False))
    X[:] = 0
    assert model.kneighbors(pd.DataFrame({"b": [0], "a": [5]}), return_distance=False) == [[1]]


def test_answers_too_large_for_memory_are_refused():
    model = xc.NearestNeighbors().fit(np.random.default_rng(0).random((300_000, 2)))
    with pytest.raises(MemoryError, match=r"bytes.*Ask for fewer"):
        model.kneighbors(n_neighbors=200_000)
    with pytest.raises(MemoryError, match=r"bytes.*smaller radius"):
        model.radius_neighbors_graph(radius=2)


def test_bad_input_is_named():
    X = np.array([[1.0, 2], [0, 0], [2, 1]])
    model = xc.NearestNeighbors(3).fit(X)
    for call, message in [
        (model.kneighbors, "not its own neighbour"),
        (lambda: model.kneighbors(X, 0), "n_neighbors must be"),
        (lambda: model.kneighbors([[0, 0], [1, np.nan]]), "row 1, column 1"),
        (lambda: model.kneighbors(X[:, :1]), "2 features"),
        (lambda: model.radius_neighbors(X, -1), "radius must be"),
        (lambda: model.kneighbors_graph(X, mode="weights"), "mode must be"),
        (lambda: xc.NearestNeighbors(metric="cosine").fit(X), "row 1"),
        (lambda: xc.NearestNeighbors(1, metric="cosine").fit(X + 1).kneighbors(X), "row 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        xc.NearestNeighbors().kneighbors(X)
