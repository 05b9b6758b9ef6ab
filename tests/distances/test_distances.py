"""Each built-in distance against an independent formula, its gradient against differences, on every engine."""

import numpy as np
import pytest
from oracle import host
from scipy.spatial.distance import cdist
from scipy.special import huber, kl_div

import xpcluster as xc

RNG = np.random.default_rng(0)
X, CENTERS = np.exp(RNG.normal(size=(21, 11))), np.exp(RNG.normal(size=(5, 11)))
COVARIANCE = np.cov(RNG.normal(size=(11, 40)))


def by_terms(term):
    return lambda X, C: term(X[:, None], C).sum(axis=-1)


EXPECTED = {
    **{
        name: lambda X, C, name=name: cdist(X, C, name)
        for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation")
    },
    "half_sqeuclidean": lambda X, C: cdist(X, C, "sqeuclidean") / 2,
    "minkowski:1.5": lambda X, C: cdist(X, C, "minkowski", p=1.5),
    "huber:0.7": by_terms(lambda x, c: huber(0.7, x - c)),
    "kullback_leibler": by_terms(kl_div),
    "itakura_saito": by_terms(lambda x, c: x / c - np.log(x / c) - 1),
    "periodic:5": by_terms(lambda x, c: 1 - np.cos(2 * np.pi * (x - c) / 5)),
    "mahalanobis": lambda X, C: cdist(X, C, "mahalanobis", VI=np.linalg.inv(COVARIANCE)),
}


def built_in(name):
    return xc.distances.mahalanobis(COVARIANCE) if name == "mahalanobis" else xc.distances.get(name)


def differences(value):
    steps = 1e-6 * np.eye(X.shape[1])
    return np.stack([(value(X, CENTERS + step) - value(X, CENTERS - step)) / 2e-6 for step in steps], axis=-1)


def test_every_name_is_covered():
    assert {built_in(name).name.partition(":")[0] for name in EXPECTED} == set(xc.distances.NAMES)


@pytest.mark.parametrize("name", EXPECTED)
def test_value_and_gradient(name):
    distance = built_in(name)
    np.testing.assert_allclose(distance.value(X[:, None], CENTERS), EXPECTED[name](X, CENTERS), rtol=1e-11)
    np.testing.assert_allclose(
        distance.gradient(X[:, None], CENTERS), differences(EXPECTED[name]), rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("name", EXPECTED)
def test_engines(device, name):
    distance, expected, weights = built_in(name), EXPECTED[name](X, CENTERS), np.arange(21.0)
    with device.open(X, weights) as rows:
        engine, transformed, centers = rows.engine, *(distance.transformed(device.put(side)) for side in (X, CENTERS))
        np.testing.assert_allclose(host(engine.distances(distance, transformed, centers)), expected, rtol=1e-11)
        labels, least = engine.closest(distance, transformed, centers)
        sums = host(engine.gradient_sums(distance, transformed, device.put(weights), centers, labels).packed)
    np.testing.assert_array_equal(host(labels), expected.argmin(axis=1))
    np.testing.assert_allclose(host(least), expected.min(axis=1), rtol=1e-11)
    members = (host(labels)[:, None] == np.arange(5)) * weights[:, None]
    gradients = sums[:, :-2] if distance.transform is None else distance.transform.pull_back(CENTERS, sums[:, :-2])
    np.testing.assert_allclose(
        gradients, np.einsum("ik,ikj->kj", members, differences(EXPECTED[name])), rtol=1e-5, atol=1e-4
    )
    np.testing.assert_allclose(sums[:, -2:].T, [(members * expected).sum(axis=0), members.sum(axis=0)], rtol=1e-11)


@pytest.mark.parametrize("name", ["minkowski:7", "kullback_leibler", "itakura_saito"])
def test_the_cpu_series_hold_over_the_whole_range(name):
    values = (10.0 ** np.linspace(-40, 40, 1001))[:, None]
    model = xc.GradientKMeans(1, name, init=[[1.5]]).fit([[1.5]])
    np.testing.assert_allclose(model.transform(values)[:, 0], model.distance_.value(values, [1.5]), rtol=1e-13)


def test_mahalanobis_ignores_units_and_directions_without_variance():
    expected = xc.linkage(X, "average", "mahalanobis")
    changed = np.column_stack([X * 10.0 ** np.arange(-5, 6), X[:, 0] - X[:, 1], np.full(21, 3.3)])
    np.testing.assert_allclose(xc.linkage(changed, "average", "mahalanobis"), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("minkowski:0.5", "between 1 and 20"),
        ("huber:0", "above 0"),
        ("periodic:x", "a number"),
        ("cosine:2", "not a known"),
        (3, "not a known"),
    ],
)
def test_bad_names(name, message):
    with pytest.raises(ValueError, match=message):
        xc.distances.get(name)
