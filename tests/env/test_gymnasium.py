import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

from coins_env import CoinsError, Order, Orders, Policy

ID = "coins_env:Coins-v0"


class Counter(Policy):
    """Its intent depends on its notes, so it plays wrongly if they are lost or left over."""

    def __call__(self, view):
        return Orders.of(Order(len(notes) % 3, notes=notes + "x") for notes in view.notes)


def test_gymnasiums_checker_passes():
    check_env(gymnasium.make(ID, ticks_per_beat=2).unwrapped)


def test_stable_baselines_checker_passes():
    from stable_baselines3.common.env_checker import check_env

    check_env(gymnasium.make(ID, opponent="random", seat=1))


def test_no_time_limit_is_registered():
    assert gymnasium.make(ID).spec.max_episode_steps is None


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("opponent", "seat"), [("random", 0), ("reciprocator", 1), (Counter(), 0)])
def test_the_native_vector_env_equals_sync_over_single_ones(mode, opponent, seat):
    settings = {"opponent": opponent, "seat": seat, "variant": "short-fuse"}
    native = gymnasium.make_vec(ID, 4, autoreset_mode=mode, **settings)
    sync = gymnasium.make_vec(ID, 4, "sync", {"autoreset_mode": mode}, **settings)
    assert native.metadata["autoreset_mode"] == mode
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    for seed in (5, [9, None, 2**63 - 1, 0], None):
        assert data_equivalence(native.reset(seed=seed), sync.reset(seed=seed), exact=True)
        for actions in np.random.default_rng(0).integers(0, 5, (30, 4)):
            step = native.step(actions)
            assert data_equivalence(step, sync.step(actions), exact=True)
            if mode == AutoresetMode.DISABLED and step[2].any():
                options = {"reset_mask": step[2]}
                ours = native.reset(options=options)
                assert "reset_mask" in options
                assert data_equivalence(ours, sync.reset(options=options), exact=True)


def test_autoreset_is_next_step_by_default_and_set_per_instance():
    first = gymnasium.make_vec(ID, 2)
    gymnasium.make_vec(ID, 2, autoreset_mode="SameStep")
    assert first.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP


def test_spawned_workers_find_the_environment():
    workers = gymnasium.make_vec(ID, 1, "async", {"context": "spawn"})
    try:
        assert (workers.reset(seed=3)[0] == gymnasium.make(ID).reset(seed=3)[0]).all()
    finally:
        workers.close()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponent": "gredy"}, "Did you mean 'greedy'"),
        ({"opponent": len}, "load_policy"),
        ({"seat": 2}, r"seat must be an integer in 0\.\.1"),
    ],
)
def test_a_bad_opponent_or_seat_is_named(settings, message):
    with pytest.raises(CoinsError, match=message):
        gymnasium.make(ID, **settings)


@pytest.mark.parametrize("answer", [None, Orders(np.array([7])), Orders(np.array([0, 0]))])
def test_an_opponents_bad_orders_never_reach_the_engine(answer):
    class Broken(Policy):
        name = "broken"

        def __call__(self, view):
            return answer

    game = gymnasium.make(ID, opponent=Broken())
    game.reset(seed=0)
    with pytest.raises(CoinsError, match="Policy 'broken' gave bad orders"):
        game.step(0)
