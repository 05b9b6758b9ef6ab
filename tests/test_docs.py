import re
from pathlib import Path

from sklearn.metrics import adjusted_rand_score

ROOT = Path(__file__).parent.parent


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), names)
    return names


def test_the_examples_run_and_find_the_states(capsys):
    for page in ("README.md", "docs/estimators.md"):
        names = run_examples(page)
        assert adjusted_rand_score(names["states"], names["labels"]) > 0.95
    run_examples("docs/devices.md")
    assert capsys.readouterr().out.startswith("numpy ")
