"""A user's program, written against the manual of 0.1.0. It writes into the working folder.

Whatever it uses is promised. If it fails, mend the package, not the program.
"""

import json
import pickle
from collections import Counter
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from stable_baselines3 import PPO

import coins_env
from coins_agents import Agent, load_policy, play
from coins_agents.llm import ModelOptions, PromptPolicy, Tally, tally
from coins_benchmarks import check_dilemma, profile_policy, run_tournament, tournament_replay
from coins_env import (
    OBSERVATION_FIELDS,
    OBSERVATION_VERSION,
    BatchEnv,
    CoinsError,
    Config,
    Intent,
    Order,
    Orders,
    Policy,
    View,
    parallel_env,
    read_replay,
    verify_replay,
    write_replay,
)
from coins_training import CoinsVecEnv, best_response, export

SEATS = ["player_0", "player_1"]
SHORT = {"min_beats": 3, "max_beats": 3}
LAST_INFO = {"score", "pickups", "thefts", "stolen_from", "beats", "reason"}
DEFAULTS = {
    **{"ticks_per_beat": 20, "min_beats": 12, "max_beats": 24, "end_chance_permille": 120},
    **{"coin_cap": 8, "coin_spawn_interval_ticks": 12, "initial_coins": 6, "pickup_reward": 1},
    **{"theft_penalty": 2, "step_cooldown_ticks": 3, "punish_threshold": 2, "punish_beats": 4},
    "truce_beats": 3,
}
AGAINST_RANDOM = {  # the scores on seed 7
    "honest": [2, 18],
    "greedy": [11, -8],
    "tit-for-tat": [-2, 15],
    "reciprocator": [1, 5],
    "random": [7, 12],
    "one-strike": [10, 3],
    "one-strike-harsh": [5, 1],
    "three-strike": [2, 14],
    "three-strike-harsh": [2, 14],
    "grim": [13, -5],
    "noisy": [2, 18],
    "late-defector": [8, 9],
    "champion": [13, -5],
    "diplomat": [13, -5],
}
MODEL_OPTIONS = {
    **{"model": "openai:any", "base_url": "http://127.0.0.1:9/v1", "lenient": True},
    **{"reply_schema": "intent", "temperature": 0.5, "max_tokens": 60, "request_timeout": 30},
    **{"max_in_flight": 2, "requests_per_minute": 600, "invoke_model": False},
}


class SoreLoser(Policy):
    name = "sore-loser"

    def __call__(self, view):
        behind = view.scores[:, 0] < view.scores[:, 1]
        return Orders(intents=np.where(behind, Intent.TAKE_ANY, Intent.TAKE_MINE))


class Diarist(Policy):
    name = "diarist"

    def __call__(self, view):
        return Orders.of([Order(intent=Intent.GUARD, say="Hi", notes=n + "x") for n in view.notes])


def thief(observation):
    return "take_any"


def polite_model(system, user):
    return '{"intent": "take_mine", "say": "After you.", "notes": "calm"}'


def scores(replay):
    return replay["results"]["scores"]


def ordered(replay, seat, key):
    return [e[key] for e in replay["events"] if e["k"] == "order" and e["seat"] == seat]


def configs():
    assert {name: getattr(Config(), name) for name in DEFAULTS} == DEFAULTS
    assert Config(**DEFAULTS) == Config("standard")
    config = Config(variant="harsh", coin_cap=12)
    assert (config.variant, config.theft_penalty, config.coin_cap) == ("harsh", 3, 12)
    assert Config.from_json(config.to_json(), variant="harsh") == config
    assert [Config(v).min_beats for v in ("long-shadow", "short-fuse", "scarce")] == [18, 6, 12]
    names = "TAKE_MINE", "TAKE_ANY", "TAKE_THEIRS", "GUARD", "HOLD"
    assert [Intent[name] for name in names] == [0, 1, 2, 3, 4]
    assert issubclass(CoinsError, ValueError)
    with pytest.raises(CoinsError, match="coin_cap"):
        Config(coin_cap=48)


