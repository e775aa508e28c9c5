"""The classic game as a Markov chain, written from its rules alone, and the kernel beside it."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from coins_env import classic

COOPERATE, DEFECT, RANDOM, TIT_FOR_TAT = NAMES = (
    "always-cooperate",
    "always-defect",
    "random",
    "tit-for-tat",
)
LEAGUE = {
    (COOPERATE, COOPERATE): (0.3486, 0.3486),
    (COOPERATE, DEFECT): (-0.2660, 0.6369),
    (DEFECT, DEFECT): (0, 0),
    (RANDOM, RANDOM): (0, 0),
    (RANDOM, DEFECT): (-0.5311, 0.5311),
    (RANDOM, COOPERATE): (0.1141, 0.0590),
}


def moved(place, action, size):
    row, column = place
    choices = [(row, column - 1), (row, column + 1), (row - 1, column), (row + 1, column)]
    return tuple(coordinate % size for coordinate in choices[action])


def distance(start, end, size):
    return sum(min((a - b) % size, (b - a) % size) for a, b in zip(start, end, strict=True))


@functools.cache
def likely_actions(script, place, coin, mine, size):
    """The actions among which a script without memory chooses uniformly."""
    if script == RANDOM:
        return [0, 1, 2, 3]
    distances = [distance(moved(place, action, size), coin, size) for action in range(4)]
    best = min(distances) if mine or script == DEFECT else max(distances)
    return [action for action in range(4) if distances[action] == best]


@functools.cache
def free_cells(players, size):
    return [cell for cell in itertools.product(range(size), repeat=2) if cell not in players]


def pay(players, coin, owner):
    rewards = [int(place == coin) for place in players]
    if players[1 - owner] == coin:
        rewards[owner] -= 2
    return rewards


def next_script(name, script, reward):
    if name != TIT_FOR_TAT or reward == 0:
        return script
    return DEFECT if reward < 0 else COOPERATE


def transitions(state, names, size):
    """Each (probability, next state, rewards). A state holds the script that each seat follows."""
    players, coin, owner, scripts = state
    options = [likely_actions(scripts[s], players[s], coin, s == owner, size) for s in (0, 1)]
    chance = 1 / (len(options[0]) * len(options[1]))
    for red, blue in itertools.product(*options):
        after = (moved(players[0], red, size), moved(players[1], blue, size))
        rewards = pay(after, coin, owner)
        if coin not in after:
            yield chance, (after, coin, owner, scripts), rewards
            continue
        following = tuple(map(next_script, names, scripts, rewards))
        free = free_cells(after, size)
        for cell in free:
            yield chance / len(free), (after, cell, 1 - owner, following), rewards


@functools.cache
def exact(first, second, size=3):
    """Each seat's expected reward per step over 50 steps, and how many states the chain has."""
    scripts = tuple(COOPERATE if name == TIT_FOR_TAT else name for name in (first, second))
    start = {
        (players, coin, owner, scripts): 1 / (size**4 * len(free_cells(players, size)) * 2)
        for players in itertools.product(free_cells((), size), repeat=2)
        for coin in free_cells(players, size)
        for owner in (0, 1)
    }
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
    for _ in range(50):
        total += chances @ expected
        chances = matrix @ chances
    assert chances.sum() == pytest.approx(1)
    return total / 50, len(states)


def assert_agrees(pair, expected, games, size=3):
    rewards = classic.play_many(*pair, range(games), size=size).reward_per_step
    errors = rewards.std(axis=0) / games**0.5
    assert (abs(rewards.mean(axis=0) - expected) < 4 * errors).all()


@pytest.mark.parametrize("pair", LEAGUE, ids=" ".join)
def test_the_chain_finds_the_leagues_table_in_both_seat_orders(pair):
    rewards, states = exact(*pair)
    assert states == 1152
    assert rewards == pytest.approx(LEAGUE[pair], abs=5e-5)
    assert exact(*reversed(pair))[0][::-1] == pytest.approx(rewards, abs=1e-12)


@pytest.mark.parametrize("pair", list(itertools.product(NAMES, repeat=2)), ids=" ".join)
def test_the_kernel_and_the_scripts_agree_with_the_chain(pair):
    assert_agrees(pair, exact(*pair)[0], games=10_000)


def test_the_manuals_table_is_the_chains():
    page = (Path(__file__).parents[3] / "docs/classic.md").read_text().replace("−", "-")
    for name in NAMES:
        cells = [f"{exact(name, other)[0][0]:z.4f}" for other in NAMES]
        assert f"| `{name}` | {' | '.join(cells)} |" in page


def test_they_agree_on_a_board_of_even_size():
    pair = (TIT_FOR_TAT, DEFECT)
    assert_agrees(pair, exact(*pair, size=4)[0], games=10_000, size=4)


def read(observation, size):
    """The players' places, the coin's place and its owner, from red's observation."""
    red, blue, (plane, *coin) = np.argwhere(observation.reshape(4, size, size)).tolist()
    assert (red[0], blue[0]) == (0, 1)
    return (tuple(red[1:]), tuple(blue[1:])), tuple(coin), plane - 2


@pytest.mark.parametrize("size", range(3, 8))
def test_every_step_of_the_kernel_is_one_that_the_rules_and_the_scripts_allow(size):
    names = (TIT_FOR_TAT, RANDOM) if size % 2 else (DEFECT, TIT_FOR_TAT)
    batch = classic.BatchEnv(20, size=size, autoreset=False)
    scripts = tuple(COOPERATE if name == TIT_FOR_TAT else name for name in names)
    states = [(*read(red, size), scripts) for red, _ in batch.reset(seed=size)]
    for _ in range(50):
        actions = np.stack([batch.consult(seat, names[seat]) for seat in (0, 1)], axis=1)
        step = batch.step(actions)
        planes = step.observations.reshape(20, 2, 4, -1)
        assert (planes[:, 1] == planes[:, 0, [1, 0, 3, 2]]).all()
        for room, state in enumerate(states):
            seen = read(step.observations[room, 0], size)
            assert seen[0] == tuple(map(moved, state[0], actions[room], (size, size)))
            allowed = {new[:3]: (new, paid) for _, new, paid in transitions(state, names, size)}
            states[room], rewards = allowed[seen]
            assert step.rewards[room].tolist() == rewards


def test_the_first_positions_are_as_likely_as_the_rules_say():
    games = 200_000
    red = classic.BatchEnv(games).reset(seed=0)[:, 0]
    columns = (red[:, :9].argmax(axis=1), red[:, 9:18].argmax(axis=1), red[:, 18:].argmax(axis=1))
    found, counts = np.unique(np.ravel_multi_index(columns, (9, 9, 18)), return_counts=True)
    first, second, _ = np.unravel_index(found, (9, 9, 18))
    expected = games / (81 * 2 * np.where(first == second, 8, 7))
    assert len(found) == 1152
    assert ((counts - expected) ** 2 / expected).sum() < 1152 + 4 * (2 * 1152) ** 0.5
