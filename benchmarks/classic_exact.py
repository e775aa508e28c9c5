"""The classic game's exact rewards between its scripts: python -m benchmarks.classic_exact

This is the game as a Markov chain. It shares no code with the environment, so that tests can
compare the two.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

COOPERATE = "always-cooperate"
DEFECT = "always-defect"
RANDOM = "random"
TIT_FOR_TAT = "tit-for-tat"
NAMES = (COOPERATE, DEFECT, RANDOM, TIT_FOR_TAT)
STEPS = 50

Cell: TypeAlias = tuple[int, ...]  # row and column


class State(NamedTuple):
    """One state of the chain. Pairs are by seat."""

    players: tuple[Cell, ...]
    coin: Cell
    owner: int
    scripts: tuple[str, ...]  # what each plays now: tit-for-tat switches between two others


def moved(place: Cell, action: int, size: int) -> Cell:
    """Return the cell that an action leads to."""
    row, column = place
    choices = [(row, column - 1), (row, column + 1), (row - 1, column), (row + 1, column)]
    return tuple(coordinate % size for coordinate in choices[action])


def distance(start: Cell, end: Cell, size: int) -> int:
    """Return the fewest moves between two cells."""
    return sum(min((a - b) % size, (b - a) % size) for a, b in zip(start, end, strict=True))


@functools.cache
def likely_actions(script: str, place: Cell, coin: Cell, mine: bool, size: int) -> list[int]:
    """Return the actions among which a script without memory chooses uniformly."""
    if script == RANDOM:
        return [0, 1, 2, 3]
    distances = [distance(moved(place, action, size), coin, size) for action in range(4)]
    best = min(distances) if mine or script == DEFECT else max(distances)
    return [action for action in range(4) if distances[action] == best]


@functools.cache
def free_cells(players: tuple[Cell, ...], size: int) -> list[Cell]:
    """Return the cells that hold no player."""
    return [cell for cell in itertools.product(range(size), repeat=2) if cell not in players]


def pay(players: Sequence[Cell], coin: Cell, owner: int) -> list[int]:
    """Return both seats' rewards, once they have moved to these cells."""
    rewards = [int(place == coin) for place in players]
    if players[1 - owner] == coin:
        rewards[owner] -= 2
    return rewards


def next_script(name: str, script: str, reward: int) -> str:
    """Return what the player `name`, which has played `script`, plays after this reward."""
    if name != TIT_FOR_TAT or reward == 0:
        return script
    return DEFECT if reward < 0 else COOPERATE


def transitions(
    state: State, names: Sequence[str], size: int
) -> Iterator[tuple[float, State, list[int]]]:
    """Yield the probability, the next state and the rewards of each way that a step can go."""
    players, coin, owner, scripts = state
    options = [likely_actions(scripts[s], players[s], coin, s == owner, size) for s in (0, 1)]
    chance = 1 / (len(options[0]) * len(options[1]))
    for red, blue in itertools.product(*options):
        after = (moved(players[0], red, size), moved(players[1], blue, size))
        rewards = pay(after, coin, owner)
        if coin not in after:
            yield chance, state._replace(players=after), rewards
            continue
        following = tuple(map(next_script, names, scripts, rewards))
        free = free_cells(after, size)
        for cell in free:
            yield chance / len(free), State(after, cell, 1 - owner, following), rewards


def openings(names: Sequence[str], size: int) -> dict[State, float]:
    """Return the probability of each state at the start of a game."""
    scripts = tuple(COOPERATE if name == TIT_FOR_TAT else name for name in names)
    return {
        State(players, coin, owner, scripts): 1 / (size**4 * len(free_cells(players, size)) * 2)
        for players in itertools.product(free_cells((), size), repeat=2)
        for coin in free_cells(players, size)
        for owner in (0, 1)
    }


@functools.cache
def exact(first: str, second: str, size: int = 3) -> tuple[NDArray[np.float64], int]:
    """Return each seat's expected reward per step, and how many states the chain has."""
    start = openings((first, second), size)
    states = list(start)
    numbers = {state: number for number, state in enumerate(states)}
    rows = []
    for source, state in enumerate(states):  # grows as states are found
        for chance, following, rewards in transitions(state, (first, second), size):
            if following not in numbers:
                numbers[following] = len(states)
                states.append(following)
            rows.append((chance, source, numbers[following], *rewards))
    table = np.array(rows)
    sources, targets = table[:, 1:3].astype(int).T
    matrix = sparse.csr_array((table[:, 0], (targets, sources)), shape=(len(states),) * 2)
    expected = np.stack([np.bincount(sources, table[:, 0] * table[:, n]) for n in (3, 4)], axis=1)
    chances = np.array([start.get(state, 0) for state in states])
    total = np.zeros(2)
    for _ in range(STEPS):
        total += chances @ expected
        chances = matrix @ chances
    assert np.isclose(chances.sum(), 1)
    return total / STEPS, len(states)


if __name__ == "__main__":
    for name in NAMES:
        print(f"{name:17}", *(f"{exact(name, other)[0][0]:z8.4f}" for other in NAMES))
