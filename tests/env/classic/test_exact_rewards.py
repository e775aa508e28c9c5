"""The kernel and the scripts agree with the Markov chain of the classic game."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from benchmarks.classic_exact import (
    COOPERATE,
    DEFECT,
    NAMES,
    RANDOM,
    TIT_FOR_TAT,
    State,
    exact,
    moved,
    transitions,
)
from coins_env import classic

LEAGUE = {
    (COOPERATE, COOPERATE): (0.3486, 0.3486),
    (COOPERATE, DEFECT): (-0.2660, 0.6369),
    (DEFECT, DEFECT): (0, 0),
    (RANDOM, RANDOM): (0, 0),
    (RANDOM, DEFECT): (-0.5311, 0.5311),
    (RANDOM, COOPERATE): (0.1141, 0.0590),
}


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
    page = (Path(__file__).parents[3] / "docs/results.md").read_text().replace("−", "-")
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
    states = [State(*read(red, size), scripts) for red, _ in batch.reset(seed=size)]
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
