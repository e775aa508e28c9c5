"""The manual's code runs, and its links and tables are true."""

import re
from pathlib import Path

import pytest

from coins_env.config import FIELDS
from coins_env.observations import flat

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_python_of(page):
    scope = {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, scope)
    return scope


def test_the_readmes_code_runs_and_stock_ppo_learns_to_score_above_22(coins):
    assert run_python_of("README.md")["score"] > 22


@pytest.mark.parametrize(
    "page", ["environments", "evaluation", "formats", "prompts", "training", "watching"]
)
def test_a_pages_code_runs(coins, page):
    assert len(run_python_of(f"docs/{page}.md")) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def observation_table():
    rows = ["| Index | Field | Raw value x | Stored as |", "|---|---|---|---|"]
    for field in (field for field in flat.LAYOUT if not field.name.startswith("their_")):
        first = flat.SLICES[field.name].start
        index = f"{first}–{first + field.size - 1}" if field.size > 1 else first
        stored = f"x / {field.scale}" if field.span else f"x / (\\|x\\| + {field.scale})"
        rows.append(
            f"| {index} | `{field.name}` | {field.meaning} | {stored.removesuffix(' / 1')} |"
        )
    return "\n".join(rows)


def test_the_observations_table_is_the_codes_own_layout():
    assert observation_table() in (ROOT / "docs/environments.md").read_text()


def test_the_config_table_has_the_codes_defaults_and_ranges():
    page = (ROOT / "docs/rules.md").read_text().replace("..`max_beats`", "..1000")
    for name, (default, low, high) in FIELDS.items():
        assert f"| `{name}` | {default} | {low}..{high} |" in page
