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
WITH_EXAMPLES = [page for page, text in PAGES.items() if "```python" in text]


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[str(Path(page))], re.DOTALL)), names)
    return names


@pytest.mark.parametrize("page", [page for page in WITH_EXAMPLES if Path(page).name != "monitoring.md"])
def test_the_examples_find_the_states_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = run_examples(page)
    assert adjusted_rand_score(names["states"], names["labels"]) > 0.95
    printed = " ".join(capsys.readouterr().out.split())
    for shown in re.findall(r"```\n\n```text\n(.*?)```", PAGES[page], re.DOTALL):
        assert " ".join(shown.split()) in printed


def test_the_monitoring_example_finds_its_fault(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = run_examples("docs/monitoring.md")["summary"]
    assert [alarm["column"] for alarm in summary["alarms"]] == ["pressure"]
    assert not summary["drift"]["detected"]


def test_the_gpu_example_gives_the_labels_of_the_cpu(gpu, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/example-gpu.md")
    assert capsys.readouterr().out.endswith("Rows whose label differs: 0\n")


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
