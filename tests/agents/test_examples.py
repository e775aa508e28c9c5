"""The examples for language models. The fine-tune downloads SmolLM2-135M."""

import json
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from coins_agents import load_policy, play
from coins_agents.llm import tally
from tests.agents.prompting import beats, orders_of

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "agents" / "examples"
pytestmark = pytest.mark.slow

# Inspect's stand-in model: it plays take_any, but only at the second try.
EVALUATE = """
import json, sys
from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage

def answer(messages, *_):
    output = ModelOutput.from_content("m", '{"intent": "K"}' * ("not be used" in messages[1].text))
    output.usage = ModelUsage()  # or Inspect would download a tokenizer to count with
    return output

model = {"model": "mockllm/m", "model_args": {"custom_outputs": answer}}
(log,) = eval(sys.argv[1], task_args={"framing": "neutral", "seeds": 2}, display="none", **model)
assert log.status == "success", log.error
print(json.dumps({score.name: score.metrics["mean"].value for score in log.results.scores}))
"""


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def test_a_short_fine_tune_learns_the_reply_and_then_plays(tmp_path):
    printed = run(sys.executable, EXAMPLES / "finetune.py", "--rows", 10, "--out", tmp_path)
    first, second = map(float, re.findall(r"'loss': '?([\d.]+)", printed))
    assert second < first / 2
    policy = load_policy(f"llm:{EXAMPLES}/strategies/thief.txt", model=f"hf:{tmp_path}")
    replay = play(policy, "greedy", seed=7, **beats(2))
    assert (tally(replay, 0).first_try, orders_of(replay)[0]["framing"]) == (2, "compact")


def test_a_random_model_agrees_with_no_teacher(tmp_path):
    from tests.tiny_model import save_tiny_model

    save_tiny_model(tmp_path)
    printed = run(sys.executable, EXAMPLES / "agreement.py", f"hf:{tmp_path}", "--seeds", 1)
    shares = [float(share) for share in re.findall(r": ([\d.]+)% of", printed)]
    assert len(shares) == 3 and max(shares) < 70


def test_inspect_scores_what_play_gives(tmp_path):
    folder = ROOT / ".venv-inspect"  # Inspect needs an older boto3
    if not (python := folder / "bin" / "python").exists():
        venv.create(folder, with_pip=True)
    run(python, "-m", "pip", "install", "--quiet", "--editable", ROOT, "inspect-ai")
    (tmp_path / "task.py").write_text((EXAMPLES / "inspect_task.py").read_text())
    found = json.loads(run(python, "-c", EVALUATE, "task.py", cwd=tmp_path).splitlines()[-1])
    scores = [
        play(*["greedy", other][:: 1 - 2 * seat], seed=seed)["results"]["scores"][seat]
        for other in ("honest", "greedy", "reciprocator", "tit-for-tat")
        for seat in (0, 1)
        for seed in (0, 1)
    ]
    assert found == pytest.approx({"score": sum(scores) / 16, "valid": 0.5})
