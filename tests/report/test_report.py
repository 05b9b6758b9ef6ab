"""The page, and the figures that it is made of."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracle import blobs
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA

import xpcluster as xc

HOSTILE = "<script>document.title='run'</script>$\\frac$_温"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    frame = pd.DataFrame(blobs(200, 3, 3, apart=9), columns=[HOSTILE, "b", "c"])
    frame = frame.assign(when=pd.date_range("2027-01-02", periods=200, freq="h").astype(str), kind=[HOSTILE, "x"] * 100)
    path = tmp_path_factory.mktemp("report") / "report.html"
    xc.write_report(xc.AutoCluster(range(1, 6), "ward", known="kind").fit(frame), path, title=HOSTILE)
    return path


def test_every_part_is_there_and_nothing_is_fetched(page):
    text = page.read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", text) == [
        "Clusters", "Choice of K", "Cluster profiles", "Silhouettes", "Explained variance", "Dendrogram",
        "Clusters over time", "What sets each cluster apart", "Against the known labels",
    ]  # fmt: skip
    assert "<script" not in text
    assert text.startswith("<!doctype html>")
    assert "<title>&lt;script&gt;" in text
    assert "<th>&lt;script&gt;" in text
    assert set(re.findall(r'(?:src|href)="(\w+)', text)) == {"data"}


def test_in_a_browser(page, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    facts = "d.title, d.scripts.length, [...d.images].filter(i => i.naturalWidth).length, d.body.scrollWidth <= 400"
    (tmp_path / "outer.html").write_text(
        f'<meta charset="utf-8"><iframe width="400" src="{page.as_uri()}" '
        f'onload="d = this.contentDocument; document.body.innerText = [{facts}].join(`|`)"></iframe>'
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--disable-sync", "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "outer.html").as_uri()], capture_output=True, timeout=120
    ).stdout
    assert "&lt;/script&gt;$\\frac$_温|0|7|true" in shown.decode()


@pytest.mark.parametrize(
    ("X", "k"), [([[1.0]], "auto"), ([[1.0], [1.0]], 1), (np.eye(3), 3), (blobs(400, 700, 3), 150)]
)
def test_odd_shapes_give_a_small_page(X, k, tmp_path):
    xc.write_report(xc.AutoCluster(k).fit(X), tmp_path / "report.html")
    assert 10_000 < (tmp_path / "report.html").stat().st_size < 5_000_000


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
