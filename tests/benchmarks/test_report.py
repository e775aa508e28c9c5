import json

from playwright.sync_api import expect

from coins_agents import load_policy
from coins_benchmarks import profile_policy, run_tournament
from tests.benchmarks.rows import read_rows
from tests.browser import browser, tab  # noqa: F401

SCRIPT = "</script><script>alert(1)</script>"
NAMES = [SCRIPT, '=HYPERLINK("x")', "_$\\frac{$ 硬貨,\x1b[31m"]


def test_the_report_shows_the_figures_and_names_stay_text(tmp_path, tab):  # noqa: F811
    reply = json.dumps({"intent": "take_any", "say": SCRIPT})
    prompt = load_policy("llm:neighbour", model=lambda system, user: reply)
    field = dict(zip(NAMES, [prompt, "honest", "grim"], strict=True))
    summary = run_tournament(field, out=tmp_path, episodes=2, variant="short-fuse")
    names = {row["policy_0"] for row in read_rows(tmp_path)}
    assert names == {SCRIPT, '\'=HYPERLINK("x")', "_$\\frac{$ 硬貨, [31m"}

    tab.goto((tmp_path / "report.html").as_uri())
    for row, entrant in enumerate(summary["entrants"], 1):
        line = tab.locator("#leaderboard tr").nth(row)
        expect(line).to_contain_text(entrant["name"])
        expect(line).to_contain_text(f"{entrant['score']['mean']:.2f}")
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    tab.locator("iframe").scroll_into_view_if_needed()
    viewer = tab.frame_locator("iframe")
    viewer.locator("#chooser").select_option(
        index=[e["name"] for e in summary["entrants"]].index(SCRIPT)
    )
    expect(viewer.locator("#feed")).to_contain_text(SCRIPT)
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_phone_shows_whether_each_gap_is_resolved(tmp_path, tab):  # noqa: F811
    run_tournament(["reciprocator", "tit-for-tat"], against=["greedy"], out=tmp_path, episodes=2)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto((tmp_path / "report.html").as_uri())
    box = tab.get_by_text("not resolved").first.bounding_box()
    assert box["x"] + box["width"] <= 360


def test_the_character_sheet(tmp_path, tab):  # noqa: F811
    def copycat(observation):
        return "take_any" if observation["them"]["thefts"] else "take_mine"

    copycat.__name__ = SCRIPT
    profile_policy(copycat, out=tmp_path, episodes=4)
    tab.goto((tmp_path / "profile.html").as_uri())
    expect(tab.locator("h1")).to_have_text(f"Coins profile: {SCRIPT}")
    expect(tab.locator("dl div", has_text="forgive").first).to_contain_text("Never")
    expect(tab.locator("#partners tr")).to_have_count(13)
