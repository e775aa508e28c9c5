import json
from pathlib import Path

import numpy as np
import pytest

from coins_agents import InformedPlanner, load_policy, play_many
from coins_agents.games import play_both_seats
from coins_benchmarks import profile_policy
from coins_benchmarks.forks import clone
from coins_benchmarks.forks.adjusted import adjust
from coins_benchmarks.forks.exploit import Prober, find_exploit, plan_seeds
from coins_benchmarks.reports.character import character
from coins_benchmarks.workflows import best_response
from coins_env import CoinsError, Config, read_replay, verify_replay
from tests.benchmarks import stand_ins
from tests.benchmarks.paid import Model

STANDARD = Config()


def test_the_better_of_planner_and_ppo_is_reported(coins, monkeypatch):
    import coins_training

    monkeypatch.setattr(coins_training, "best_response", lambda *_: load_policy("honest"))
    # What a policy declares sets the size of the search, so this one gets only a few seeds.
    Path("slow_honest.py").write_text(
        "from coins_env.baselines import Scripted, honest\n"
        "policy = Scripted(honest, 'slow')\n"
        "object.__setattr__(policy, 'microseconds', 500)"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    command = ["profile", "py:slow_honest:policy", "--episodes", 2, "--best-response"]
    command += ["--set", "max_beats=12"]
    assert "lower bound" in " ".join(coins(*command, "--out", "p").out.split())
    found = json.loads(Path("p/profile.json").read_text())["best_response"]
    assert found["method"] == "planner" and found["exploited"] and found["clone"] is None
    assert found["lower_bound"]["mean"] > found["tried"]["ppo"]["mean"] + 4


def test_a_clone_learns_a_rule_and_how_often_it_slips():
    def decisions(seeds):
        games = play_many(stand_ins.strict, Prober(), seeds=seeds)
        return clone.decisions_in([(games, 0)], STANDARD)

    fitted, unseen = clone.fit_clone(decisions(range(70)), "clone"), decisions(range(100, 200))
    assert (fitted.preferences(unseen.observations).argmax(1) == unseen.intents).mean() > 0.95
    intents = play_many(fitted, "honest", seeds=range(300)).intents[:, 0]
    assert 0.003 < np.isin(intents[intents >= 0], (1, 2)).mean() < 0.04


def test_a_prompt_is_cloned_within_its_budget_and_never_twice(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(clone, "STEPS", 100)
    model = Model(lambda user: '{"intent": "take_mine", "say": "peace"}')
    settings = {"min_beats": 4, "max_beats": 4, "episodes": 1, "adjusted": False}

    def profile(**options):
        return profile_policy(model.prompt(), out=tmp_path, **settings, **options)

    with pytest.raises(CoinsError, match="too few"):
        profile(best_response=True, clone_requests=50)
    assert not model.asked
    assert (
        profile(best_response=True, clone_requests=200, max_requests=100)["best_response"] is None
    )
    assert len(model.asked) == 100 and "run the" in capsys.readouterr().err
    panel = profile()["model"]["requests"]
    figures = profile(best_response=True, clone_requests=200)
    found, asked = figures["best_response"], len(model.asked)
    assert 180 < asked - panel <= 200
    assert found["exploited"] and found["clone"]["agreement"]["mean"] == 1
    assert character(figures)[-1].answer.startswith("At least")
    verify_replay(game := read_replay(tmp_path / "exploit.json"))
    assert any(event.get("say") == "peace" for event in game["events"])
    assert load_policy(f"sampled:{tmp_path / 'clone.npz'}").inputs <= clone.INPUTS
    assert profile(best_response=True, clone_requests=200)["best_response"] == found
    assert len(model.asked) == asked


def mean_against(policy, opponent, seeds):
    first, second = play_both_seats(policy, opponent, STANDARD, seeds)
    return adjust([first, second.swapped()], opponent, STANDARD).scores.mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["overlooks_single_thefts", "tires", "minds_only_losing"])
def test_a_clone_shows_most_of_a_planted_weakness(name):
    model, seeds, peace = getattr(stand_ins, name), range(20), 16.12
    found = find_exploit(model, STANDARD, plan_seeds(3000, STANDARD), [])
    by_clone = mean_against(found.responder, model, seeds) - peace
    direct = mean_against(InformedPlanner(model), model, seeds) - peace
    print(f"{name}: {by_clone:.2f} of {direct:.2f}, agreement {found.agreement['mean']:.3f}")
    assert by_clone > 0.8 * direct > 2


@pytest.mark.slow
def test_no_gain_is_claimed_from_a_strict_model():
    found = find_exploit(stand_ins.strict, STANDARD, plan_seeds(3000, STANDARD), [])
    for games, seat in found.trial:
        figures = best_response._response_figures(
            "planner", [games if seat else games.swapped()], STANDARD
        )
        assert not figures["exploited"]
