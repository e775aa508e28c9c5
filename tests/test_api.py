"""Every public name can be looked up: in the reference page, and by `help`."""

import ast
import importlib
import inspect
import json
from dataclasses import is_dataclass
from importlib.metadata import metadata
from pathlib import Path

import pytest

import coins_env
from docs.tools import reference
from tests.released.snapshot import PACKAGES, breaks, describe, parameters

ROOT = Path(__file__).parents[1]


def test_the_reference_pages_are_up_to_date():
    assert sorted(reference.python.PACKAGES) == sorted(PACKAGES)
    for path, text in reference.pages().items():
        assert path.read_text() == text, "Run `make docs`."


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/released/data/*/surface.json")))
def test_every_call_that_a_release_took_still_works(file):
    assert list(breaks(json.loads(file.read_text()), describe(PACKAGES))) == []


def test_a_changed_signature_counts_as_a_break():
    old = {"f": parameters(lambda a, b=1, *, c=2: 0), "g": None}
    assert len(list(breaks(old, {"f": parameters(lambda a, *, b=3, d: 0)}))) == 6


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_name_and_method_has_a_docstring(package):
    module = importlib.import_module(package)
    bare = []
    for name in module.__all__:
        if not callable(thing := getattr(module, name)):
            continue
        made_up = is_dataclass(thing) and thing.__doc__.startswith(f"{name}(")
        bare += [name] * (made_up or not thing.__doc__)
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            if key[0] != "_" and (inspect.isroutine(member) or isinstance(member, property)):
                bare += [f"{name}.{key}"] * (not inspect.getdoc(getattr(thing, key)))
    assert bare == []


def test_each_function_of_three_lines_or_more_has_a_docstring():
    folders = ["coins_env", "agents/coins_agents", "benchmarks/coins_benchmarks"]
    folders += ["training/coins_training"]
    bare = []
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        top = ast.parse(file.read_text()).body
        members = [each for node in top if isinstance(node, ast.ClassDef) for each in node.body]
        for node in (*top, *members):
            if (
                not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                or node.name[:2] == "__"
            ):
                continue
            if node.end_lineno - node.body[0].lineno >= 2 and not ast.get_docstring(node):
                bare.append(f"{file.name}: {node.name}")
    assert bare == []


def test_the_version_is_the_distributions(coins):
    assert coins("--version").out == f"coins-env {coins_env.__version__}\n"
    assert f"\nversion: {coins_env.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {coins_env.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert coins_env.__version__ == metadata("coins-env")["Version"]
