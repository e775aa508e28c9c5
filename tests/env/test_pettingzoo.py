import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks
from pettingzoo.test.state_test import state_test

import coins_env
from coins_env import CoinsError, Intent, Order, Orders, Policy, env, parallel_env

BOTH_HOLD = {"player_0": 4, "player_1": 4}


@pytest.mark.parametrize(
    "check",
    [
        lambda: checks.api_test(env(), num_cycles=100),
        lambda: checks.parallel_api_test(parallel_env(), num_cycles=100),
        lambda: checks.seed_test(env),
        lambda: checks.parallel_seed_test(parallel_env),
        lambda: state_test(env(), parallel_env()),
        lambda: checks.render_test(lambda **settings: env(ticks_per_beat=2, **settings)),
        lambda: checks.max_cycles_test(coins_env),
    ],
    ids=["api", "parallel_api", "seed", "parallel_seed", "state", "render", "max_cycles"],
)
def test_pettingzoos_own_checks_pass(check):
    check()


def test_both_faces_are_registered():
    assert pettingzoo.make("parallel", "coins/coins-v0", variant="harsh").config.theft_penalty == 3
    assert isinstance(pettingzoo.make("aec", "coins/coins-v0"), pettingzoo.AECEnv)


def test_the_rules_terminate_and_only_the_last_step_has_infos():
    game = parallel_env(min_beats=2, max_beats=2, max_cycles=2)
    assert game.reset(seed=7)[1] == {"player_0": {}, "player_1": {}}
    assert game.step({"player_0": 0, "player_1": 1})[4] == {"player_0": {}, "player_1": {}}
    _, _, terminated, truncated, infos = game.step({"player_0": 0, "player_1": 1})
    assert (all(terminated.values()), any(truncated.values()), game.agents) == (True, False, [])
    results = game.replay()["results"]
    assert results["stolenFrom"][0] > 0
    for seat, agent in enumerate(game.possible_agents):
        keys = {
            "score": "scores",
            "pickups": "pickups",
            "thefts": "thefts",
            "stolen_from": "stolenFrom",
        }
        expected = {ours: results[theirs][seat] for ours, theirs in keys.items()}
        assert infos[agent] == expected | {"beats": 2, "reason": "beat_cap"}
    with pytest.raises(RuntimeError, match="reset"):
        game.step(BOTH_HOLD)


def test_an_assigned_max_cycles_truncates_as_a_deadline():
    game = env()
    game.max_cycles = 1
    game.reset(seed=7)
    game.step(0), game.step(0)
    assert game.last()[2:4] == (False, True)
    assert game.replay()["results"]["reason"] == "deadline"
    assert game.json_observation("player_1")["beat"] == 1


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"player_0": 1}, "no action for player_1"),
        ({"player_0": 1, "player1": 1}, "Did you mean 'player_1'"),
        (BOTH_HOLD | {"player_2": 1}, "Unknown agent 'player_2'"),
        ([1, 1], "must be a dict"),
        (BOTH_HOLD | {"player_1": "take_al"}, "Did you mean 'take_any'"),
    ],
)
def test_actions_for_the_wrong_agents_are_refused(actions, message):
    game = parallel_env()
    game.reset(seed=0)
    with pytest.raises(CoinsError, match=message):
        game.step(actions)
    assert game.json_observation("player_0")["beat"] == 1


def test_the_state_is_the_two_observations():
    game = parallel_env()
    observations, _ = game.reset(seed=0)
    assert (game.state() == np.concatenate(list(observations.values()))).all()


@pytest.mark.parametrize("make", [env, parallel_env])
def test_render_takes_its_mode_by_position(make):
    game = make()
    game.reset(seed=0)
    assert "Copper" in game.render("ansi")


class Diarist(Policy):
    name = "diarist"

    def __call__(self, view):
        return Orders.of([Order(Intent.GUARD, "scripted", "hi", view.notes[0] + "x")])


def test_a_consulted_order_is_recorded_only_if_it_is_played():
    game = parallel_env(max_cycles=4)
    game.reset(seed=0)
    for obey in (True, True, False, True):
        advice = game.consult("player_1", Diarist())
        game.step({"player_0": 0, "player_1": advice if obey else Intent.HOLD})
    orders = [e for e in game.replay()["events"] if e["k"] == "order" and e["seat"] == 1]
    assert [order["notes"] for order in orders] == ["x", "xx", "", "x"]
    assert [order["source"] for order in orders] == ["scripted"] * 2 + ["external", "scripted"]
    game.reset(seed=0)
    for _ in range(4):
        game.step(BOTH_HOLD)
    assert game.replay()["policyNames"] == ["Copper", "Cobalt"]


def test_a_policy_whose_advice_was_never_played_is_not_named_in_the_replay():
    game = parallel_env(max_cycles=1)
    game.reset(seed=0)
    game.consult("player_0", Diarist()), game.consult("player_1", Diarist())
    game.step({"player_0": Intent.GUARD, "player_1": Intent.HOLD})
    assert game.replay()["policyNames"] == ["diarist", "Cobalt"]


@pytest.mark.parametrize("policy", ["greedy", lambda observation: "hold"])
def test_consulting_what_is_no_policy_says_how_to_get_one(policy):
    game = parallel_env()
    game.reset(seed=0)
    with pytest.raises(CoinsError, match="load_policy"):
        game.consult("player_0", policy)


@pytest.mark.parametrize("make", [env, parallel_env])
@pytest.mark.parametrize("beats", [0, "3", 2.5])
def test_a_bad_max_cycles_is_refused_when_it_is_assigned(make, beats):
    game = make(max_cycles=7)
    with pytest.raises(CoinsError, match="max_cycles must be an integer"):
        game.max_cycles = beats
    assert game.max_cycles == 7
