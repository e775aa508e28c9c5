"""What the user did, for `make.py` to do with the release and the tests to do again today."""

import csv
import json
import re
import zlib
from pathlib import Path

import numpy as np

from coins_agents import play
from coins_agents.llm import PromptPolicy
from coins_benchmarks import profile_policy, run_tournament
from tests.reference import replay_digests

HERE = Path(__file__).parent
DATA = HERE / "data"
INTENTS = ("take_mine", "take_any", "take_theirs", "guard", "hold")
STRATEGY = "Be fair, and answer a theft. Café rules apply."

# To be followed by the model's flags. The games differ in length.
HALF_PAID = [
    *("tournament", "llm:fair.txt", "grim", "--against", "greedy,tit-for-tat,llm:sheriff"),
    *("--episodes", "3", "--seed", "5", "--variant", "harsh", "--out", "out"),
    *("--set", "min_beats=3", "--set", "max_beats=5", "--set", "end_chance_permille=400"),
]


def situation(user):
    """A decision, told from a prompt's facts so that its wording does not matter."""
    facts = re.findall(r"^You are \w+|memo-\d+|\(\d,\d\)|(?<=before )beat \d+", user)
    return " ".join(facts) + (" again" if "could not be used" in user else "")


def model(system, user):
    """Always the same reply to one situation. Some first replies are unusable."""
    facts = situation(user)
    number = zlib.crc32(facts.encode())
    if number % 7 == 0 and not facts.endswith("again"):
        return "Let me think."
    reply = {"intent": INTENTS[number % 5], "say": f"Olé {number % 100}", "notes": f"memo-{number}"}
    return json.dumps(reply)


def tournament(function, strategy=STRATEGY):
    from released_players import SoreLoser

    field = {
        "=fair": PromptPolicy(strategy, function=function),
        "grudge": "py:released_players:grudge",
        "sore": SoreLoser(),
        "mine": f"learned:{DATA / 'weights.npz'}",
        **{name: name for name in ("diplomat", "noisy", "reciprocator")},
    }
    settings = {"min_beats": 3, "max_beats": 5, "end_chance_permille": 400}
    return run_tournament(field, out="out", episodes=2, seed=11, **settings)


def profile(function):
    policy = PromptPolicy(STRATEGY, function=function, name="fair")
    return profile_policy(policy, out="out", episodes=2, min_beats=6, max_beats=7, ticks_per_beat=9)


def orders(replay, keys=("beat", "seat", "intent", "source", "say", "notes")):
    return [
        {key: event[key] for key in keys} for event in replay["events"] if event["k"] == "order"
    ]


def game(replay):
    return {"orders": orders(replay), "results": replay["results"], **replay_digests(replay)}


def games_of(policy):
    """A digest of each game that it plays from either seat."""
    pairs = (policy, "tit-for-tat"), ("random", policy)
    return [replay_digests(play(*pair, seed=seed)) for pair in pairs for seed in range(2)]


def rows(folder):
    with Path(folder, "episodes.csv").open(encoding="utf-8-sig", newline="") as file:
        return {"{policy_0} | {policy_1} | {seed}".format(**r): r for r in csv.DictReader(file)}


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def layers(path):
    with np.load(path) as arrays:
        return {name: arrays[name] for name in arrays if name.startswith(("weight_", "bias_"))}
