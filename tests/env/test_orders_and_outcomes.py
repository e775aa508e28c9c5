"""What goes into a game and what comes out of it: checked early, and shared with nobody."""

import json

import numpy as np
import pytest

from coins_env import BatchEnv, CoinsError, Order, Orders, Outcomes


def last_step(beats=1):
    batch = BatchEnv(3, min_beats=beats, max_beats=beats, observation_size=20)
    batch.reset(seed=0)
    return [batch.step(np.ones((3, 2), int)) for _ in range(beats)][-1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"say": None}, "say must be text"),
        ({"notes": 5}, "notes must be text"),
        ({"source": None}, "source must be text"),
        ({"extra": {"seen": {1, 2}}}, "only what JSON can"),
        ({"extra": {"intent": "hold"}}, "the event's own 'intent'"),
    ],
)
def test_an_order_that_a_replay_could_not_hold_is_refused_at_once(fields, message):
    with pytest.raises(CoinsError, match=message):
        Order(1, **fields)


def test_an_order_keeps_its_own_plain_copy_of_what_it_is_given():
    odds = np.array([0.25, 0.75], np.float32)
    order = Order(1, latency_ms=np.int64(3), extra={"odds": odds})
    odds[:] = 0
    assert json.dumps([order.latency_ms, order.extra]) == '[3, {"odds": [0.25, 0.75]}]'


def test_bare_intents_are_not_whole_orders():
    with pytest.raises(CoinsError, match="an Order for each room"):
        Orders.of([1, 2])


def test_outcomes_that_are_made_from_others_share_no_memory():
    games = last_step().final
    for other in (games.swapped(), games.select(slice(2)), games.select(1), games.join([games])):
        assert not any(map(np.shares_memory, vars(games).values(), vars(other).values()))
    assert games.select(1).seeds.tolist() == [1]


def test_games_of_different_lengths_do_not_join():
    for parts in ([], [last_step(1).final, last_step(2).final]):
        with pytest.raises(CoinsError, match="the same max_beats"):
            Outcomes.join(parts)


def test_a_steps_final_does_not_depend_on_what_became_of_its_observations():
    step = last_step()
    step.observations = step.observations.reshape(3, -1)
    assert step.final.observations.shape == (3, 2, 20)
