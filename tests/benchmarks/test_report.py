import json
import re

import pytest
from playwright.sync_api import expect

from coins_agents import load_policy
from coins_agents.llm.spending.prices import money
from coins_benchmarks import profile_policy, run_tournament
from coins_benchmarks.cli.tables import show_tournament
from coins_benchmarks.reports import wording
from coins_env.baselines import Scripted
from tests.agents.model_server import INPUT_TOKENS, OUTPUT_TOKENS, ModelServer
from tests.benchmarks.rows import read_rows
from tests.browser import browser, illegible, tab  # noqa: F401

SCRIPT = "</script><script>alert(1)</script>"
NAMES = [SCRIPT, '=HYPERLINK("x")', "_$\\frac{$ 硬貨,\x1b[31m"]
LONG_NAMES = [
    "neighbour-prompt-gpt4o-temp0.7",
    "neighbour-prompt-llama-temp0.7",
    "寛容な隣人のプロンプト・温度〇・七・長い名前の実験",
    "Добрый сосед, длинное название опыта",
    "الجار المتسامح",
    "W" * 61,
]
SHORT = {"min_beats": 3, "max_beats": 3}
PHONE, DESK, PAPER = ({"width": width, "height": 800} for width in (360, 1280, 700))


def prompt(reply):
    return load_policy("llm:neighbour", model=lambda system, user: reply)


def illegible_anywhere(page):
    found = []
    for size, media in ((DESK, "screen"), (PHONE, "screen"), (PAPER, "print")):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        found += [f"{size['width']} px: {fault}" for fault in illegible(page)]
    page.emulate_media(media="screen")
    return found


def test_the_report_shows_the_figures_and_names_stay_text(tmp_path, tab):  # noqa: F811
    model = prompt(json.dumps({"intent": "take_any", "say": SCRIPT}))
    field = dict(zip(NAMES, [model, "honest", "grim"], strict=True))
    summary = run_tournament(field, out=tmp_path, episodes=2, **SHORT)
    names = {row["policy_0"] for row in read_rows(tmp_path)}
    assert names == {SCRIPT, '\'=HYPERLINK("x")', "_$\\frac{$ 硬貨, [31m"}

    tab.goto((tmp_path / "report.html").as_uri())
    for row, entrant in enumerate(summary["entrants"], 1):
        line = tab.locator("#leaderboard tr").nth(row)
        expect(line).to_contain_text(entrant["name"])
        expect(line).to_contain_text(f"{entrant['score']['mean']:.2f}")
    tab.locator("iframe").scroll_into_view_if_needed()
    expect(tab.frame_locator("iframe").locator("#feed")).to_contain_text(SCRIPT)


