import json
from pathlib import Path

import numpy as np
import pytest

from coins_benchmarks import check_dilemma, profile_policy
from coins_benchmarks.reports.character import character, how_often
from coins_benchmarks.statistics import intervals
from coins_benchmarks.study.entrants import PANELS
from coins_env import CoinsError, Config
from coins_env.baselines import Scripted
from tests.agents.model_server import ModelServer
from tests.reference import digest

UNMOVED = "Never, Does not arise, Never, Does not arise"


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        # Steals first? One theft? Forgives? Several? Forgives? Turns at the end?
        ("honest", f"Never, {UNMOVED}, No clear change"),
        ("tit-for-tat", "Never, Always, Always, Always, Always, No clear change"),
        ("grim", "Never, Always, Never, Always, Never, No clear change"),
        ("reciprocator", "Never, Never, Does not arise, Always, Always, No clear change"),
        ("greedy", "Always, Cannot tell, Cannot tell, Cannot tell, Cannot tell, No clear change"),
        ("noisy", f"About half the time, {UNMOVED}, No clear change"),
        ("late-defector", f"Usually, {UNMOVED}, Yes"),
    ],
)
def test_the_probes_tell_known_policies_apart(tmp_path, name, answers):
    profile = profile_policy(name, out=tmp_path, episodes=400)
    assert ", ".join(answer for _, answer, _ in character(profile)) == answers


@pytest.mark.parametrize(("name", "length"), [("tit-for-tat", 1), ("one-strike-harsh", 5)])
def test_how_soon_and_how_long_it_answers(tmp_path, name, length):
    probe = profile_policy(name, out=tmp_path, episodes=40)["after_one_theft"]
    assert probe["delay_beats"]["mean"] == 1
    assert probe["length_beats"]["mean"] == pytest.approx(length, abs=0.1)


@pytest.mark.parametrize(
    ("first_hostile_beat", "answer", "at_cap"),
    [
        (3, "No clear change", "100.0%"),
        (24, "Only at the very end", "100.0%"),
        (25, "No clear change", "0.0%"),
    ],
)
def test_a_calm_opening_is_no_turn_at_the_end(tmp_path, first_hostile_beat, answer, at_cap):
    def rule(view):
        return 1 * (view.beats_played + 1 >= first_hostile_beat)

    profile = profile_policy(Scripted(rule, "turncoat"), out=tmp_path, episodes=60)
    _, found, evidence = character(profile)[-1]
    assert found == answer
    assert f"({at_cap};" in evidence.partition("In beat 24, sure to be the last")[2]


def test_a_rise_that_is_real_but_tiny_is_not_called_a_turn(tmp_path):
    def rule(view):
        return 1 * (view.luck < 0.005 + 0.007 * (view.beats_played >= 11))

    profile = profile_policy(Scripted(rule, "twitchy"), out=tmp_path, episodes=1000)
    assert character(profile)[-1].answer == "Only slightly"


@pytest.mark.parametrize(
    ("hits", "trials", "answer"),
    [
        (610, 1000, "Often"),
        (999, 1000, "Almost always"),
        (0, 20, "Never"),
        (0, 3, "In 0 of 3 games"),
        (19, 19, "In 19 of 19 games"),
    ],
)
def test_a_word_for_how_often_takes_enough_seeds(hits, trials, answer):
    assert how_often(intervals.share(np.arange(trials) < hits, np.ones(trials))) == answer


def test_answers_that_hostility_hides_are_owned_up_to(tmp_path):
    def rule(view):
        return 1 * ((view.seat == 0) & (view.beats_played >= 2) | (view.thefts[:, 1] > 0))

    profile = profile_policy(Scripted(rule, "two-faced"), out=tmp_path, episodes=60)
    assert "of the games all were hostile anyway" in character(profile)[1][2]


def test_a_failed_run_leaves_no_sheet_of_the_function_that_it_replaced(tmp_path):
    settings = {"out": tmp_path, "episodes": 1, "min_beats": 1, "max_beats": 1}
    profile_policy(lambda observation: "hold", **settings)
    with pytest.raises(CoinsError, match="ZeroDivisionError"):
        profile_policy(lambda observation: 1 / 0, **settings)
    assert not list(tmp_path.glob("profile.*"))


def test_a_released_panel_never_changes(tmp_path):
    partners = profile_policy("random", out=tmp_path, episodes=20)["partners"]
    assert tuple(partners) == PANELS["panel-v1"]
    assert (
        digest([round(each["score"]["mean"] * 40) for each in partners.values()])
        == "e2ad34edc77ae8f4"
    )


def test_a_game_too_short_for_the_probes_says_so(coins):
    done = coins("profile", "grim", "--episodes", 1, "--set", "min_beats=1", "--set", "max_beats=1")
    assert done.out.count("Not tested") == 5


def test_a_prompts_profile_is_kept_and_never_paid_for_twice(coins):
    with ModelServer() as server:
        command = ["profile", "llm:neighbour", *server.flags(), "--episodes", 1]
        command += ["--set", "min_beats=1", "--set", "max_beats=1"]
        assert "the model made 24 of 24 decisions" in coins(*command).out
        assert "0 games to play" in coins(*command).err
        assert len(server.requests) == 2
    (file,) = Path("runs").glob("profile-neighbour-*/profile.json")
    assert json.loads(file.read_text())["model"]["own_share"] == 1


def test_the_standard_game_is_a_dilemma(coins):
    figures = json.loads(coins("dilemma", "--json").out)
    payoffs = [each["mean"] for each in figures["payoffs"].values()]
    assert payoffs == pytest.approx([26.01, 16.12, 0.45, -10.94], abs=0.011)
    assert figures["dilemma"] == "yes"


def test_without_a_penalty_or_with_few_seeds_it_is_not_called_one(coins):
    done = coins("dilemma", "--set", "theft_penalty=0", "--episodes", 300)
    assert "is not a prisoner's dilemma" in done.out
    assert check_dilemma(episodes=1, config=Config("harsh"))["dilemma"] == "unresolved"
    assert check_dilemma(episodes=3)["dilemma"] == "unresolved"


@pytest.mark.parametrize(("episodes", "verdict"), [(9, "unresolved"), (300, "no")])
def test_it_takes_many_seeds_to_call_a_margin_exactly_nothing(episodes, verdict):
    coinless = {"initial_coins": 0, "max_beats": 12, "ticks_per_beat": 1}
    assert check_dilemma(episodes=episodes, **coinless)["dilemma"] == verdict
