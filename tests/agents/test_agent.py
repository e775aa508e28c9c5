import json

import pytest
from pettingzoo.utils import BaseParallelWrapper, OrderEnforcingWrapper

import coins_env
from coins_agents import Agent, play
from coins_env import CoinsError
from tests.agents.prompting import beats, orders_of


def model(system, user):
    say = "again" if "remember" in user else "hello"
    return json.dumps({"intent": "guard", "say": say, "notes": "remember"})


@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_agents_in_a_parallel_env_play_the_game_that_play_does(wrap):
    def function(seen):
        return {"intent": seen["beat"] % 3, "notes": seen["notes"] + "x", "say": "hi"}

    env = wrap(coins_env.parallel_env())
    agents = [Agent("random", env, "player_0"), Agent(function, env, "player_1")]
    env.reset(seed=7)
    while env.agents:
        env.step({agent.agent: agent.act() for agent in agents})
    assert env.unwrapped.replay() == play("random", function, seed=7)


def test_a_prompt_in_a_wrapped_aec_env_keeps_its_notes_for_one_episode():
    env = OrderEnforcingWrapper(coins_env.env(**beats(2)))
    agent = Agent("llm:sheriff", env, "player_1", model=model)
    for _ in range(2):
        env.reset()
        for name in env.agent_iter():
            over = env.terminations[name]
            env.step(None if over else agent.act() if name == agent.agent else 0)
        orders = orders_of(env.unwrapped.replay(), 1)
        assert [(o["source"], o["say"]) for o in orders] == [("llm", "hello"), ("llm", "again")]


def test_an_action_that_the_caller_overrules_is_not_credited_to_the_model():
    env = coins_env.parallel_env(**beats(1))
    env.reset()
    Agent("llm:sheriff", env, "player_0", model=model).act()
    env.step({"player_0": 0, "player_1": 0})
    assert orders_of(env.replay())[0]["source"] == "external"


def test_a_wrong_env_or_agent_is_named():
    with pytest.raises(CoinsError, match="parallel_env"):
        Agent("honest", coins_env.BatchEnv(1), "player_0")
    with pytest.raises(CoinsError, match="Unknown agent"):
        Agent("honest", coins_env.parallel_env(), "player_2")
