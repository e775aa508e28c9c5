"""The manual's code prints what it says, and its commands, links and tables are true."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from coins_env import cli
from coins_env.config import FIELDS
from docs.tools import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# A block of Python, and what the page says that it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def pages_with(text):
    pages = [page for page in PAGES if text in page.read_text()]
    if text == "```python":  # this one needs a server, and has a test of its own
        pages.remove(ROOT / "docs/analysis.md")
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("```python")
def test_a_pages_code_prints_what_the_page_shows(coins, capsys, page):
    scope = {"__name__": "manual"}
    for example in EXAMPLE.finditer(page.read_text()):
        exec(example[1], scope)
        printed = capsys.readouterr().out
        if example[2] is not None:
            assert printed == example[2]
    if page.name == "README.md":  # its learner's score differs a little between processors
        assert scope["score"] > 22


@pages_with("```sh")
def test_a_pages_commands_are_ones_that_coins_takes(page):
    commands = typer.main.get_command(cli.build_app()).commands
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("coins "):
                _, name, *words = shlex.split(line.partition(" > ")[0], comments=True)
                commands[name].make_context(name, words)  # raises on an unknown flag or a bad value


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_hand_written_pages_stay_short():
    texts = [page.read_text() for page in PAGES]
    assert sum(len(text.split()) for text in texts if reference.NOTICE not in text) < 20_000


def test_the_config_table_has_the_codes_defaults_and_ranges():
    page = (ROOT / "docs/rules.md").read_text().replace("..`max_beats`", "..1000")
    for name, (default, low, high) in FIELDS.items():
        assert f"| `{name}` | {default} | {low}..{high} |" in page
