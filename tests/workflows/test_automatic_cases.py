"""The default answer on tables whose answer is plain. bench/default_answer.py runs the same cases on ten seeds."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc
from xpcluster.workflows.automatic import MergedMixture

CASES = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "plain_cases.py"))


def default_fit(X, **options):
    return MergedMixture(**options).fit(xc.StandardScaler().fit_transform(X))


@pytest.mark.parametrize("name", CASES["PLAIN_CASES"])
def test_plain_case(name):
    X, y = CASES["PLAIN_CASES"][name](np.random.default_rng(11))
    model = xc.AutoCluster().fit(X)
    assert model.n_clusters_ == len(np.unique(y))
    assert adjusted_rand_score(y, model.labels_) >= 0.95


@pytest.mark.parametrize("size", [(40, 1), (40, 100), (200, 3)])
@pytest.mark.parametrize("name", CASES["STRUCTURELESS"])
def test_rows_with_one_peak_are_one_cluster(name, size):
    model = default_fit(CASES["STRUCTURELESS"][name](np.random.default_rng(11), size))
    assert (model.n_clusters_, model.has_structure_, model.other_level_) == (1, False, None)


def test_no_structure_is_said_only_if_no_cut_is_stable():
    rng = np.random.default_rng(0)
    assert "no cluster structure" in default_fit(rng.normal(size=(200, 8))).notes_[0]
    line = default_fit(rng.normal(size=(100, 1)))
    assert line.evidence_["stability"].max() > 0.75
    assert "one continuous range" in line.notes_[0]


@pytest.mark.parametrize(
    ("X", "y"), [make_moons(400, noise=0.06, random_state=0), make_circles(400, noise=0.04, factor=0.4, random_state=0)]
)
def test_curved_clusters(X, y):
    assert adjusted_rand_score(y, default_fit(X).labels_) == 1


def test_a_rare_state_beside_two_large_ones_and_both_levels_are_named():
    y = np.repeat([0, 1, 2], [600, 380, 20])
    model = default_fit(15 * np.eye(3, 6)[y] + np.random.default_rng(0).normal(size=(1000, 6)))
    np.testing.assert_array_equal(model.labels_, y)
    assert model.other_level_ == 2
    assert "There is also a coarser level, of 2 clusters." in model.notes_


def test_a_stopped_machine_is_a_cluster():
    X = np.random.default_rng(0).normal(50, 3, (300, 3))
    X[:100] = 0
    np.testing.assert_array_equal(default_fit(X).labels_, np.arange(300) < 100)


def test_raw_samples_of_activities_have_structure(data_file):
    with np.load(data_file("signals/hapt.npz")) as file:
        X = file["X"][np.isin(file["recording"], np.unique(file["recording"])[:10])]
    assert default_fit(X).n_clusters_ > 1
