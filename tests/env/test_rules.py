"""Each rule on a drawn room. A and B are the cogs; a and b are their coins."""

import numpy as np
import pytest

from coins_env import Config, Intent
from coins_env.engine.rooms import Rooms
from coins_env.kernels.board import cell_at

MINE, ANY, THEIRS, GUARD, HOLD = Intent


def play(drawing, first, second=HOLD, ticks=1, seed=0):
    """Play some ticks from a drawing of the room's top left corner, with no coin spawning."""
    config = Config(
        ticks_per_beat=ticks, step_cooldown_ticks=1, initial_coins=0, coin_spawn_interval_ticks=999
    )
    rooms = Rooms(config, [seed])
    room, rows = rooms._records[0], drawing.split()
    cells = [[cell_at(x + 1, y + 1) for x in range(len(row))] for y, row in enumerate(rows)]
    for cell, mark in zip(np.ravel(cells), "".join(rows), strict=True):
        if mark in "AB":
            room["cell"]["AB".index(mark)] = cell
        elif mark in "ab":
            room["coins"]["ab".index(mark)] |= 1 << cell
    rewards = rooms.play_beat(np.array([[first, second]], np.uint8))

    def mark(cell):
        there = [*(room["cell"] == cell), *(room["coins"] >> cell & 1), True]
        return "ABab."[there.index(True)]

    return " ".join("".join(map(mark, row)) for row in cells), rewards[0].tolist()


@pytest.mark.parametrize(
    ("why", "before", "intent", "after"),
    [
        ("the nearest own coin", "a..A.a", MINE, "a...Aa"),
        ("ties go to the lowest y", "..a. .... a.A. ....", MINE, "..a. ..A. a... ...."),
        ("then to the lowest x", "a.A.a", MINE, "aA..a"),
        ("north before east", "..a ... A..", MINE, "..a A.. ..."),
        ("round a forbidden coin", "Ab. ..a", MINE, ".b. A.a"),
        ("a sidestep when the way is shut", "... Aba", MINE, "A.. .ba"),
        ("boxed in", "Aba b..", MINE, "Aba b.."),
        ("round the other cog", "AB. ..a", MINE, ".B. A.a"),
        ("no own coin, no move", "A.b", MINE, "A.b"),
        ("any coin, the nearest", "b.A..a", ANY, "bA...a"),
        ("any coin, own colour on a tie", "b.A.a", ANY, "b..Aa"),
        ("an empty room draws it to the centre", "A. ..", ANY, ".A .."),
        ("and it stays there", ".... .... .... ...A", ANY, ".... .... .... ...A"),
        ("theirs, though mine is nearer", "aA..b", THEIRS, "a.A.b"),
        ("mine, failing theirs", "a.A", THEIRS, "aA."),
        ("guard the coin nearest to them", "aA..a.B", GUARD, "a.A.a.B"),
        ("hold", "Aa", HOLD, "Aa"),
    ],
)
def test_where_a_cog_steps(why, before, intent, after):
    assert play(before, intent)[0] == after, why


def test_a_coin_pays_its_taker_and_a_theft_costs_its_owner():
    assert play("Aa.", MINE) == (".A.", [1, 0])
    assert play("Ab.", ANY) == (".A.", [1, -2])
    assert play("Aab", THEIRS, ticks=2) == ("..A", [2, -2])


def test_a_cog_does_not_follow_into_a_cell_being_left():
    assert play("ABab ....", MINE, ANY)[0] == "..Bb A..."


def test_a_flip_gives_a_contested_cell_to_one_cog():
    outcomes = {play("AaB", ANY, ANY, seed=seed)[0] for seed in range(20)}
    assert outcomes == {".AB", "AB."}
