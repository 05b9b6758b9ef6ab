"""The functions of `xpcluster.plot`, apart from `traces`."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from oracle import blobs
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

import xpcluster as xc

DRIFT = {
    "detected": True,
    "columns": ["_flow", "a"],
    "shifts": {"a": 10.0, "_flow": -0.2},
    "sizes": {"a": 0.5, "_flow": -3.0},
    "shares": {0: {"fitted": 0.7, "new": 0.1}, 4: {"fitted": 0.3, "new": 0.9}},
}


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(labels):
    return [label.get_text().strip() for label in labels]


def test_clusters_on_chosen_components(ax):
    X, labels = blobs(90, 5, 3), np.array(["a", "b", "c"] * 30)
    assert xc.plot.clusters(X, labels, (1, 3), ax=ax) is ax
    np.testing.assert_allclose(
        np.sort(ax.collections[0].get_offsets(), 0), np.sort(PCA(3).fit_transform(X)[:, [0, 2]], 0)
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c"]
    with pytest.raises(ValueError, match="from 1 to 5"):
        xc.plot.clusters(X, labels, (1, 6))


def test_many_rows_become_a_density_map_that_a_wild_one_does_not_squeeze(ax):
    X = blobs(30_000, 2, 3)
    X[0] = 1e3
    xc.plot.clusters(X, np.arange(30_000) % 3, ax=ax)
    assert (len(ax.collections), len(ax.images)) == (0, 1)
    assert np.ptp(ax.get_xlim()) < 30


def test_curves(ax):
    X = blobs(60, 2, 3, apart=9)
    fits = {"Lloyd": xc.KMeans(3).fit(X), "descent": xc.GradientKMeans(3, optimizer="gd").fit(X)}
    for line, model in zip(xc.plot.cost_history(fits, ax=ax).lines, fits.values(), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), model.cost_history_)
    result = xc.select_k(X, range(1, 6), random_state=0)
    curve, best = xc.plot.selection(result).lines
    np.testing.assert_array_equal(curve.get_ydata(), result.scores["gap"])
    assert best.get_xdata()[0] == 3


def test_the_dendrogram_is_the_top_of_the_tree(ax):
    Z = xc.linkage(blobs(200, 3, 3))
    xc.plot.dendrogram(Z, xc.cut(Z, 3), leaves=8, ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == hierarchy.dendrogram(Z, 8, "lastp", no_plot=True)[
        "ivl"
    ]
    assert sorted({line.get_ydata()[-1] for line in ax.lines}) == Z[-7:, 2].tolist()


@pytest.mark.parametrize(
    ("times", "name"),
    [(["2027-01-02", "2027-01-05", "2027-02-01"], "Time"), ([3, 1, 2], "Time"), (["01/02/2027"] * 3, "Row")],
)
def test_the_timeline_guesses_no_dates(times, name, ax):
    assert xc.plot.timeline(times, [0, 1, 0], ax=ax).get_xlabel().startswith(name)


def test_contingency(ax):
    xc.plot.contingency(["a", "a", "b", "b"], [0, 0, 0, 1], ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 0], [0.5, 0.5]]


def test_a_cluster_keeps_its_colour_beside_noise(ax):
    def colors(labels):
        legend = xc.plot.timeline(range(len(labels)), labels, ax=ax).get_legend()
        return {
            text: to_hex(dot.get_color())
            for text, dot in zip(texts(legend.get_texts()), legend.legend_handles, strict=True)
        }

    assert colors([-1, 0, 2])["2"] == colors([1, 2])["2"]


def test_names_stand_for_labels():
    a, b, c, d = Figure().subplots(4)
    X, labels, names = [[0.0, 0], [1, 0], [9, 1], [10, 1]], [0, 0, 1, 1], {1: "on"}
    assert texts(xc.plot.clusters(X, labels, names=names, ax=a).get_legend().get_texts()) == ["0", "on"]
    assert texts(xc.plot.silhouettes([1, 1, 1, 1], labels, names=names, ax=b).get_yticklabels()) == ["0", "on"]
    assert texts(xc.plot.contingency(list("aabb"), labels, names=names, ax=c).get_xticklabels()) == ["0", "on"]
    assert texts(xc.plot.dendrogram(xc.linkage(X), labels, names=names, ax=d).get_xticklabels()).count("on") == 2


def test_shares_stand_beside_the_fitted_ones(ax):
    xc.plot.shares({"drift": DRIFT}, names={4: "on"}, ax=ax)
    assert [[bar.get_width() for bar in bars] for bars in ax.containers] == [[0.7, 0.3], [0.1, 0.9]]
    assert texts(ax.get_yticklabels()) == ["0", "on"]


def test_the_largest_shift_comes_first(ax):
    xc.plot.shifts({"drift": DRIFT}, ax=ax)
    assert texts(ax.get_yticklabels()) == ["_flow", "a"]
    assert [bar.get_width() for bar in ax.patches] == [-3, 0.5]


@pytest.mark.parametrize("draw", [xc.plot.shares, xc.plot.shifts])
def test_the_figures_of_drift_need_an_assessment(draw):
    with pytest.raises(ValueError, match="assess"):
        draw({"rows": 3})