def parallel_face():
    game = parallel_env(variant="harsh", coin_cap=12, render_mode="ansi")
    with pytest.raises(RuntimeError):
        game.step(dict.fromkeys(SEATS, 0))
    observations, infos = game.reset(seed=7, options=None)
    assert game.agents == game.possible_agents == SEATS
    assert game.action_space(agent="player_0").n == 5
    assert game.observation_space(agent="player_0").contains(observations["player_0"])
    assert game.state().tolist() == [*observations["player_0"], *observations["player_1"]]
    assert "(v)" in game.render()
    with pytest.raises(CoinsError):
        game.step(dict.fromkeys(SEATS, 5))
    total = 0
    while game.agents:
        assert infos == {"player_0": {}, "player_1": {}}
        seen = game.json_observation(agent="player_1")
        assert seen == game.view(agent="player_1").to_json(room=0)
        actions = {"player_0": 1, "player_1": game.consult(agent="player_1", policy=Diarist())}
        _, rewards, terminations, truncations, infos = game.step(actions=actions)
        total += rewards["player_0"]
    assert all(terminations.values()) and not any(truncations.values())
    assert infos["player_0"].keys() == LAST_INFO
    replay = game.replay()
    assert scores(replay) == scores(play("greedy", Diarist(), seed=7, variant="harsh", coin_cap=12))
    assert total == infos["player_0"]["score"] == scores(replay)[0]
    assert ordered(replay, 1, "notes")[:2] == ["x", "xx"] and replay["policyNames"][1] == "diarist"
    game.close()

    game = parallel_env(config=Config("scarce"), max_cycles=1, render_mode="rgb_array")
    game.reset(seed=0)
    *_, truncations, infos = game.step(dict.fromkeys(SEATS, Intent.HOLD))
    assert game.max_cycles == 1 and truncations["player_0"]
    assert infos["player_0"]["reason"] == "deadline"
    assert game.render().shape == (464, 768, 3)


def turn_based_face():
    game = coins_env.env(variant="standard", render_mode="ansi", max_cycles=30, **SHORT)
    game.reset(seed=7, options=None)
    assert game.state().shape == (426,) and game.observe(agent="player_0").shape == (213,)
    assert game.json_observation(agent="player_1") == game.view(agent="player_1").to_json(0)
    assert game.max_cycles == 30 and "[^]" in game.render()
    for agent in game.agent_iter():
        over = game.last()[2]
        game.step(action=None if over else game.consult(agent=agent, policy=load_policy("greedy")))
    assert scores(game.replay()) == scores(play("greedy", "greedy", seed=7, **SHORT))
    for kind in ("aec", "parallel"):
        assert pettingzoo.make(kind, "coins/coins-v0").possible_agents == SEATS


def gymnasium_faces():
    for opponent in ("tit-for-tat", load_policy("champion"), Diarist()):
        single = gymnasium.make("coins_env:Coins-v0", opponent=opponent, seat=1, **SHORT)
        single.reset(seed=7)
        assert single.unwrapped.json_observation() == single.unwrapped.view().to_json(0)
        total = sum(single.step(Intent.TAKE_ANY)[1] for _ in range(3))
        expected = scores(play(opponent, "greedy", seed=7, **SHORT))
        assert scores(single.unwrapped.replay()) == expected and total == expected[1]
    for mode, beat in (("NextStep", 3), ("SameStep", 0), ("Disabled", 3)):
        many = gymnasium.make_vec(
            "coins_env:Coins-v0", num_envs=4, opponent="greedy", autoreset_mode=mode, **SHORT
        )
        many.reset(seed=0)
        for _ in range(3):
            observations, _, terminations, truncations, _ = many.step(np.zeros(4, int))
        assert terminations.all() and not truncations.any()
        assert observations[:, 0] == pytest.approx([beat / (beat + 12)] * 4)


