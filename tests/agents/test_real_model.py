"""A whole game by a real model. docs/prompts.md says how to serve one."""

import os

import pytest

from coins_agents import load_policy, play
from coins_agents.llm import tally
from coins_env import verify_replay

URL = os.environ.get("COINS_TEST_MODEL_URL")


@pytest.mark.slow
@pytest.mark.skipif(not URL, reason="set COINS_TEST_MODEL_URL to a chat-completion server")
@pytest.mark.parametrize("schema", ["intent", "full"])
def test_a_real_model_held_to_the_schema_makes_its_own_decisions(schema):
    model = "openai:" + os.environ.get("COINS_TEST_MODEL", "smollm")
    policy = load_policy(
        "llm:neighbour", model=model, base_url=URL, reply_schema=schema, request_timeout=120
    )
    replay = play(policy, "greedy", seed=7)
    count = tally(replay, 0)
    print(f"\n{count.own} of {count.requests} replies valid: {count}")
    verify_replay(replay)
    assert count.decisions == replay["beats"] >= 12
    assert count.own >= 0.9 * count.decisions
    assert count.input_tokens > count.output_tokens > 0
