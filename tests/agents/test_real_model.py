"""A whole game by a real model. docs/prompts.md says how to serve one.

Set COINS_TEST_MODEL_URL to the server's address and COINS_TEST_MODEL to its model, and run
`pytest -m slow -s tests/agents/test_real_model.py`.
"""

import os
import signal
import subprocess
import sys
import time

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


@pytest.mark.slow
def test_ctrl_c_in_the_middle_of_a_local_models_pass_ends_cleanly():
    code = "import signal; signal.signal(2, signal.default_int_handler); "  # if we ignore it
    code += "from coins_env.cli import main; main()"
    command = [sys.executable, "-u", "-c", code, "play", "llm:sheriff", "greedy"]
    command += ["--model", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as game:
        next(line for line in game.stdout if line.startswith("   1"))
        time.sleep(0.3)
        game.send_signal(signal.SIGINT)
        assert "you stopped it" in game.stdout.read()
    assert game.returncode == 130
