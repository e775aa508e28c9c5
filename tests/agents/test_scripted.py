"""Each scripted policy as a list of moves: a digit is the other cog's thefts in a beat."""

import pytest

from coins_agents import load_policy
from coins_env import BatchEnv, View


def moves(name, thefts, own_coin=True):
    """The policy's intent before each beat and after the last: m, a, t, g or h."""
    batch = BatchEnv(1)
    batch.reset(seed=0)
    seen = batch.view(0).to_json()
    seen["coins"] = [{"x": 4, "y": 4, "colour": "copper" if own_coin else "cobalt"}]
    seen["you"], seen["them"] = {"x": 1, "y": 1, "facing": 2}, {"x": 7, "y": 7}
    del seen["tick"], seen["ticksPlayed"]  # these and the totals then follow from the beatLog
    you = {"intent": "hold", "pickups": 0, "thefts": 0}
    log = [{"you": you, "them": {"pickups": int(n), "thefts": int(n)}} for n in thefts]
    views = [
        View.from_json(seen | {"beat": n + 1, "beatLog": log[:n]}) for n in range(len(log) + 1)
    ]
    return "".join("matgh"[load_policy(name)(view).intents[0]] for view in views)


@pytest.mark.parametrize(
    ("name", "thefts", "expected"),
    [
        ("honest", "303", "mmmm"),
        ("greedy", "000", "aaaa"),
        ("tit-for-tat", "010220", "mmamaam"),
        ("reciprocator", "10100000", "mmmttttmm"),
        ("reciprocator", "2110000000", "mttttttttmm"),
        ("reciprocator", "5100000", "mttttmmm"),
        ("grim", "01000", "mmaaaa"),
        ("one-strike", "1000000", "maaaaamm"),
        ("one-strike-harsh", "1000000", "mtttttmm"),
        ("three-strike", "11100000", "mmmaaaaam"),
        ("three-strike-harsh", "21000000", "mmtttttmm"),
        ("late-defector", "0" * 12, "m" * 11 + "aa"),
    ],
)
def test_moves(name, thefts, expected):
    assert moves(name, thefts) == expected


def test_calm_holds_with_no_own_coin_but_tit_for_tat_opens_with_take_mine():
    assert moves("honest", "0", own_coin=False) == "hh"
    assert moves("tit-for-tat", "0", own_coin=False) == "mh"
