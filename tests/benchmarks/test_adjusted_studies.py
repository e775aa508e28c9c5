import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from coins_agents import load_policy
from coins_benchmarks import run_tournament
from coins_benchmarks.reports import wording
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_env import CoinsError, Orders, Policy
from tests.benchmarks.paid import SHORT, Model, beat_of
from tests.browser import browser, illegible, tab  # noqa: F401


def test_a_model_gets_adjusted_scores_and_the_raw_ones_stay(tmp_path):
    one, other = Model(), Model()
    field = {"one": one.prompt(), "other": other.prompt("opportunist"), "grim": "grim"}
    plain = run_tournament(field, out=tmp_path, episodes=3, adjusted=False, **SHORT)
    asked = len(one.asked)
    summary = run_tournament(field, out=tmp_path, episodes=3, **SHORT)
    assert len(one.asked) == asked
    assert plain["adjustment"] is None and plain["differences"][0]["adjusted"] is None
    assert [e | {"adjusted": None} for e in summary["entrants"]] == plain["entrants"]
    assert list(summary["adjustment"]["raw_against"]) == ["one", "other"]
    assert "Games against one, other count raw" in wording.adjustment_notes(summary)[1]
    means = {entrant["name"]: entrant["adjusted"]["mean"] for entrant in summary["entrants"]}
    for gap in summary["differences"]:
        assert gap["adjusted"]["mean"] == pytest.approx(means[gap["first"]] - means[gap["second"]])


def test_others_can_ask_for_them(coins):
    command = ["tournament", "grim", "greedy", "--against", "honest", "--episodes", 8, "--out", "a"]
    assert "Adjusted" not in coins(*command).out
    assert "Adjusted" in coins(*command, "--adjusted").out
    entrant = json.loads(Path("a/summary.json").read_text())["entrants"][0]
    raw, adjusted = (entrant[key]["high"] - entrant[key]["mean"] for key in ("score", "adjusted"))
    assert adjusted < raw / 3
    with pytest.raises(CoinsError, match="adjusted"):
        run_tournament(["grim"], out="b", adjusted="yes")


def test_forks_never_pay_for_an_opponent_that_hides_a_model(tmp_path):
    model = Model()

    class Hiding(Policy):
        name, inner = "hiding", model.prompt()

        def __call__(self, view):
            """It asks only in forks, which come in large batches."""
            return self.inner(view) if len(view) > 20 else Orders(np.zeros(len(view), int))

    summary = run_tournament(["grim"], against=[Hiding()], out=tmp_path, episodes=2, adjusted=True)
    assert not model.asked and list(summary["adjustment"]["raw_against"]) == ["hiding"]
    assert summary["entrants"][0]["adjusted"] == summary["entrants"][0]["score"]


def test_the_seeds_that_an_open_gap_is_said_to_need_do_resolve_it():
    dice = np.random.default_rng(0)
    first = dice.normal(size=12)
    first = (first - first.mean()) / first.std(ddof=1) + 0.3
    (gap,) = paired_gaps({"a": first, "b": 0 * first}, dollars_a_seed=0.5)
    assert not gap["resolved"] and gap["more_dollars"] == gap["more_seeds"] / 2
    assert wording.what_would_resolve(gap) == "needs about 78 more seeds, $39.00"
    later = dice.normal(0.3, size=(400, 12 + gap["more_seeds"]))
    assert (
        0.74
        < np.mean([intervals.significant_sign(intervals.difference(each)) for each in later])
        < 0.86
    )
    (clear,) = paired_gaps({"a": first + 5, "b": 0 * first})
    assert clear["more_seeds"] is None and wording.what_would_resolve(clear) == ""


def test_a_tournament_with_a_policy_that_declares_itself_slow_is_announced(tmp_path, capsys):
    class Slow(Policy):
        name = "slow"
        microseconds = 6e6

        def __call__(self, view):
            return Orders(np.zeros(len(view), int))

    run_tournament([Slow()], against=["honest"], out=tmp_path, episodes=10, **SHORT)
    assert "'slow' will think for about 6 min" in capsys.readouterr().err


def test_the_report_links_a_models_worst_move_to_the_viewer(tmp_path, tab):  # noqa: F811
    def rash(system, user):
        intent = "take_theirs" if beat_of(user) == 2 else "take_mine"
        return json.dumps({"intent": intent, "notes": f"my plan for beat {beat_of(user)}"})

    field = {"rash": load_policy("llm:neighbour", model=rash), "calm": "honest"}
    settings = {"episodes": 2, "min_beats": 8, "max_beats": 8}
    summary = run_tournament(field, against=["grim"], out=tmp_path, **settings)
    moves = summary["adjustment"]["worst_moves"]["rash"]
    assert (moves[0]["beat"], moves[0]["played"]) == (2, "take_theirs")
    assert len({(move["seed"], move["seat"]) for move in moves}) == len(moves) > 1
    tab.set_viewport_size({"width": 360, "height": 800})
    tab.goto((tmp_path / "report.html").as_uri())
    assert illegible(tab) == []
    tab.get_by_text("take_theirs in beat 2 against grim").first.click()
    feed = tab.frame_locator("iframe").locator("#feed")
    expect(feed).to_contain_text("my plan for beat 2", use_inner_text=True)
    expect(feed.locator("details[open] table.worth")).to_be_visible()
