import copy
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coins_env import BatchEnv, CoinsError, Config, Order, Orders, Policy, View
from coins_env.baselines import BUILT_IN
from coins_env.engine.rooms import Rooms


def under_way(rooms=3, beats=5, **settings):
    batch = BatchEnv(rooms, autoreset=False, **settings)
    batch.reset(seed=0)
    for intents in np.random.default_rng(0).integers(0, 5, (beats, rooms, 2)):
        batch.step(intents)
    return batch


def futures(batch, name="reciprocator"):
    while not batch.step(
        np.c_[batch.consult(0, BUILT_IN[name]).intents, [1] * batch.rooms]
    ).ended.all():
        pass
    return batch.outcomes()


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("beats", [0, 5])
def test_a_fork_looks_to_its_seat_like_the_room(seat, beats):
    batch = under_way(beats=beats)
    view = batch.view(seat)
    forks = BatchEnv.from_view(view, copies=2, seed=0)
    assert [forks.view(seat).to_json(row) for row in range(6)] == [
        view.to_json(row // 2) for row in range(6)
    ]
    for name in ("theft_history", "pickup_history", "positions", "coins", "scores"):
        assert (
            getattr(forks.view(1 - seat), name)[::2] == getattr(batch.view(1 - seat), name)
        ).all()


def test_rooms_that_look_alike_fork_alike_whatever_is_hidden():
    batch = under_way()
    before = futures(BatchEnv.from_view(batch.view(0), copies=20, seed=1))
    for name in ("seed", "streams", "ready"):
        batch._rooms._records[name] += 1
    batch._rooms._log[:, 1, :, -1] = 1  # the other seat's intents
    after = futures(BatchEnv.from_view(batch.view(0), copies=20, seed=1))
    assert (before.scores == after.scores).all() and (before.intents == after.intents).all()
    from_json = BatchEnv.from_view(View.from_json(batch.view(0).to_json(2)), copies=20, seed=1)
    assert (futures(from_json).scores == before.scores[40:]).all()
    assert len(np.unique(before.scores[:20], axis=0)) > 10
    assert (
        futures(BatchEnv.from_view(batch.view(0), copies=20, seed=2)).beats != before.beats
    ).any()


def test_forks_foretell_the_true_futures_on_average():
    batch = under_way(rooms=4000, beats=7)
    forked = futures(BatchEnv.from_view(batch.view(1), seed=np.arange(4000)))
    true = futures(batch)
    for gap in (*(forked.scores - true.scores).T, forked.beats - true.beats):
        assert abs(gap.mean()) < 3.5 * gap.std() / 4000**0.5


def test_a_fork_keeps_its_seats_notes_and_memory_and_not_the_others():
    class Keeper(Policy):
        memory_size = 1

        def __call__(self, view):
            orders = (Order(0, notes=f"room {room}") for room in range(len(view)))
            return Orders.of(orders, memory=view.memory + np.arange(1, len(view) + 1)[:, None])

    batch = under_way(rooms=2)
    batch.step(np.stack([batch.consult(seat, Keeper()).intents for seat in (0, 1)], axis=1))
    forks = BatchEnv.from_view(batch.view(1), copies=2, seed=0)
    assert forks.view(1).notes == ("room 0", "room 0", "room 1", "room 1")
    assert forks.view(1).memory.tolist() == [[1], [1], [2], [2]]
    assert forks.view(0).notes == ("",) * 4
    assert forks.consult(0, Keeper()).memory[:, 0].tolist() == [1, 2, 3, 4]


def test_a_fork_of_an_ended_game_has_ended():
    batch = under_way(min_beats=2, max_beats=2)
    step = BatchEnv.from_view(batch.view(0), copies=2).step(np.ones((6, 2), int))
    assert step.ended.all() and not step.rewards.any() and not len(step.final)


@pytest.mark.parametrize(
    "call",
    [
        lambda view: BatchEnv.from_view(view, copies=0),
        lambda view: BatchEnv.from_view(view, copies=10**6),
        lambda view: BatchEnv.from_view(view, seed=[1]),
        lambda view: BatchEnv.from_view(view.to_json()),
        lambda view: BatchEnv.from_view(view.select(slice(0))),
        lambda view: replace(view, config=Config("short-fuse")),
        lambda view: replace(view, config="harsh"),
        lambda view: replace(view, notes=()),
    ],
)
def test_what_could_not_be_played_is_refused(call):
    with pytest.raises(CoinsError):
        call(under_way().view(0))


def test_the_manuals_search_plays_the_same_with_mixed_seats():
    page = (Path(__file__).parents[2] / "docs/search.md").read_text(encoding="utf-8")
    [example] = [
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "OneBeatAhead" in code
    ]
    names = {}
    exec(example, names)
    policy = names["OneBeatAhead"]()
    rooms = Rooms(Config(), range(40))
    seats = np.arange(40) % 2
    by_seat = [policy(rooms.view(seat)).intents for seat in (0, 1)]
    assert (by_seat[0] != by_seat[1]).any()
    assert policy(rooms.view(seats)).intents.tolist() == np.choose(seats, by_seat).tolist()


def test_rooms_keep_their_config_and_a_deep_copy_plays_apart():
    rooms = Rooms(Config(), range(3))
    with pytest.raises(AttributeError):
        rooms.config = Config("harsh")
    twin = copy.deepcopy(rooms)
    intents = np.ones((3, 2), np.uint8)
    rewards = twin.play_beat(intents)
    assert not rooms.outcomes().beats.any()
    assert np.array_equal(rooms.play_beat(intents), rewards)
    assert np.array_equal(rooms.observe(), twin.observe())