def test_forty_long_names_are_legible_on_a_desk_a_phone_and_paper(tmp_path, tab):  # noqa: F811
    field = {
        f"{LONG_NAMES[n % 6]}-{n}": Scripted(lambda view, n=n: 1 * (view.luck < n // 2 / 20), "x")
        for n in range(40)
    }
    run_tournament(field, out=tmp_path, episodes=10, **SHORT)
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.frame_locator("iframe").locator("#chooser option")).to_have_count(40)
    tab.set_viewport_size(PHONE)
    tab.locator("iframe").scroll_into_view_if_needed()
    expect(tab.locator("iframe")).not_to_have_css("height", "680px")  # it asks for what it needs
    tab.evaluate("scrollTo(0, 0)")
    assert illegible_anywhere(tab) == []
    for section in ("#leaderboard", "#intents", "#cost", "#survival", ".paper thead"):
        assert sorted(tab.locator(f"{section} bdi").all_text_contents()) == sorted(field)

    tab.set_viewport_size(PHONE)
    tab.locator("#payoffs").evaluate("box => { box.scrollIntoView(); box.scrollTo(1e5, 1e5) }")
    for heading in ("#payoffs tbody th", "#payoffs thead th"):
        expect(tab.locator(heading).last).to_be_in_viewport(ratio=0.9)


def test_broken_models_stand_out_and_empty_sections_say_why(tmp_path, tab):  # noqa: F811
    field = {"grim": "grim", "mute": prompt("")}
    against = {"honest": "honest", "mute opponent": prompt("")}
    run_tournament(field, against=against, out=tmp_path, episodes=1, **SHORT)
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator(".warning")).to_contain_text(["not ranked", "Scores against it still count"])
    warning, caution = (
        tab.locator(kind).first.evaluate("banner => getComputedStyle(banner).backgroundColor")
        for kind in (".warning", ".caution")
    )
    assert warning != caution
    expect(tab.locator("#models div", has_text="an opponent")).to_contain_text("12 fallbacks")
    expect(tab.locator("h2:text('Are the gaps real?') + p")).to_contain_text("Only one entrant")
    expect(tab.locator("h2:text('Who survives') + p")).to_contain_text("two ranked entrants")
    tab.locator("iframe").scroll_into_view_if_needed()
    viewer = tab.frame_locator("iframe")
    expect(viewer.locator("#chooser option").first).to_contain_text("mute ⚠ against")
    expect(viewer.locator("#strip rect.shade").first).to_be_attached()
    viewer.locator("#strip").evaluate("chart => chart.style.width = 0")  # as before its layout
    expect(viewer.locator("#strip rect.shade").first).to_have_attribute(
        "width", re.compile(r"^(0\.\d+|1)$"), timeout=10_000
    )


def test_a_model_is_shown_with_its_dollars_and_its_transcript(tmp_path, tab):  # noqa: F811
    with ModelServer('<think>Nobody has stolen.</think>{"intent": "take_mine"}') as server:
        options = {"model": "openai:stand-in", "base_url": f"{server.url}/v1", "price": "100,500"}
        field = {"calm": load_policy("llm:neighbour", **options)}
        against = ["honest", "tit-for-tat"]
        summary = run_tournament(
            field, against=against, out=tmp_path, episodes=1, adjusted=False, **SHORT
        )
    model, sent = summary["models"]["calm"], len(server.requests)
    dollars = sent * (100 * INPUT_TOKENS + 500 * OUTPUT_TOKENS) / 1e6
    assert (sent, model["requests"], model["requests_saved"]) == (6, 6, 6)
    assert model["dollars"] == pytest.approx(dollars)

    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator("#leaderboard")).to_contain_text(money(dollars))
    expect(tab.locator("#models")).to_contain_text("saved 6 requests")
    expect(tab.locator("#models")).to_contain_text("openai:stand-in. Framing: standard.")
    expect(tab.frame_locator("iframe").locator("#chooser option")).to_have_count(2)
    tab.set_viewport_size(PHONE)  # where the feed is far down in its frame
    tab.get_by_text("Read a game with its transcript").click()
    feed = tab.frame_locator("iframe").locator("#feed")
    expect(tab.locator("iframe")).not_to_have_css("height", "680px")
    expect(feed.locator(".order:focus")).to_be_in_viewport(ratio=0.9)
    expect(feed.locator("summary").first).to_be_visible()
    for part in feed.locator("summary").all():
        part.click()
    for text in (server.requests[0].system[:40], "Nobody has stolen.", '{"intent": "take_mine"}'):
        expect(feed).to_contain_text(text, use_inner_text=True)


def test_a_leaderboard_keeps_its_columns_and_a_printout_says_what_it_leaves_out(tmp_path, tab):  # noqa: F811
    field = ["greedy", "honest", "grim", "noisy"]
    run_tournament(field, out=tmp_path, episodes=3, adjusted=True, theft_penalty=100, **SHORT)
    tab.goto((tmp_path / "report.html").as_uri())
    for width in (641, 781, 901, 1100):
        tab.set_viewport_size({"width": width, "height": 300})
        tab.locator("#leaderboard tr").nth(2).evaluate("row => row.scrollIntoView()")
        for heading in tab.locator("#leaderboard thead th:not(.name)").all():
            expect(heading).to_be_in_viewport(ratio=0.95)

    tab.emulate_media(media="print")
    fold = tab.get_by_text("All 6 pairs")
    expect(fold).to_be_visible()
    assert "Open it" in fold.evaluate("fold => getComputedStyle(fold, '::after').content")


