"""`xpcluster check`."""

import json
import subprocess
import sys

import fake_gpu
import numpy as np
import pytest

from xpcluster.check import running
from xpcluster.check.families import FAMILIES
from xpcluster.cli import main
from xpcluster.engine.portable import screen


@pytest.fixture
def few_families(monkeypatch):
    chosen = [family._replace(n_rows=24) for family in FAMILIES if family.name in ("streams", "scaler")]
    monkeypatch.setattr(running, "FAMILIES", chosen)


def report(capsys, *arguments):
    status = main(["check", "--json", *arguments])
    return status, json.loads(capsys.readouterr().out)


def test_every_family_is_right_on_the_cpu(capsys):
    assert main(["check", "--backend", "numpy"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[2:20].strip() for line in lines if " right " in line] == [family.name for family in FAMILIES]
    assert (lines[0].split(", ")[1], lines[-1]) == ("cpu engine", "All results are right.")


def test_every_family_is_right_on_a_gpu(device, monkeypatch):
    if not device.place.is_cupy or device.is_interpreted:
        pytest.skip("the families' kernels are tested by themselves in the interpreter")
    for family in FAMILIES:
        n_rows = min(family.n_rows, 200) if fake_gpu.machine.n_gpus else family.n_rows
        if family.runs_on_gpu:
            assert running._run(family._replace(n_rows=n_rows), device.backend)[1] == ""


def test_each_device_is_checked_and_timed_beside_the_cpu(imitation, triton, few_families, capsys):
    status, found = report(capsys)
    assert (status, found["ok"], found["notes"]) == (0, True, [])
    engines = [(device["backend"], device["engine"]) for device in found["devices"]]
    assert engines == [("numpy", "cpu"), ("cupy:0", "gpu"), ("cupy:1", "gpu")]
    on_cpu, on_gpu = (found["devices"][index]["results"] for index in (0, 2))
    assert [result["cpu_seconds"] for result in on_gpu] == [result["seconds"] for result in on_cpu]


def test_an_engine_that_cannot_start_is_a_failure_with_its_cause(imitation, few_families, capsys):
    with fake_gpu.plugged_in(compute_capability="70"):
        status, found = report(capsys, "--backend", "cupy")
        (device,) = found["devices"]
        assert (status, found["ok"], device["engine"]) == (1, False, "portable")
        assert "this GPU has 7.0" in device["problem"]
        assert all(result["right"] for result in device["results"])
        assert main(["check", "--backend", "cupy+portable"]) == 0


def test_labels_from_plain_float32_products_are_found_wrong(few_families, monkeypatch, capsys):
    def inexact(self, X, centers, rows=None):
        X = X if rows is None else X[rows]
        return ((centers**2).sum(axis=1) - 2 * X @ centers.T).argmin(axis=1).astype(np.int32), np.zeros(len(X))

    monkeypatch.setattr(screen.Screen, "search", inexact)
    monkeypatch.setattr(running, "FAMILIES", [family for family in FAMILIES if family.name in ("k-means", "scaler")])
    assert main(["check", "--backend", "numpy+portable"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "WRONG" in lines[1]
    assert "not with their nearest centre" in lines[1]
    assert " right " in lines[2]
    assert lines[-1] == "FAILED. k-means is wrong on numpy+portable."


def test_a_gpu_that_is_named_must_be_there(capsys):
    assert main(["check", "--backend", "cupy:99"]) == 1
    assert "GPU" in capsys.readouterr().err


def test_every_family_is_right_without_numba_and_triton():
    script = """
import sys
sys.modules["numba"] = sys.modules["triton"] = None
import xpcluster as xc
from xpcluster.check.families import FAMILIES
from xpcluster.check.trial import Trial, hard_rows

for family in FAMILIES:
    family.run(hard_rows(200, "float64"), Trial("numpy+portable"))
X, _ = xc.datasets.make_sensor_data(300, 4, 3, random_state=0)
for options in ({}, {"over_time": True, "window": 20}):
    model = xc.AutoCluster(range(1, 5), backend="numpy+portable", **options).fit(X)
    assert (model.assess(X).rows["cluster"] == model.labels_).all()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
