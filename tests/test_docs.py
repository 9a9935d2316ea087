"""The examples in the README, the manual and the docstrings run, and print what they claim."""

import doctest
import importlib
import re
import runpy
import sys
from pathlib import Path

import pytest

import fastknn

ROOT = Path(__file__).parent.parent


def run_examples(text, name, namespace):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in page.read_text("utf-8")],
    ids=lambda page: page.name,
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), page.name, {})


@pytest.mark.parametrize("name", ["_learn.predict", "_learn.select", "_learn.weights", "scipy"])
def test_module_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"fastknn.{name}"))
    assert attempted
    assert not failed


def test_class_docstrings():
    from fastknn import sklearn

    for documented in (fastknn.Voters, sklearn.KNeighborsClassifier):
        run_examples(documented.__doc__, documented.__name__, {documented.__name__: documented})


def test_tree_docstrings():
    members = [getattr(fastknn.KDTree, name) for name in dir(fastknn.KDTree) if not name.startswith("_")]
    run_examples("\n\n".join(item.__doc__ for item in [fastknn.KDTree, *members]), "KDTree", dict(vars(fastknn)))


def test_quickstart(capsys):
    runpy.run_path(ROOT / "examples/quickstart.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.75


def test_tutorial_script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tutorial.py", str(tmp_path)])
    runpy.run_path(ROOT / "examples/tutorial.py")
    assert {path.name for path in tmp_path.iterdir()} == set(
        re.findall(r"images/(\w+\.png)", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    )
