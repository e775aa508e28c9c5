"""A policy with memory, and one with notes, play the same games wherever they are fielded."""

import csv
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from coins_agents import Agent, games, load_policy, play, play_many
from coins_benchmarks import run_tournament
from coins_env import BatchEnv, CoinsError, Intent, Orders, Policy, env, parallel_env
from coins_training import CoinsVecEnv
from tests.agents.networks import random_gru

SEEDS = [3, 900, 41, 7, 12, 5]
GREEDY = Intent.TAKE_ANY


class Moody(Policy):
    """Its intent is a hash of all that it has remembered, so any slip in memory shows."""

    name, memory_size = "moody", 2

    def __call__(self, view):
        memory = 0.7 * view.memory + np.stack([view.thefts[:, 1], view.luck], axis=1)
        return Orders((memory.sum(axis=1) * 1000).astype(int) % 5, memory=memory)


def diarist(seen):
    count = (3 * int(seen["notes"] or 1) + seen["them"]["thefts"]) % 101
    return {"intent": count % 5, "notes": str(count)}


@pytest.fixture(params=[Moody(), diarist, random_gru()], ids=["memory", "notes", "gru"])
def policy(request):
    return load_policy(request.param)


def by_hand(policy, seed):
    """Seat 1's score against greedy, with the test itself carrying notes and memory."""
    game, notes, memory = parallel_env(), "", np.zeros((1, policy.memory_size), np.float32)
    game.reset(seed=seed)
    while game.agents:
        orders = policy(replace(game.view("player_1"), notes=(notes,), memory=memory))
        notes = orders[0].notes
        memory = memory if orders.memory is None else orders.memory.astype(np.float32)
        *_, infos = game.step({"player_0": GREEDY, "player_1": orders[0].intent})
    return infos["player_1"]["score"]


def by_play(policy):
    return [play("greedy", policy, seed=seed)["results"]["scores"][1] for seed in SEEDS]


def by_play_many(policy):
    return play_many("greedy", policy, seeds=SEEDS).scores[:, 1].tolist()


def by_agent(policy):
    game, scores = parallel_env(), []
    agent = Agent(policy, game, "player_1")
    for seed in SEEDS:
        game.reset(seed=seed)
        while game.agents:
            agent.act()  # asking twice changes nothing
            game.step({"player_0": GREEDY, "player_1": agent.act()})
        scores.append(game.replay()["results"]["scores"][1])
    return scores


def by_turns(policy):
    game, scores = env(), []
    for seed in SEEDS:
        game.reset(seed=seed)
        while not game.terminations["player_0"]:
            game.step(GREEDY)
            game.step(game.consult("player_1", policy))
        scores.append(game.infos["player_1"]["score"])
    return scores


def by_gymnasium(policy):
    game, scores = gymnasium.make("coins_env:Coins-v0", opponent=policy), []
    for seed in SEEDS:
        game.reset(seed=seed)
        while not game.step(GREEDY)[2]:
            pass
        scores.append(game.unwrapped.replay()["results"]["scores"][1])
    return scores


def by_batch(policy, threads=1):
    batch = BatchEnv(len(SEEDS), autoreset=False, threads=threads)
    batch.reset(seed=SEEDS)
    total = np.zeros(len(SEEDS))
    for _ in range(30):
        batch.consult(1, policy)
        intents = np.c_[np.full(len(SEEDS), GREEDY), batch.consult(1, policy).intents]
        total += batch.step(intents).rewards[:, 1]
    return total.tolist()


def by_threads(policy):
    return by_batch(policy, threads=4)


@pytest.mark.parametrize(
    "road", [by_play, by_play_many, by_agent, by_turns, by_gymnasium, by_batch, by_threads]
)
def test_each_road_gives_the_game_that_carrying_by_hand_does(policy, road):
    assert road(policy) == [by_hand(policy, seed) for seed in SEEDS]


def test_the_size_of_a_batch_changes_no_game(policy):
    whole = play_many(policy, policy, seeds=SEEDS)
    parts = [play_many(policy, policy, seeds=part) for part in (SEEDS[:4], SEEDS[4:])]
    assert (np.concatenate([part.intents for part in parts]) == whole.intents).all()


