"""Every public name can be looked up: in the reference page, and by `help`."""

import ast
import importlib
import inspect
import re
from dataclasses import is_dataclass
from importlib.metadata import metadata
from pathlib import Path

import pytest

import coins_env

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/api.md").read_text()
SECTIONS = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
PACKAGES = ["coins_env", "coins_agents", "coins_agents.llm", "coins_training", "coins_benchmarks"]
PACKAGES += ["coins_benchmarks.export", "coins_env.classic", "coins_training.native"]


def listed(package):
    """Each name in the first column, with the text of its signature if it has one."""
    cells = " ".join(re.findall(r"^\| (`.*?) \|", SECTIONS[package], re.MULTILINE))
    return dict(re.findall(r"`(\w+)(?:\((.*?)\))?`", cells))


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_each_public_name_with_its_true_parameters(package):
    module = importlib.import_module(package)
    assert sorted(listed(package)) == sorted(module.__all__)
    for name, signature in listed(package).items():
        if signature:
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            named = [each.name for each in parameters if each.kind != each.VAR_KEYWORD]
            shown = re.findall(r"(?:^|, )(\w+)", signature)
            assert shown + ["variant", "config"] * signature.endswith(", …") == named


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
    assert coins_env.__version__ == metadata("coins-env")["Version"]
