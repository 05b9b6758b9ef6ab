import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import Bunch

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[str(Path(page))], re.DOTALL)), names)
    return names


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "X, states =" in text])
def test_the_examples_run_and_find_the_states(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(page)
    assert adjusted_rand_score(names["states"], names["labels"]) > 0.95


def test_the_devices_example(capsys):
    run_examples("docs/devices.md")
    assert capsys.readouterr().out.startswith("numpy ")


def test_no_example_is_left_out():
    assert [Path(page).name for page, text in PAGES.items() if "```python" in text and "X, states =" not in text] == [
        "devices.md"
    ]


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            path = (ROOT / page).parent / (target or Path(page).name)
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                page,
                anchor,
            )


def test_the_har_study(data_file, tmp_path, capsys):
    train, test = (np.load(data_file(f"har_{part}.npz")) for part in ("train", "test"))
    har = Bunch(X_train=train["X"].astype(float), y_train=train["y"], X_test=test["X"].astype(float), y_test=test["y"])
    har.activity_names = train["activity_names"]
    runpy.run_path(ROOT / "docs/har_study.py")["study"](har, tmp_path / "study.png")
    assert capsys.readouterr().out.count("J = 12348.38 ") == 2