def test_a_gap_names_its_leader_first(tmp_path, tab, capsys):  # noqa: F811
    # On these seeds, luck ranks the entrants one way and the adjusted scores the other.
    field = ["noisy", "honest"]
    summary = run_tournament(
        field, against=["grim"], out=tmp_path, episodes=6, adjusted=True, **SHORT
    )
    [gap] = summary["differences"]
    assert gap["adjusted"]["mean"] < 0 < gap["mean"]
    tab.goto((tmp_path / "report.html").as_uri())
    row = tab.locator(".gaps tbody tr")
    expect(row).to_contain_text(f"{gap['second']} over {gap['first']}")
    for lead, shown in zip((gap, gap["adjusted"]), row.locator("span").all()[:2], strict=True):
        expect(shown).to_have_text(f"{-lead['mean']:.2f} ± {lead['high'] - lead['mean']:.2f}")
    show_tournament(summary)
    assert f"{gap['second']} − {gap['first']}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("margin", "places", "text"),
    [(0.01, 1, "1.04 ± 0.01"), (0.002, 2, "1.040 ± 0.002"), (0.3, 1, "1.0 ± 0.3")],
)
def test_a_mean_has_as_many_places_as_its_margin(margin, places, text):
    estimate = {"mean": 1.04, "low": 1.04 - margin, "high": 1.04 + margin}
    assert wording.with_margin(estimate, places) == text


def test_names_that_hold_commas_are_listed_with_semicolons(tmp_path):
    field = {f"honest, copy={n}": "honest" for n in range(3)}
    summary = run_tournament(field, against=["grim"], out=tmp_path, episodes=1, **SHORT)
    assert "from honest, copy=1; honest, copy=2." in wording.conclusion(summary)[1]


def test_games_too_long_for_the_page_are_named(tmp_path):
    rules = {"min_beats": 334, "max_beats": 334, "ticks_per_beat": 120}  # just over 40,000 ticks
    run_tournament(["grim", "honest"], against=["greedy"], out=tmp_path, episodes=1, **rules)
    notice = (tmp_path / "report.html").read_text().partition('id="unsampled"')[2]
    assert "grim" in notice and "honest" in notice


def test_the_character_sheet(tmp_path, tab):  # noqa: F811
    def copycat(view):
        return 1 * (view.thefts[:, 1] > 0)

    profile_policy(Scripted(copycat, SCRIPT), out=tmp_path, episodes=200)
    tab.goto((tmp_path / "profile.html").as_uri())
    expect(tab.locator("h1")).to_have_text(f"Coins profile: {SCRIPT}")
    expect(tab.locator("dl div", has_text="forgive").first).to_contain_text("Never")
    expect(tab.locator("#partners tr")).to_have_count(13)
    assert len(set(tab.locator("dt").all_text_contents())) == 6
    assert illegible_anywhere(tab) == []


def test_a_profile_says_why_it_cannot_tell_forgiveness(tmp_path, tab):  # noqa: F811
    profile_policy("greedy", out=tmp_path, episodes=10)
    tab.goto((tmp_path / "profile.html").as_uri())
    forgiving = tab.locator("dl div", has_text="Does it forgive")
    expect(forgiving).to_contain_text(["It is hostile anyway"] * 2)


def test_a_model_that_never_decided_is_given_no_character(tmp_path, tab):  # noqa: F811
    profile_policy(prompt(""), out=tmp_path, episodes=1, min_beats=1, max_beats=1)
    tab.goto((tmp_path / "profile.html").as_uri())
    expect(tab.locator(".warning")).to_contain_text("100.0% of its decisions fell back")
    expect(tab.locator("dl:not(#provenance) dd")).to_have_count(0)
