import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks
from pettingzoo.test.state_test import state_test
from pettingzoo.utils import parallel_to_aec

from coins_env import CoinsError, Intent
from coins_env.classic import BatchEnv, parallel_env, play_many

AGENTS = ("player_0", "player_1")
BOTH_LEFT = dict.fromkeys(AGENTS, 0)


def env(**options):
    return parallel_to_aec(parallel_env(**options))


def started(seed=0, **options):
    game = parallel_env(**options)
    game.reset(seed=seed)
    return game


@pytest.mark.parametrize(
    "check",
    [
        lambda: checks.api_test(env(), num_cycles=120),
        lambda: checks.api_test(env(size=7), num_cycles=120),
        lambda: checks.parallel_api_test(parallel_env(), num_cycles=120),
        lambda: checks.seed_test(env),
        lambda: checks.parallel_seed_test(parallel_env),
        lambda: state_test(env(), parallel_env()),
        lambda: checks.render_test(env),
        lambda: checks.max_cycles_test(SimpleNamespace(env=env, parallel_env=parallel_env)),
    ],
    ids=["api", "api_7", "parallel_api", "seed", "parallel_seed", "state", "render", "max_cycles"],
)
def test_pettingzoos_own_checks_pass(check):
    check()


def test_it_is_registered():
    game = pettingzoo.make("parallel", "coins/classic-v0", size=5)
    assert game.observation_space("player_1").shape == (100,)


def test_it_plays_the_batchs_game_and_terminates_with_the_totals():
    game = parallel_env()
    observations, infos = game.reset(seed=np.int32(7), options={"unknown": 1})
    assert np.array_equal(list(observations.values()), BatchEnv(1).reset(seed=7)[0])
    scripts = {"player_0": "tit-for-tat", "player_1": "always-defect"}
    for _ in range(50):
        assert infos == {"player_0": {}, "player_1": {}}
        actions = {agent: game.consult(agent, script) for agent, script in scripts.items()}
        observations, rewards, terminated, truncated, infos = game.step(actions)
        assert {type(reward) for reward in rewards.values()} == {float}
    assert terminated["player_0"] is True and truncated["player_0"] is False
    assert (game.state() == np.concatenate(list(observations.values()))).all()
    outcomes = play_many(*scripts.values(), [7])
    assert infos["player_1"] == {
        "score": outcomes.scores[0, 1],
        "pickups": outcomes.pickups[0, 1],
        "thefts": outcomes.thefts[0, 1],
        "stolen_from": outcomes.thefts[0, 0],
        "steps": 50,
    }
    assert game.agents == []
    for stopped in (game, parallel_env()):
        with pytest.raises(RuntimeError, match="reset"):
            stopped.step(BOTH_LEFT)


def test_an_assigned_max_cycles_truncates():
    game = started()
    game.max_cycles = 1
    _, _, terminated, truncated, infos = game.step(BOTH_LEFT)
    assert (terminated["player_0"], truncated["player_0"]) == (False, True)
    assert infos["player_0"]["steps"] == 1
    with pytest.raises(CoinsError, match="max_cycles must be an integer"):
        game.max_cycles = 0


def test_numpy_integers_are_actions():
    given = started().step({"player_0": np.uint64(3), "player_1": np.array(1, np.int8)})
    plain = started().step({"player_0": 3, "player_1": 1})
    assert (given[0]["player_0"] == plain[0]["player_0"]).all()


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"player_0": 1}, "no action for player_1"),
        ({"player_0": 1, "player1": 1}, "Did you mean 'player_1'"),
        ([1, 1], "must be a dict"),
        (BOTH_LEFT | {"player_1": 4}, r"player_1 must be an integer in 0\.\.3, not 4"),
        (BOTH_LEFT | {"player_1": True}, "not True"),
        (BOTH_LEFT | {"player_1": 1.0}, "not 1.0"),
        (BOTH_LEFT | {"player_1": Intent.TAKE_ANY}, "an intent of Coins"),
    ],
)
def test_bad_actions_are_refused_before_anything_changes(actions, message):
    game = started()
    with pytest.raises(CoinsError, match=message):
        game.step(actions)
    assert game.render("ansi") == started().render("ansi")


@pytest.mark.parametrize("clone", [copy.copy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_copy_goes_on_identically_and_independently(clone):
    game = started()
    game.step(BOTH_LEFT)
    twin = clone(game)
    ours, theirs = ([each.step(BOTH_LEFT)[1::3] for _ in range(49)] for each in (game, twin))
    assert ours == theirs


@pytest.mark.parametrize("size", [3, 7])
def test_the_text_and_the_picture_show_the_observation(size):
    colours = {"R": (0xE0, 0x52, 0x3A), "B": (0x3F, 0x7C, 0xC4)}
    for seed in range(20):  # in some, the players share a cell
        game = started(seed, size=size)
        rows = game.render("ansi").splitlines()[2:-1]
        image = game.render("rgb_array")
        for plane, row, column in np.argwhere(game.state().reshape(2, 4, size, size)[0]):
            symbol = "RBrb"[plane]
            assert symbol in rows[row][1 + 3 * column :][:3]
            cell = image[64 + 80 * row :, 16 + 80 * column :][:80, :80]
            assert (cell == colours[symbol.upper()]).all(axis=2).any()
    with pytest.raises(CoinsError, match="render mode"):
        parallel_env(render_mode="picture")