def test_more_seeds_than_one_batch_holds_are_played_in_order():
    count = games.BATCH_ROOMS + 3
    many = play_many("random", "noisy", seeds=range(count))
    last = play_many("random", "noisy", seeds=range(count - 6, count))
    assert len(many) == count and (many.intents[-6:] == last.intents).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_room_that_restarts_begins_afresh(policy, threads):
    batch, ended = BatchEnv(3, threads=threads), []
    batch.reset(seed=0)
    for _ in range(60):
        ended.append(batch.step(np.c_[[GREEDY] * 3, batch.consult(1, policy).intents]).final)
    played = type(ended[0]).join(ended)
    assert len(played) > 6
    assert (played.intents == play_many("greedy", policy, seeds=played.seeds).intents).all()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_environments_opponent_remembers(policy, mode):
    options = {"opponent": policy, "autoreset_mode": mode}
    many = gymnasium.make_vec("coins_env:Coins-v0", 2, **options)
    single = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.make("coins_env:Coins-v0", opponent=policy)] * 2, autoreset_mode=mode
    )
    many.reset(seed=0), single.reset(seed=0)
    for _ in range(50):
        assert (many.step([1, 1])[0] == single.step([1, 1])[0]).all()


def test_a_training_opponent_remembers(policy):
    vec = CoinsVecEnv(16, [policy, "honest", Moody()])
    vec.seed(0), vec.reset()
    infos = [info for _ in range(50) for info in vec.step(np.full(16, GREEDY))[3]]
    infos = [info for info in infos if info.get("opponent") == policy.name]
    assert {info["seat"] for info in infos} == {0, 1}
    for info in infos:
        pair = [policy, "greedy"] if info["seat"] else ["greedy", policy]
        assert play_many(*pair, seeds=[info["seed"]]).scores[0, info["seat"]] == info["score"]


def test_a_tournaments_entrant_remembers(policy, tmp_path):
    run_tournament([policy], against=["greedy"], out=tmp_path, episodes=4)
    with (tmp_path / "episodes.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["policy_0"] == "greedy"]
    assert [int(row["score_1"]) for row in rows] == [by_hand(policy, seed) for seed in range(4)]


@pytest.mark.parametrize(
    ("size", "memory", "message"),
    [
        (0, np.ones((2, 1)), r"\(2, 0\), not \(2, 1\)"),
        (2, np.ones(2), r"\(2, 2\), not \(2,\)"),
        (1, [[np.nan], [0]], "finite"),
        (1, [[1e300], [0]], "finite"),
        (1, [["a"], ["b"]], "numbers"),
        (-1, None, "memory_size of 'policy' must be an integer"),
    ],
)
def test_memory_that_could_not_come_back_is_refused(size, memory, message):
    class Forgetful(Policy):
        memory_size = size

        def __call__(self, view):
            return Orders(np.zeros(len(view), int), memory=memory)

    with pytest.raises(CoinsError, match=message):
        play_many(Forgetful(), "greedy", seeds=[0, 1])


def test_play_many_tells_all_that_a_replay_does():
    outcomes = play_many("noisy", "reciprocator", seeds=iter(SEEDS), variant="harsh", coin_cap=9)
    assert outcomes.truces.any()
    for row, seed in enumerate(SEEDS):
        replay = play("noisy", "reciprocator", seed=seed, variant="harsh", coin_cap=9)
        results, events = replay["results"], replay["events"]
        for key in ("scores", "pickups", "thefts", "beats"):
            assert getattr(outcomes, key)[row].tolist() == results[key]
        assert outcomes.reasons[row] == results["reason"]
        truces = [sum(e["k"] == "truce" and e["seat"] == s for e in events) for s in (0, 1)]
        assert outcomes.truces[row].tolist() == truces
        played = outcomes.intents[row].T[: results["beats"]].ravel()
        assert [Intent(each).name.lower() for each in played] == [
            event["intent"] for event in events if event["k"] == "order"
        ]
        assert (outcomes.intents[row, :, results["beats"] :] == -1).all()


def test_play_many_counts_a_models_fallbacks():
    broken = load_policy("llm:sheriff", model=lambda system, user: "no JSON")
    outcomes = play_many("greedy", broken, seeds=[0, 1], min_beats=2, max_beats=2)
    assert outcomes.fallbacks.tolist() == [[0, 2], [0, 2]]


@pytest.mark.parametrize(
    "seeds", [7, "12", [], [-1], [1.5], [True], [2**63], np.ones((2, 2), int), range(10**15)]
)
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(CoinsError, match=r"[Ss]eed"):
        play_many("greedy", "greedy", seeds=seeds)
