"""The rules of the classic game, compiled, and the checks that input passes before it is played.

A cell's number is `row * size + column`. The rule numbers are those of docs/classic.md.
"""

import functools
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from coins_env.kernels.jit import inlined, kernel
from coins_env.seeds import next_seed
from coins_env.support.arrays import Floats, Ints
from coins_env.support.errors import CoinsError, check_int

VERSION = 0  # goes up with any change to the rules, the observation or what a seed plays
STEPS = 50
MIN_SIZE = 3
MAX_SIZE = 7
THEFT_PENALTY = 2
MOVES = ((0, -1), (0, 1), (-1, 0), (1, 0))  # each action's rows and columns: left, right, up, down
PLANES = 4
ME, OTHER, MY_COIN, THEIR_COIN = range(PLANES)

ROOM = np.dtype(
    [
        ("seed", np.int64),
        ("cells", np.uint8, 2),  # by seat, like the other pairs
        ("coin", np.uint8),  # its cell
        ("owner", np.uint8),  # the seat whose colour the coin has
        ("pickups", np.uint8, 2),  # thefts included
        ("thefts", np.uint8, 2),
    ]
)
Room: TypeAlias = Any  # one record of that type
Rooms: TypeAlias = NDArray[np.void]


def check_size(size: object) -> int:
    """Return the number of cells along a side of the board, or raise CoinsError."""
    return check_int("The size of the board", size, MIN_SIZE, MAX_SIZE)


def check_actions(actions: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.uint64]:
    """Return actions of this shape as a new array, or raise CoinsError if any is illegal."""
    wanted = f"Actions must be integers of shape {shape}"
    try:
        array = np.asarray(actions)
    except ValueError:
        raise CoinsError(f"{wanted}, not ragged rows.") from None
    if array.dtype.kind not in "iu" or array.shape != shape:
        raise CoinsError(f"{wanted}, not {array.dtype} of shape {array.shape}.")
    checked = array.astype(np.uint64, order="C")  # a negative action becomes a huge one
    if checked.max() >= len(MOVES):
        first_illegal = array[checked >= len(MOVES)][0].item()
        check_int("An action of the classic game", first_illegal, 0, len(MOVES) - 1)  # raises
    return checked


def observation_space(size: int, seats: int = 1) -> Box:
    """Return the bounds of this many seats' observations, end to end."""
    return Box(0, 1, (seats * PLANES * size**2,), np.float32)


@functools.cache
def neighbours(size: int) -> Ints:
    """Return the cell that each action leads to from each cell: (cells, 4). The edges wrap."""
    rows, columns = np.divmod(np.arange(size * size), size)
    targets = [(rows + down) % size * size + (columns + right) % size for down, right in MOVES]
    return np.stack(targets, axis=1)


@inlined
def _draw(room: Room, number: int, choices: int) -> int:
    """Return the episode's random draw with this number, which is uniform in `range(choices)`.

    It follows from the seed and the number alone, so a room needs no generator.
    Draws 0 to 50 place the coin after that many steps, and the next three set up the room.
    """
    bits = next_seed(next_seed(room.seed) + number)
    return (bits * choices) >> 53


@inlined
def _place_coin(room: Room, cell_count: int, steps: int) -> None:
    """Put the coin on a random cell that holds no player, after this many steps."""
    low = min(room.cells[0], room.cells[1])
    high = max(room.cells[0], room.cells[1])
    apart = low != high
    cell = _draw(room, steps, cell_count - 1 - apart)
    cell += cell >= low  # count past the players' cells
    cell += apart & (cell >= high)
    room.coin = cell


@kernel
def start(rooms: Rooms, seeds: Ints, cell_count: int) -> None:
    """Start an episode in each room, on its seed."""
    for index in range(len(rooms)):
        room = rooms[index]
        room.seed = seeds[index]
        room.owner = _draw(room, STEPS + 1, 2)
        for seat in range(2):
            room.cells[seat] = _draw(room, STEPS + 2 + seat, cell_count)
            room.pickups[seat] = 0
            room.thefts[seat] = 0
        _place_coin(room, cell_count, 0)


@kernel
def play_step(
    rooms: Rooms, actions: NDArray[np.uint64], targets: Ints, step: int, rewards: Floats
) -> None:
    """Play step number `step` in each room, and add what it pays to `rewards`.

    `targets` is the board's table of `neighbours`. The first step has the number 1.
    """
    for index in range(len(rooms)):
        room = rooms[index]
        taken = False
        for seat in range(2):
            room.cells[seat] = targets[room.cells[seat], actions[index, seat]]  # rule 1
            takes = room.cells[seat] == room.coin  # rule 2
            steals = takes & (room.owner != seat)
            rewards[index, seat] += takes  # rule 3
            rewards[index, 1 - seat] -= THEFT_PENALTY * steals
            room.pickups[seat] += takes
            room.thefts[seat] += steals
            taken |= takes
        if taken:  # rule 4
            room.owner = 1 - room.owner
            _place_coin(room, len(targets), step)


@kernel
def observe(rooms: Rooms, planes: Floats) -> None:
    """Mark what each seat sees in `planes`, which are zeros of shape (rooms, 2, 4, cells).

    A seat's planes show itself, the other player, a coin of its own colour, and one of the other's.
    """
    for index in range(len(rooms)):
        room = rooms[index]
        for seat in range(2):
            coin_plane = MY_COIN if room.owner == seat else THEIR_COIN
            planes[index, seat, ME, room.cells[seat]] = 1
            planes[index, seat, OTHER, room.cells[1 - seat]] = 1
            planes[index, seat, coin_plane, room.coin] = 1