def batches_and_views():
    batch = BatchEnv(rooms=4, threads=2, variant="harsh", **SHORT)
    observations = batch.reset(seed=10)
    assert (observations.shape, observations.dtype) == ((4, 2, 213), np.float32)
    policies, total = [load_policy("reciprocator"), load_policy("greedy")], 0
    for _ in range(3):
        view, before = batch.view(seat=1), observations.copy()
        intents = [policy(batch.view(seat)).intents for seat, policy in enumerate(policies)]
        step = batch.step(intents=np.stack(intents, axis=1))
        observations, total = step.observations, total + step.rewards
    final = step.final
    games = [play(*policies, seed=s, variant="harsh", **SHORT)["results"] for s in range(10, 14)]
    assert step.ended.all() and final.rooms.tolist() == [0, 1, 2, 3]
    assert final.observations.shape == (4, 2, 213) and final.seeds.tolist() == [10, 11, 12, 13]
    assert (total == final.scores).all() and list(final.reasons) == ["beat_cap"] * 4
    for name in ("scores", "pickups", "thefts", "beats"):
        assert getattr(final, name).tolist() == [game[name] for game in games]

    shapes = {
        (4,): ("seat", "beats_played", "luck", "notes"),
        (4, 2): ("scores", "pickups", "thefts", "last_theft_beat", "coin_counts"),
        (4, 2, 2): ("positions",),
        (4, 2, 7, 7): ("coins",),
        (4, 3, 2): ("theft_history", "pickup_history"),
        (4, 3): ("intent_history",),
    }
    for shape, names in shapes.items():
        assert {np.shape(getattr(view, name)) for name in names} == {shape}
    assert view.intent_history[0].tolist() == [1, 1, -1] and view.config.theft_penalty == 3
    assert (view.flat() == before[:, 1]).all() and len(view) == 4
    assert (View.from_json(observation=view.to_json(room=2)).flat()[0] == before[2, 1]).all()
    assert OBSERVATION_VERSION == 0 and OBSERVATION_FIELDS["board"] == slice(164, 213)
    assert (OBSERVATION_FIELDS["my_x"].start, OBSERVATION_FIELDS["their_x"].start) == (16, 30)


def policies_and_replays():
    for name, expected in AGAINST_RANDOM.items():
        assert scores(play(load_policy(spec=name), "random", seed=7)) == expected, name
    robbed = scores(play("greedy", SoreLoser(), seed=7))
    Path("my_own_thief.py").write_text("def steal(seen):\n    return {'intent': 'take_any'}\n")
    for policy in (thief, lambda seen: Intent.TAKE_ANY, "py:my_own_thief:steal"):
        assert scores(play(policy, SoreLoser(), seed=7)) == robbed
    replay = play(
        first=Diarist(),
        second="grim",
        seed=7,
        names=["a", "b"],
        timeout=600,
        config=Config(**SHORT),
    )
    assert replay["policyNames"] == ["a", "b"] and ordered(replay, 0, "say") == ["Hi"] * 3
    assert ordered(replay, 0, "source") + ordered(replay, 1, "source") == [
        *["external"] * 3,
        *["scripted"] * 3,
    ]
    write_replay(replay=replay, path="game.json")
    assert read_replay(path=Path("game.json")) == replay == json.loads(json.dumps(replay))
    verify_replay(replay=replay)
    replay["frames"][5]["sc"][0] += 1
    with pytest.raises(CoinsError, match="5"):
        verify_replay(replay)


def prompts():
    options = ModelOptions(**MODEL_OPTIONS)
    assert {name: getattr(options, name) for name in MODEL_OPTIONS} == MODEL_OPTIONS
    assert isinstance(load_policy("llm:opportunist", **MODEL_OPTIONS), PromptPolicy)
    assert PromptPolicy(strategy="Be fair.", options=options, name="fair").name == "fair"

    replies = iter(["No.", '{"intent": "hold"}', "No.", "No.", 'So: {"intent": "take-any"}'])
    Path("strategy.txt").write_text("Be fair.")
    policy = load_policy(
        "llm:strategy.txt", model=lambda system, user: next(replies), lenient=True, transcript="log"
    )
    replay = play(policy, "greedy", seed=7, **SHORT)
    assert ordered(replay, 0, "source") == ["retry", "fallback", "llm"]
    count = tally(replay=replay, seat=0)
    assert isinstance(count, Tally) and count.failures == Counter(invalid=3)
    assert (count.own, count.decisions, count.requests) == (2, 3, 5)
    assert (count.first_try, count.retried, count.fallbacks) == (1, 1, 1)
    assert count.input_tokens == count.output_tokens == 0 <= count.latency_ms
    assert len(Path("log").read_text().splitlines()) == 5

    policy = pickle.loads(pickle.dumps(load_policy("llm:sheriff", model=polite_model)))
    env = parallel_env(**SHORT)
    agents = [
        Agent("llm:neighbour", env, "player_0", model=polite_model, max_in_flight=1),
        Agent(policy=policy, env=env, agent="player_1"),
    ]
    env.reset(seed=7)
    while env.agents:
        env.step({seat: agent.act() for seat, agent in zip(SEATS, agents, strict=True)})
    assert ordered(env.replay(), 1, "say") == ["After you."] * 3
    many = gymnasium.make_vec("coins_env:Coins-v0", num_envs=2, opponent=policy)
    many.reset(seed=0)
    assert many.step(np.zeros(2, int))[1].min() >= 0


