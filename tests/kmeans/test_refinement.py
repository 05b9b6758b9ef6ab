"""The search for a better optimum."""

import csv

import numpy as np
import pytest
from oracle import assert_belong_together, blobs, host
from sklearn.cluster import KMeans

import xpcluster as xc
from xpcluster.kmeans import breathing
from xpcluster.kmeans.merging import merge_closest


def test_it_leaves_a_trap_only_when_asked_to(device):
    X, trap = device.column([0, 1, 100, 101, 200, 201]), device.column([0, 1, 150])
    assert device.kmeans(3, init=trap, refine="auto").fit(X).inertia_ > 1e4
    model = device.kmeans(3, init=trap, refine=True).fit(X)
    assert model.inertia_ == model.cost_history_[-1] == 1.5
    assert_belong_together(model, X)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sampled", [False, True])
def test_it_never_ends_worse_and_repeats_exactly(device, seed, sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(breathing, "_SAMPLE", 50)
        monkeypatch.setattr(breathing, "_SAMPLE_PER_CLUSTER", 10)
    X, weights = blobs(400, 4, 12, np.float32, apart=3, seed=seed), np.random.default_rng(seed).integers(3, size=400)
    plain, refined, again = (
        device.kmeans(9, n_init=1 + seed, random_state=seed, refine=refine).fit(device.put(X), sample_weight=weights)
        for refine in (False, "auto", "auto")
    )
    assert refined.inertia_ <= plain.inertia_
    np.testing.assert_array_equal(refined.cost_history_[: plain.n_iter_ + 1], plain.cost_history_)
    np.testing.assert_array_equal(host(refined.cluster_centers_), host(again.cluster_centers_))
    assert_belong_together(refined, X, weights)
    assert (np.diff(np.bincount(host(refined.labels_), weights)) <= 0).all()


def test_merging_is_ward_s():
    centers, weights = blobs(30, 4, 3), np.random.default_rng(0).uniform(1, 9, 30)
    labels = xc.cut(xc.linkage(centers, sample_weight=weights), 18)
    expected = [np.average(centers[labels == g], 0, weights[labels == g]) for g in range(18)]
    np.testing.assert_allclose(np.sort(merge_closest(centers[None], weights[None], 18)[0], 0), np.sort(expected, 0))


def test_the_suite_s_reference_costs_are_reached(data_file):
    with data_file("suite/reference_sse.csv").open() as file:
        for name, n, k, cost in list(csv.reader(file))[1:]:
            X, seeds = np.load(data_file(f"suite/{name}.npz"))["X"], range(20 if int(n) < 10_000 else 3)
            misses = sum(xc.KMeans(int(k), random_state=seed).fit(X).inertia_ > 1.001 * float(cost) for seed in seeds)
            assert misses <= len(seeds) // 20, name


@pytest.mark.parametrize("k", [6, 30])
def test_it_matches_the_best_of_ten(har, k):
    X = har[::3]
    assert xc.KMeans(k, random_state=0).fit(X).inertia_ <= 1.001 * KMeans(k, n_init=10, random_state=0).fit(X).inertia_


def test_bad_value():
    with pytest.raises(ValueError, match="refine must be"):
        xc.KMeans(1, refine="yes").fit([[0]])
