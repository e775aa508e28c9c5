"""The same seed gives the same game as in the original."""

import itertools

import numpy as np
import pytest

from coins_env import BatchEnv, Config, parallel_env
from coins_env.baselines import BASELINES, BUILT_IN
from coins_env.intents import intent_named
from tests.reference import (
    CASES,
    MEANS,
    PEACE,
    observations_digest,
    original_replay,
    replay_digests,
)


def play_case(case):
    game = parallel_env(config=Config.from_json(case["config"], case["variant"]))
    game.reset(seed=case["seed"])
    pairs = [[game.json_observation(agent) for agent in game.possible_agents]]
    while game.agents:
        game.step(
            {
                agent: BUILT_IN[seat](game.view(agent)).intents[0]
                if isinstance(seat, str)
                else intent_named(seat[len(pairs) - 1])
                for agent, seat in zip(game.agents, case["seats"], strict=True)
            }
        )
        pairs.append([game.json_observation(agent) for agent in game.possible_agents])
    return game.replay(), pairs


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_a_recorded_game_matches(case):
    replay, pairs = play_case(case)
    found = {key: replay["results"][key] for key in ("scores", "beats", "reason")}
    found |= replay_digests(replay) | {"observations": observations_digest(pairs)}
    assert found == {key: case[key] for key in found}


def test_a_whole_replay_equals_the_originals():
    replay, _ = play_case(CASES[0])
    for event in replay["events"]:
        if event["k"] == "order":
            event["source"] = "scripted"
    assert replay == original_replay()


@pytest.mark.parametrize("pairing", list(itertools.product(BASELINES, repeat=2)), ids="/".join)
def test_the_baselines_mean_scores_match(pairing):
    batch = BatchEnv(5000)
    batch.reset(seed=0)
    scores, beats, playing = np.zeros((5000, 2)), np.zeros(5000), np.ones(5000, bool)
    while playing.any():
        orders = [BUILT_IN[name](batch.view(seat)) for seat, name in enumerate(pairing)]
        step = batch.step(np.stack([order.intents for order in orders], axis=1))
        scores[playing] += step.rewards[playing]
        beats += playing
        playing &= ~step.ended
    assert scores.mean(axis=0) == pytest.approx(MEANS.get(pairing, PEACE), abs=0.00501)
    assert beats.mean() == pytest.approx(17.77, abs=0.005)
