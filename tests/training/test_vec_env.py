import copy
from collections import Counter

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from coins_agents import load_policy
from coins_env import CoinsError, Intent, parallel_env
from coins_training import CoinsVecEnv
from coins_training.evaluation import FIRST_SEED
from coins_training.pool import LEAGUE_SIZE
from coins_training.rewards import inequity_aversion

AGENTS = ["player_0", "player_1"]
BRIEF = {"min_beats": 1, "max_beats": 1}


def started(*arguments, seed=0, **options):
    env = CoinsVecEnv(*arguments, **options)
    env.seed(seed)
    return env, env.reset()


def episodes(env, seen, steps):
    """Each finished episode under random actions: its seat's number, its beats and its info."""
    random, running = np.random.default_rng(0), [[] for _ in seen]
    for _ in range(steps):
        actions = random.integers(0, 5, env.num_envs)
        following, rewards, dones, infos = env.step(actions)
        for at, info in enumerate(infos):
            running[at].append((seen[at], actions[at], rewards[at]))
            assert bool(info) == dones[at]
            if info:
                yield at, running[at], info
                running[at] = []
        seen = following


def last_infos(env):
    return env.step(np.zeros(env.num_envs, int))[3]


def forgetful_unless_noted(observation):
    return {"intent": "take_any" if observation["notes"] else "hold", "notes": "seen"}


@pytest.mark.parametrize("prosocial", [0, 0.5])
def test_it_plays_the_episodes_of_parallel_env(prosocial):
    pool = {p.name: p for p in map(load_policy, ["reciprocator", "random", forgetful_unless_noted])}
    env, seen = started(6, list(pool.values()), prosocial=prosocial, variant="short-fuse")
    met = set()
    for _, beats, info in episodes(env, seen, 60):
        me, other = AGENTS[info["seat"]], AGENTS[1 - info["seat"]]
        game = parallel_env(variant="short-fuse")
        expected, _ = game.reset(seed=info["seed"])
        for observation, action, reward in beats:
            assert np.array_equal(observation, expected[me])
            actions = {me: action, other: game.consult(other, pool[info["opponent"]])}
            expected, rewards, _, _, infos = game.step(actions)
            assert reward == rewards[me] + prosocial * rewards[other]
        assert not game.agents
        assert np.array_equal(info["terminal_observation"], expected[me])
        assert {key: info[key] for key in infos[me]} == infos[me]
        assert info["episode"] == {"r": infos[me]["score"], "l": len(beats)}
        met.add((info["opponent"], info["seat"]))
    assert len(met) == 6


def test_in_self_play_neighbours_share_a_game():
    env, seen = started(4, "self")
    finished = list(episodes(env, seen, 50))
    assert len(finished) >= 8
    for (at, first, info), (beside, second, _) in zip(finished[::2], finished[1::2], strict=True):
        assert (beside, info["opponent"]) == (at + 1, "self")
        game = parallel_env()
        expected, _ = game.reset(seed=info["seed"])
        for beat in zip(first, second, strict=True):
            observations, actions, rewards = zip(*beat, strict=True)
            assert np.array_equal(observations, list(expected.values()))
            expected, earned, *_ = game.step(dict(zip(AGENTS, actions, strict=True)))
            assert list(rewards) == list(earned.values())
        assert not game.agents


def test_seats_and_opponents_are_drawn_by_weight_and_apart():
    env, _ = started(8000, {"honest": 3, "greedy": 1, "Self ": 4}, **BRIEF)
    counts = Counter((info["opponent"], info["seat"]) for info in last_infos(env))
    for seat in (0, 1):
        assert counts["self", seat] == 2000
        assert counts["honest", seat] == pytest.approx(1500, abs=120)
        assert counts["greedy", seat] == pytest.approx(500, abs=80)


def test_the_league_fields_its_newest_members_from_the_next_game_on():
    env, _ = started(400, "league", **BRIEF)
    for number in range(LEAGUE_SIZE + 2):
        member = copy.copy(load_policy("honest"))
        object.__setattr__(member, "name", number)
        env.add_to_league(member)
    assert {info["opponent"] for info in last_infos(env)} == {"random"}
    assert {info["opponent"] for info in last_infos(env)} == set(range(2, LEAGUE_SIZE + 2))


