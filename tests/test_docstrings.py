"""The API reference is generated from the docstrings, so these tests hold them to the code."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

import xpcluster as xc

DOCS = Path(__file__).parent.parent / "docs"
is_public_method = runpy.run_path(DOCS / "conf.py")["is_public_method"]

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (xc, xc.datasets, xc.distances, xc.metrics, xc.plot)
    for name in module.__all__
    if callable(getattr(module, name))
}
# A method that several classes inherit is listed once, under the class that defines it.
METHODS = {
    member.__qualname__: member
    for owner in filter(inspect.isclass, PUBLIC.values())
    for name, member in inspect.getmembers(owner)
    if is_public_method(name, member)
}
EVERYTHING = PUBLIC | METHODS


def sections(name):
    # Not inspect.getdoc, which would take a missing docstring from a base class.
    return NumpyDocString(inspect.cleandoc(EVERYTHING[name].__doc__ or ""))


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (DOCS / "api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(xc.__all__)


@pytest.mark.parametrize("name", EVERYTHING)
def test_the_parameters_match_the_signature(name):
    described = sections(name)["Parameters"]
    names = [each.strip().lstrip("*") for entry in described for each in entry.name.split(",")]
    assert names == [each for each in inspect.signature(EVERYTHING[name]).parameters if each != "self"]
    assert [entry.name for entry in described if not entry.desc] == []


@pytest.mark.parametrize("name", EVERYTHING)
def test_the_purpose_and_the_result_are_described(name):
    subject, docstring = EVERYTHING[name], sections(name)
    assert docstring["Summary"]
    if inspect.isclass(subject):
        assert docstring["Attributes"]
    elif inspect.signature(subject).return_annotation is not None:
        assert docstring["Returns"]


@pytest.mark.parametrize("name", PUBLIC)
def test_there_is_an_example(name):
    assert ">>> import xpcluster as xc" in sections(name)["Examples"]


@pytest.mark.parametrize("name", [name for name, subject in EVERYTHING.items() if ">>>" in (subject.__doc__ or "")])
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(EVERYTHING[name].__doc__, {}, name, None, None)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(examples)
    pyplot.close("all")
    assert result.failed == 0
