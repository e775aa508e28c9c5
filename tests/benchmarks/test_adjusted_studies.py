import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from coins_agents import load_policy
from coins_benchmarks import review_replay, run_tournament, tournament_replay
from coins_benchmarks.reports import wording
from coins_benchmarks.statistics import intervals
from coins_benchmarks.statistics.gaps import paired_gaps
from coins_benchmarks.statistics.intervals import SeedScores
from coins_env import CoinsError, Orders, Policy
from coins_env.baselines import Scripted
from tests.agents.model_server import INPUT_TOKENS, ModelServer
from tests.benchmarks.paid import SHORT, Model, beat_of, by_prompt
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
    (gap,) = paired_gaps({"a": SeedScores(first), "b": SeedScores(0 * first)}, None, lambda *_: 0.5)
    assert not gap["resolved"] and gap["more_dollars"] == gap["more_seeds"] / 2
    assert wording.what_would_resolve(gap) == "needs about 78 more seeds, $39.00 for these two"
    later = dice.normal(0.3, size=(400, 12 + gap["more_seeds"]))
    assert (
        0.74
        < np.mean([intervals.significant_sign(intervals.difference(each)) for each in later])
        < 0.86
    )
    (clear,) = paired_gaps({"a": SeedScores(first + 5), "b": SeedScores(0 * first)})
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


def test_a_model_that_was_never_seen_to_steal_is_allowed_one_theft(tmp_path):
    calm = Model(lambda user: '{"intent": "take_mine"}').prompt()
    field = {"calm": calm, "script": "always-mine"}
    summary = run_tournament(field, against=["grim"], out=tmp_path, episodes=10)
    model, script = (e["adjusted"] for e in summary["entrants"])
    assert model["mean"] == pytest.approx(script["mean"])  # they played the same games
    assert model["high"] - model["mean"] > 2 * (script["high"] - script["mean"])


def test_a_rare_move_widens_a_gap_and_adds_to_the_seeds_that_it_needs():
    lead = np.random.default_rng(0).normal(0.5, 0.2, 10)

    def gap(rare_move):
        raw = {"a": SeedScores(lead), "b": SeedScores(0 * lead)}
        return paired_gaps(raw, raw | {"b": SeedScores(0 * lead, rare_move)})[0]

    assert gap(0)["adjusted"]["resolved_holm"] and not gap(5)["adjusted"]["resolved_holm"]
    longer = np.resize(lead, 10 + gap(5)["more_seeds"])
    assert intervals.difference(longer, 5)["p_value"] < 0.05


# It steals for two beats, and after that only if it has ever been robbed.
BULLY = Scripted(lambda view: 1 * ((view.beats_played < 2) | (view.thefts[:, 1] > 0)), "bully")


def test_a_fallbacks_move_is_marked_and_is_not_among_the_models_worst(coins, tab):  # noqa: F811
    def mute_in_beat_3(user):
        """The fallback then answers the bully's thefts, and so starts a feud."""
        return "" if beat_of(user) == 3 else '{"intent": "take_mine"}'

    field = {"model": Model(mute_in_beat_3).prompt()}
    rules = {"min_beats": 11, "max_beats": 11, "punish_threshold": 1}
    summary = run_tournament(field, against=[BULLY], out="cup", episodes=2, **rules)
    assert all(move["beat"] != 3 for move in summary["adjustment"]["worst_moves"]["model"])
    review = review_replay(tournament_replay("cup", "model", "bully", seed=0), BULLY)
    assert [move["beat"] for move in review["beats"] if move["fallback"]] == [3]
    assert max(review["beats"], key=lambda move: move["cost"])["beat"] == 3

    options = ["--seed", 0, "--opponent", f"py:{__name__}:BULLY", "--out", "review.html"]
    said = coins("review", "cup", "model", "bully", *options).out
    assert "A fallback script played beat 3" in said and "in beat 3:" not in said
    tab.goto(Path("review.html").resolve().as_uri())
    expect(tab.locator("#findings button", has_text="Beat 3")).to_contain_text("(fallback)")


@pytest.fixture
def priced():
    """Makes prompts whose every reply costs one dollar. `priced.requests` lists them."""
    with ModelServer(by_prompt) as server:
        options = {"base_url": f"{server.url}/v1", "price": f"{1e6 / INPUT_TOKENS},0"}

        def prompt(model):
            return load_policy("llm:neighbour", model=f"openai:{model}", **options)

        prompt.requests = server.requests
        yield prompt


def test_the_price_of_a_gap_is_what_its_two_entrants_cost_by_themselves(tmp_path, priced):
    field = {"c": priced("c"), "a": priced("a"), "b": "greedy", "d": "honest"}
    settings = {"against": {"judge": priced("j"), "grim": "grim"}, "episodes": 3, "adjusted": False}
    summary = run_tournament(field, out=tmp_path / "all", **settings, **SHORT)
    open_gaps = [gap for gap in summary["differences"] if gap["more_seeds"]]
    assert len(open_gaps) > 2
    for number, gap in enumerate(open_gaps[:3]):
        before = len(priced.requests)
        pair = {name: field[name] for name in (gap["first"], gap["second"])}
        run_tournament(pair, out=tmp_path / str(number), **settings, **SHORT)
        dollars_a_seed = (len(priced.requests) - before) / 3
        assert gap["more_dollars"] == pytest.approx(gap["more_seeds"] * dollars_a_seed)


def test_an_unfinished_study_counts_only_whole_seeds_but_all_money(tmp_path, priced):
    field = {"model": priced("m")}
    settings = {"against": ["grim"], "adjusted": False, "out": tmp_path, **SHORT}
    run_tournament(field, episodes=3, **settings)
    settings["against"] = ["grim", "greedy"]
    whole = run_tournament(field, episodes=1, **settings)["models"]["model"]
    summary = run_tournament(field, episodes=3, max_requests=0, **settings)
    model = summary["models"]["model"]
    assert (summary["seeds"], model["decisions"]) == (1, 4 * 3)
    assert all(model[key] == whole[key] for key in ("own", "retried", "failures", "flagged"))
    assert model["dollars"] == pytest.approx(len(priced.requests))
    assert model["left_out_dollars"] == pytest.approx(model["dollars"] - whole["dollars"])
    assert f"includes {model['left_out_requests']} requests" in wording.model_report(model)
