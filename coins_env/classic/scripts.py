"""The scripted policies of the papers' league, and tit-for-tat.

`always-cooperate`, `always-defect` and `random` are those of LOQA (Aghajohari et al., ICLR 2024).
`tit-for-tat` is that of POLA (Zhao et al., NeurIPS 2022), and switches between LOQA's first two.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coins_env.classic import rules
from coins_env.classic.policy import Policy
from coins_env.support.arrays import Flags, Floats, Ints
from coins_env.support.errors import one_of

_TIE_SLOTS = 12  # can be shared equally by one, two, three or four tied actions


class _Board(NamedTuple):
    """What one seat's observations show. The arrays have an entry for each room."""

    size: int
    me: Ints  # a cell, like the next two
    other: Ints
    coin: Ints
    mine: Flags  # whether the coin is this seat's


def _read_board(observations: Floats) -> _Board:
    """Return the cells that are marked in these observations."""
    planes = observations.reshape(len(observations), rules.PLANES, -1)
    cell_count = planes.shape[2]
    coin_planes = observations[:, rules.MY_COIN * cell_count :]
    theirs, coin = np.divmod(coin_planes.argmax(axis=1), cell_count)
    return _Board(
        size=math.isqrt(cell_count),
        me=planes[:, rules.ME].argmax(axis=1),
        other=planes[:, rules.OTHER].argmax(axis=1),
        coin=coin,
        mine=theirs == 0,
    )


@functools.cache
def _best_actions(size: int) -> Ints:
    """Return the actions that end farthest from the coin, and those that end nearest to it.

    The axes are: farthest or nearest, the player's cell, the coin's cell, and the tie slot.
    """
    places = np.stack(np.divmod(np.arange(size * size), size), axis=1)
    gaps = abs(places[:, None] - places)
    distances = np.minimum(gaps, size - gaps).sum(axis=2)
    targets = rules.neighbours(size)
    table = np.empty((2, *distances.shape, _TIE_SLOTS), np.int64)
    for approach, me, coin in np.ndindex(table.shape[:3]):
        after = distances[targets[me], coin]
        best = np.flatnonzero(after == (after.min() if approach else after.max()))
        table[approach, me, coin] = best.repeat(_TIE_SLOTS // len(best))
    return table


def _move(board: _Board, defects: Flags | bool, luck: NDArray[np.float64]) -> Ints:
    """Return moves towards the coin if it is the seat's own or the seat defects, and else away."""
    approach = (board.mine | defects).astype(np.int64)
    slot = (luck * _TIE_SLOTS).astype(np.int64)
    actions: Ints = _best_actions(board.size)[approach, board.me, board.coin, slot]
    return actions


@dataclass(frozen=True)
class Unconditional(Policy):
    """Heads for its own coin. It heads for the other's too if it `defects`, and else avoids it."""

    name: str
    defects: bool = False

    def act(
        self, observations: Floats, memory: Floats, luck: NDArray[np.float64]
    ) -> tuple[Ints, Floats]:
        """Return one of the best moves in each room, each as likely as the others."""
        return _move(_read_board(observations), self.defects, luck), memory


class Random(Policy):
    """Plays each action equally often."""

    name = "random"

    def act(
        self, observations: Floats, memory: Floats, luck: NDArray[np.float64]
    ) -> tuple[Ints, Floats]:
        """Return a random action in each room."""
        return (luck * len(rules.MOVES)).astype(np.int64), memory


class TitForTat(Policy):
    """Cooperates at first, defects after a negative reward, and cooperates after a positive one.

    It is not told its rewards. It remembers the last coin, and sees who now stands on that cell.
    """

    name = "tit-for-tat"
    memory_size = 4

    def act(
        self, observations: Floats, memory: Floats, luck: NDArray[np.float64]
    ) -> tuple[Ints, Floats]:
        """Return the move of `always-cooperate` or of `always-defect` in each room."""
        board = _read_board(observations)
        started, defected, last_coin, was_mine = memory.T
        took = started * (board.me == last_coin)
        robbed = was_mine * (board.other == last_coin)
        reward = took - rules.THEFT_PENALTY * robbed
        defects = np.where(reward == 0, defected == 1, reward < 0)
        columns = (np.ones_like(started), defects, board.coin, board.mine)
        return _move(board, defects, luck), np.stack(columns, axis=1, dtype=np.float32)


_ALL = (
    Unconditional("always-cooperate", defects=False),
    Unconditional("always-defect", defects=True),
    Random(),
    TitForTat(),
)
SCRIPTS: Mapping[str, Policy] = MappingProxyType({script.name: script for script in _ALL})


def resolve(policy: Policy | str) -> Policy:
    """Return the script with this name, in any letter case. Anything else is returned as it is."""
    if isinstance(policy, str):
        return SCRIPTS[one_of("script of the classic game", policy, SCRIPTS)]
    return policy
