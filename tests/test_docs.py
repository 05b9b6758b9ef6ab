import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import Bunch

ROOT = Path(__file__).parent.parent


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), names)
    return names


@pytest.mark.parametrize(
    "page", ["README", *(f"docs/{name}" for name in ("estimators", "trees", "distances", "choosing-k", "tables"))]
)
def test_the_examples_run_and_find_the_states(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples(f"{page}.md")
    assert adjusted_rand_score(names["states"], names["labels"]) > 0.95


def test_the_devices_example(capsys):
    run_examples("docs/devices.md")
    assert capsys.readouterr().out.startswith("numpy ")


def test_the_har_study(data_file, tmp_path, capsys):
    train, test = (np.load(data_file(f"har_{part}.npz")) for part in ("train", "test"))
    har = Bunch(X_train=train["X"].astype(float), y_train=train["y"], X_test=test["X"].astype(float), y_test=test["y"])
    har.activity_names = train["activity_names"]
    runpy.run_path(ROOT / "docs/har_study.py")["study"](har, tmp_path / "study.png")
    assert capsys.readouterr().out.count("J = 12348.38 ") == 2
