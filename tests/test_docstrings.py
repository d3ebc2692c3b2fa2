"""Every name in the reference has an example in its docstring, and all examples run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shutil
from pathlib import Path

import pytest

import morphora as mo
from morphora.cli.demo_data import write_digits, write_study

ROOT = Path(__file__).parents[1]


def public_names():
    """List the reference's functions and classes. A module stands for those that it exports."""
    reference = (ROOT / "docs/reference/index.rst").read_text()
    for name in re.findall(r"^   ~?([\w.]+)$", reference, re.MULTILINE):
        found = pkgutil.resolve_name(f"morphora.{name}")
        yield from [f"{name}.{k}" for k in found.__all__] if inspect.ismodule(found) else [name]


def other_examples():
    """Find the examples of methods and private names. They may use their module's names."""
    public = {pkgutil.resolve_name(f"morphora.{name}").__doc__ for name in public_names()}
    source = Path(mo.__file__).parent
    for path in sorted(source.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(source.parent).with_suffix("").parts)
            tests = doctest.DocTestFinder().find(importlib.import_module(name))
            yield from (test for test in tests if test.examples and test.docstring not in public)


def run(test):
    said = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not any(example.options.get(doctest.SKIP) for example in test.examples), test.name
    if runner.run(test, out=said.append).failed:
        pytest.fail("".join(said), pytrace=False)


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    write_digits(folder := tmp_path_factory.mktemp("demo"))
    write_study(folder)
    return folder


@pytest.fixture(autouse=True)
def in_demo_folder(demo_data, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo_data, tmp_path, dirs_exist_ok=True))


@pytest.mark.parametrize("name", list(public_names()))
def test_a_public_name_has_an_example_that_runs_as_it_stands(name):
    text = pkgutil.resolve_name(f"morphora.{name}").__doc__
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert test.examples, f"Give the docstring of {name} a section Examples."
    run(test)


@pytest.mark.parametrize("test", list(other_examples()), ids=lambda test: test.name)
def test_the_other_examples_run(test):
    run(test)
