"""Stand-in models for the tests of paid studies."""

import json
import re
import zlib

from coins_agents import load_policy
from coins_env.intents import INTENT_NAMES

SHORT = {"min_beats": 3, "max_beats": 3}


def wilful(user):
    """Any intent, but always the same one for a prompt. Some first replies are unusable."""
    number = zlib.crc32(user.encode())
    if number % 9 == 0 and "could not be used" not in user:
        return "Let me think."
    return json.dumps({"intent": INTENT_NAMES[number % 5], "say": "hello", "notes": str(number)})


def by_prompt(request):
    return wilful(request.user)


def beat_of(user):
    return int(re.search(r"before beat (\d+)", user)[1])


class Model:
    """A model function that lists what it was asked."""

    def __init__(self, answer=wilful):
        self.answer, self.asked = answer, []

    def __call__(self, system, user):
        self.asked.append(user)
        return self.answer(user)

    def prompt(self, strategy="neighbour", identity="v1", **options):
        return load_policy(f"llm:{strategy}", model=self, identity=identity, **options)