def training():
    opponents = {"reciprocator": 2, "self": 1, "league": 1}
    env = CoinsVecEnv(num_envs=8, opponents=opponents, prosocial=0.5, variant="harsh", **SHORT)
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=32, n_epochs=1, seed=0).learn(32)
    env.add_to_league(model)
    env.add_to_league(policy="grim")
    export(model=model, path="mine.npz")
    model.save("mine.zip")
    specs = model, load_policy(model), "learned:mine.npz", "learned:mine.zip"
    assert len({tuple(ordered(play(s, "greedy", seed=7), 0, "intent")) for s in specs}) == 1

    for opponents in ("honest", [SoreLoser(), thief]):
        env = CoinsVecEnv(2, opponents, config=Config(**SHORT))
        env.seed(seed=1)
        assert env.reset().shape == (2, 213)
        infos = [env.step(np.ones(2, int))[3][0] for _ in range(3)]
        more = {"seed", "seat", "opponent", "terminal_observation", "episode"}
        assert infos[:2] == [{}, {}] and infos[2].keys() >= LAST_INFO | more
    learner = best_response(policy=load_policy("honest"), config=Config(**SHORT), steps=1, seed=1)
    assert isinstance(learner, Policy) and play(learner, "honest", **SHORT)["beats"] == 3


def studies():
    summary = run_tournament(
        policies={"mine": thief, "grim": "grim"},
        against=["baselines"],
        out="cup",
        episodes=2,
        seed=3,
        max_requests=None,
        ray=None,
        variant="harsh",
        **SHORT,
    )
    assert summary == json.loads(Path("cup/summary.json").read_text(encoding="utf-8"))
    assert (summary["first_seed"], summary["seeds"], summary["variant"]) == (3, 2, "harsh")
    assert summary["entrants"][0]["score"].keys() >= {"mean", "low", "high"}
    replay = tournament_replay(folder="cup", first="mine", second="greedy", seed=4)
    assert scores(replay) == scores(play(thief, "greedy", seed=4, variant="harsh", **SHORT))

    Path("cup.toml").write_text(
        'episodes = 2\nagainst = ["honest"]\n[config]\nmin_beats = 3\nmax_beats = 3\n'
        '[[entrant]]\nname = "mine"\npolicy = "greedy"\n'
    )
    assert run_tournament("cup.toml", out=Path("from-file"))["entrants"][0]["name"] == "mine"

    figures = profile_policy(
        policy="grim",
        out="sheet",
        episodes=2,
        seed=1,
        best_response=False,
        max_requests=None,
        config=Config("short-fuse"),
    )
    assert (figures["name"], figures["panel"], len(figures["partners"])) == ("grim", "panel-v1", 11)
    assert Path(figures["folder"], "profile.html").is_file()

    figures = check_dilemma(episodes=50, seed=1, variant="harsh", coin_cap=12)
    assert figures["dilemma"] == "yes" == figures["conditions"]["T > R"]["holds"]
    assert list(figures["payoffs"]) == ["temptation", "reward", "punishment", "sucker"]
    assert check_dilemma(episodes=50, theft_penalty=0)["dilemma"] != "yes"


PARTS = (
    *(configs, parallel_face, turn_based_face, gymnasium_faces, batches_and_views),
    *(policies_and_replays, prompts, training, studies),
)

if __name__ == "__main__":
    for part in PARTS:
        part()
