"""A function's stored games must not outlive a change to how it plays."""

import runpy

import pytest

from coins_benchmarks.tournament.source import source_of

MODULE = """
from functools import cache, partial

PATIENCE, CACHE = 2, {}

def robbed(observation, depth=0):
    return robbed(observation, 1) if depth else observation["them"]["thefts"]

def plain(observation, answer="take_any"):
    CACHE[observation["beat"]] = 1
    return answer if any(robbed(observation) > PATIENCE for _ in "x") else "hold"

@cache
def limit():
    return 7

def cached(observation):
    return limit()

def always(intent):
    return lambda observation: intent

class Bot:
    def __call__(self, observation):
        return "take_mine"

def unrelated():
    return "spare"

closure, bound, bot = always("guard"), partial(plain, answer="take_theirs"), Bot()
method = bot.__call__
"""


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize(
    ("name", "old", "new", "noticed"),
    [
        ("plain", "= 2,", "= 3,", True),
        ("plain", '"thefts"', '"pickups"', True),
        ("plain", '"take_any"', '"guard"', True),
        ("cached", "return 7", "return 8", True),
        ("closure", '"guard"', '"hold"', True),
        ("bound", '"take_theirs"', '"hold"', True),
        ("bot", '"take_mine"', '"hold"', True),
        ("method", '"take_mine"', '"hold"', True),
        ("plain", '"spare"', '"other"', False),
        ("plain", "{}", "{1: 1}", False),
    ],
)
def test_which_edits_are_noticed(tmp_path, saved, name, old, new, noticed):
    def load(text, file):
        if saved:
            file.write_text(text)
            return source_of(runpy.run_path(str(file))[name])
        exec(text, scope := {})
        return source_of(scope[name])

    before = load(MODULE, tmp_path / "a.py")
    assert (load(MODULE.replace(old, new), tmp_path / "b.py") != before) == noticed
