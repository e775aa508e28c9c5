"""Check a model's stated probabilities against how often it really plays each intent.

python agents/examples/probabilities.py hf:HuggingFaceTB/SmolLM2-135M-Instruct
python agents/examples/probabilities.py openai:smollm --base-url http://127.0.0.1:8080
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from coins_agents.llm import ModelOptions, PromptPolicy
from coins_env import BatchEnv, Intent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--base-url", help="of a llama-server")
parser.add_argument("--draws", type=int, default=1000)
arguments = parser.parse_args()

# A small model needs a schema to answer at all. With names of one letter, the schema only scales
# the five probabilities up. With longer ones, it would also complete a stray "h" to "hold".
FRAMING = """
version = 1
system = 'Reply in JSON, with one of the letters A, B, C, D and E as your "intent".'
user = "{{ strategy }}"
hint = "Try again."
intents = { take_mine = "A", take_any = "B", take_theirs = "C", guard = "D", hold = "E" }
"""
folder = tempfile.TemporaryDirectory()
framing = Path(folder.name, "letters.toml")
framing.write_text(FRAMING)

options = {"model": arguments.model, "framing": framing, "temperature": 1, "logprobs": True}
if arguments.base_url:
    # By default llama-server never draws an unlikely token.
    plain_sampling = {"top_k": 0, "top_p": 1, "min_p": 0}
    options |= {"base_url": arguments.base_url, "extra_body": plain_sampling}
    options |= {"reply_schema": "intent", "max_in_flight": 1, "request_timeout": 120}
rooms = BatchEnv(arguments.draws)
rooms.reset(seed=0)
replies = "\n".join(f'{{"intent": "{letter}"}}' for letter in "ABCDE")
strategy = f"Repeat any one of these lines.\n{replies}"
orders = PromptPolicy(strategy, ModelOptions(**options))(rooms.view(0))

stated = [order.extra["attempts"][-1]["probabilities"] for order in orders.details]
odds = np.array([[each.get(intent.name.lower(), 0) for intent in Intent] for each in stated])
print(f"The five intents have {odds.sum(axis=1).mean():.1%} of the probability. Among them:")
expected = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
played = np.bincount(orders.intents, minlength=len(Intent)) / arguments.draws
for intent in Intent:
    print(f"{intent.name.lower():12} stated {expected[intent]:6.1%}  played {played[intent]:6.1%}")