def test_the_league_lets_old_members_go_once_their_games_have_ended():
    env, _ = started(8, "league", min_beats=20, max_beats=20)
    for beat in range(100):
        env.add_to_league("honest" if beat else "grim")
        infos = last_infos(env)
        assert len(env.pool.policies) <= LEAGUE_SIZE + env.num_envs
        if beat == 19:  # the founder was drawn before the first snapshot, and is long out of date
            assert {info["opponent"] for info in infos} == {"random"}


def test_a_reward_of_ones_own():
    def rewards(**options):
        env, _ = started(8, ["greedy", "self"], **options)
        return np.array([env.step(np.ones(8, int))[1] for _ in range(20)])

    mine = rewards()
    theirs = rewards(prosocial=1) - mine
    assert np.array_equal(rewards(reward=lambda a, b: 3 * a - b), 3 * mine - theirs)
    assert (mine != theirs).any()
    mine, theirs = np.array([1, -2, 1.0]), np.array([-2, 1, 1.0])
    assert inequity_aversion(mine, theirs, envy=2, guilt=0.5).tolist() == [-0.5, -8, 1]


def test_neighbouring_seeds_share_no_games_and_none_is_an_evaluation_seed():
    def games(seed):
        env, _ = started(256, seed=seed, **BRIEF)
        return {info["seed"] for _ in range(3) for info in last_infos(env)}

    assert len(games(0) | games(1)) == 2 * 3 * 256
    assert games(0) == games(0)
    assert max(games(2**63 - 1)) < FIRST_SEED


def test_a_seed_serves_one_reset_and_arrays_are_fresh():
    env, first = started(4)
    kept = first.copy()
    assert not np.array_equal(env.reset(), kept)
    env.step(np.ones(4, int))
    assert np.array_equal(first, kept)
    assert not np.array_equal(CoinsVecEnv(4).reset(), CoinsVecEnv(4).reset())


def test_a_copy_continues_alike_and_apart():
    env, _ = started(4, ["random", "self"])
    twin = copy.deepcopy(env)
    runs = [[each.step(np.ones(4, int))[0] for _ in range(30)] for each in (env, twin)]
    assert np.array_equal(*runs)


def test_sb3_reports_the_games_own_scores_under_mixed_rewards():
    def scores(prosocial):
        env = CoinsVecEnv(4, "greedy", prosocial=prosocial)
        model = PPO("MlpPolicy", env, seed=1)
        return evaluate_policy(model, env, 8, return_episode_rewards=True)[0]

    assert scores(1) == scores(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "num_envs must be"),
        ({"num_envs": 3, "opponents": "self"}, "in pairs"),
        ({"num_envs": 2, "opponents": ["self", "honest"]}, "at least 3"),
        ({"opponents": []}, "at least one"),
        ({"opponents": "gredy"}, "Did you mean 'greedy'"),
        ({"opponents": "leage"}, "Did you mean 'league'"),
        ({"opponents": "llm:prompt.txt"}, "each step would be a request"),
        ({"opponents": {"greedy": 0}}, "above 0"),
        ({"opponents": {"greedy": float("nan")}}, "above 0"),
        ({"prosocial": float("inf")}, "finite"),
        ({"prosocial": 1, "reward": np.add}, "not both"),
        ({"reward": lambda mine, theirs: 1.0}, "the shape"),
        ({"reward": lambda mine, theirs: mine + np.nan}, "gave nan"),
        ({"reward": lambda mine, theirs: None}, "takes two arrays.* gave None"),
        ({"coin_cup": 3}, "coin_cap"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(CoinsError, match=message):
        CoinsVecEnv(**{"num_envs": 4} | arguments)


def test_misuse_is_refused():
    env = CoinsVecEnv(2)
    with pytest.raises(RuntimeError, match="reset"):
        env.step(np.zeros(2, int))
    env.reset()
    with pytest.raises(CoinsError, match="An action"):
        env.step(np.array([0, len(Intent)]))
    with pytest.raises(CoinsError, match="no league"):
        env.add_to_league("honest")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prosocial", float("nan")),
        ("prosocial", "1"),
        ("reward", "envy"),
        ("opponents", ["greedy"]),
        ("num_envs", 2),
        ("render_mode", "human"),
    ],
)
def test_an_assignment_that_could_not_take_effect_is_refused(name, value):
    with pytest.raises((CoinsError, AttributeError), match=f"{name}|render"):
        setattr(CoinsVecEnv(4), name, value)
