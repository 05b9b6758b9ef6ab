"""The HTML page, for a fit and for new data."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import blobs
from PIL import Image

import xpcluster as xc
from xpcluster.report.page import render
from xpcluster.report.wording import number_text, share_text

ODD = "<script>document.title='run'</script>$\\frac$_温"
MODELS = Path(__file__).parents[1] / "models"
PRESSURE = "pressure (bar)"


def pump_log(seed):
    """A row a minute. The pump idles for 90 minutes and runs for 60, ten times over."""
    is_running = np.tile(np.repeat([0, 1], [90, 60]), 10)
    noise = np.random.default_rng(seed).normal(size=(len(is_running), 3))
    values = [1, 20, 50] + np.outer(is_running, [4, 10, 0]) + noise * [0.05, 1, 1]
    frame = pd.DataFrame(values, columns=[PRESSURE, "flow", ODD])
    return frame.assign(when=pd.date_range("2027-01-04", periods=len(frame), freq="min"), kind=is_running)


def page_of(model, data=None):
    return render(model, model.view(data), "Pump").decode()


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def section(page, heading):
    """The words under a heading, with a space in place of each run of tags."""
    markup = page.split(f"<h2>{heading}</h2>")[1].split("<h2>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def assert_no_figure_is_clipped(page):
    for content in re.findall(r"base64,([^\"]+)", page):
        image = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))).convert("L"))
        assert image[[0, -1]].min() == image[:, [0, -1]].min() == 255


@pytest.fixture(scope="module")
def model():
    frame = pump_log(0)
    frame.loc[1000:1004, ODD] += 40
    return xc.AutoCluster(2, "ward", known="kind").fit(frame).rename({0: "idle", 1: ODD})


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    xc.write_report(model, path, title=ODD)
    return path


@pytest.fixture(scope="module")
def page(path):
    return path.read_text("utf-8")


def test_findings_come_first_and_the_method_last(page):
    assert headings(page) == [
        "Findings", "Sensors over time", "Alarms", "Episodes and transitions", "Typical rows",
        "What sets each state apart", "Against the known labels", "Method and diagnostics",
    ]  # fmt: skip
    assert re.findall('<img alt="(.*?)"', page) == [
        "Sensors over time", "Alarm 1, close up", "Profiles", "Map of the rows", "Silhouettes", "Explained variance",
        "Dendrogram",
    ]  # fmt: skip
    assert_no_figure_is_clipped(page)


def test_the_findings_say_what_was_planted(page):
    findings = section(page, "Findings")
    assert "The rows fall into 2 states. They form 20 episodes" in findings
    assert "idle holds 60% of the rows, in 10 episodes that typically last 90 min" in findings
    assert re.search(r"low pressure \(bar\) \((1|0\.99\d), against 5 elsewhere\)", findings)
    assert f"Alarm 1 began at 2027-01-04 16:40 and lasted 5 min, during {ODD}: {ODD} at " in findings


def test_episodes_transitions_and_typical_rows(model, page):
    stays = section(page, "Episodes and transitions")
    assert f"idle 10 90 min 90 min 15 h {ODD} (10 times) {ODD} 10 60 min 60 min 10 h idle (9 times)" in stays
    row = model.summary_["clusters"][0]["typical_rows"][0]
    assert f"idle {pump_log(0)['when'][row]:%Y-%m-%d %H:%M} (row {row:,})" in section(page, "Typical rows")


def test_the_users_text_stays_text_and_nothing_is_fetched(page):
    assert page.startswith("<!doctype html>")
    assert "<script" not in page
    assert "<title>&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|srcset|href)="(\w+)', page)) == {"data"}
    assert not re.search(r"(State|Cluster) [01]\b", page)  # Both have names.


def test_a_loaded_model_reports_drift_and_new_shares(model, tmp_path):
    xc.save(model, tmp_path / "model.npz")
    new = pump_log(1).query("kind == 0")
    xc.write_report(xc.load(tmp_path / "model.npz"), tmp_path / "new.html", data=new.assign(flow=new["flow"] - 3))
    page = (tmp_path / "new.html").read_text("utf-8")
    findings = section(page, "Findings")
    assert findings.startswith("The new data has drifted")
    assert float(re.search(r"flow reads ([\d.]+) lower", findings)[1]) == pytest.approx(3, abs=0.2)
    assert "idle holds 100% of the rows (60% when fitted)" in findings
    assert f"{ODD} did not occur" in findings
    assert "Shift of each column" in section(page, "Compared with the fitted data")
    assert_no_figure_is_clipped(page)


def test_healthy_new_data_in_reverse_order_raises_nothing(model):
    page = page_of(model, pump_log(1)[::-1])
    assert re.match("The new data still fits the model.*No alarm was raised", section(page, "Findings"))
    assert "Every episode, in order State Start Lasted idle 2027-01-04 00:00 90 min" in section(
        page, "Episodes and transitions"
    )


def test_a_table_without_an_order_names_its_most_unusual_row():
    X = blobs(300, 3, 3, apart=9)
    X[123, 2] += 500
    page = page_of(xc.AutoCluster(3, "kmeans").fit(X))
    assert headings(page)[:3] == ["Findings", "What sets each cluster apart", "Unusual rows"]
    assert "The most unusual one is row 123, mostly because of x2." in section(page, "Findings")
    assert not re.search("state|episode|alarm", section(page, "Findings"))


def test_a_model_of_an_earlier_release_shows_its_note_and_claims_nothing():
    model = xc.load(MODELS / "format1_auto.npz")
    findings = section(page_of(model, model.centers_), "Findings")
    assert model.assess(model.centers_).summary["notes"][-1] in findings
    assert not re.search("still fits|No alarm", findings)


@pytest.mark.parametrize(("X", "k"), [([[1.0]], "auto"), ([[1.0], [1.0]], 1), (np.eye(3), 3)])
def test_tiny_tables_give_a_page(X, k):
    assert headings(page_of(xc.AutoCluster(k).fit(X)))[0] == "Findings"


def test_many_of_everything_with_long_names_gives_a_small_page():
    long = "&W" * 90
    frame = pd.DataFrame(blobs(600, 400, 3)).add_prefix(long * 5)
    frame = frame.assign(when=pd.date_range("2027-01-04", periods=600, freq="s"), run=np.arange(600) // 2)
    model = xc.AutoCluster(120, "kmeans", recording="run").fit(frame.assign(run=long + frame["run"].astype(str)))
    view = model.rename({number: f"{long}{number}" for number in range(120)}).view()
    alarms = view.episodes.rename(columns={"state": "cluster"}).assign(severity=2.0, column="", cause=long * 20)
    page = render(model, view._replace(alarms=alarms), long * 1000)
    assert len(page) < 5_000_000
    assert f"Alarms 11 to 100, of {len(alarms)}" in page.decode()
    assert_no_figure_is_clipped(page.decode())


def test_only_an_auto_cluster_has_a_report(tmp_path):
    with pytest.raises(ValueError, match="AutoCluster; got KMeans"):
        xc.write_report(xc.KMeans(), tmp_path / "report.html")


def test_numbers_show_the_digits_that_matter():
    assert [number_text(1013.24, 0.7), number_text(123456.0), number_text(0.031234)] == [
        "1,013.24",
        "123,000",
        "0.0312",
    ]
    assert [share_text(share) for share in (0, 1e-6, 0.012, 0.6, 0.9999, 1)] == [
        "0%", "under 0.1%", "1.2%", "60%", "over 99.9%", "100%",
    ]  # fmt: skip


def test_in_a_browser_wide_and_narrow(path, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    frames = "".join(f'<iframe width="{width}" src="{path.as_uri()}"></iframe>' for width in (1280, 390))
    script = """
    onload = () => document.body.innerText = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
        const page = frame.contentDocument;
        const boxes = [page.documentElement, ...page.querySelectorAll("body > .scroll")];
        const widths = [...page.images].map(image => image.naturalWidth);
        return [page.title, page.scripts.length, boxes.some(box => box.scrollWidth > box.clientWidth), widths];
    }));
    """
    (tmp_path / "outer.html").write_text(f'<meta charset="utf-8">{frames}<script>{script}</script>')
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shown = subprocess.run(
        [browser, *flags, "--dump-dom", (tmp_path / "outer.html").as_uri()], capture_output=True, timeout=120
    ).stdout
    wide, narrow = json.loads(html.unescape(re.search("<body>(.*)</body>", shown.decode(), re.S)[1]))
    assert wide[:3] == narrow[:3] == [ODD, 0, False]
    assert min(wide[3]) > 0
    assert 0 < narrow[3][0] < wide[3][0] / 2  # The traces are drawn again for a phone.
