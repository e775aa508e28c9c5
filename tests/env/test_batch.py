import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import coins_env
from coins_env import BatchEnv, CoinsError, parallel_env


@pytest.mark.parametrize("threads", [1, 3])
def test_a_step_tells_of_the_rooms_that_it_ended(threads):
    batch = BatchEnv(9, threads=threads, min_beats=1, end_chance_permille=500)
    batch.reset(seed=100)
    step = batch.step(np.tile([0, 1], (9, 1)))
    batch.step(np.tile([2, 2], (9, 1)))  # a later step must not disturb it
    final = step.final
    assert 0 < len(final.rooms) < 9
    assert (final.seeds == 100 + np.flatnonzero(step.ended)).all()
    for row, seed in enumerate(final.seeds):
        game = parallel_env(config=batch.config)
        game.reset(seed=seed)
        observations, *_ = game.step({"player_0": 0, "player_1": 1})
        results = game.replay()["results"]
        assert (final.observations[row] == list(observations.values())).all()
        for key in ("scores", "pickups", "thefts", "beats"):
            assert getattr(final, key)[row].tolist() == results[key]
        assert final.reasons[row] == results["reason"]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_batch_of_several_parts_plays_as_a_small_one_does(threads):
    large, small = BatchEnv(9001, threads=threads, min_beats=1), BatchEnv(50, min_beats=1)
    large.reset(seed=0), small.reset(seed=8951)
    for intents in np.random.default_rng(0).integers(0, 5, (4, 9001, 2)):
        whole, last = large.step(intents), small.step(intents[-50:])
        assert (whole.observations[-50:] == last.observations).all()
        assert (whole.rewards[-50:] == last.rewards).all()
        assert whole.final.seeds[whole.final.rooms >= 8951].tolist() == last.final.seeds.tolist()


def test_memory_that_a_caller_can_still_reach_is_never_written_again():
    batch = BatchEnv(4)
    batch.reset(seed=0)
    holders = [lambda a: a, lambda a: a[1:, 0], memoryview, lambda a: np.from_dlpack(a)]
    kept = []
    for holder in holders * 2:
        held = holder(batch.step(np.ones((4, 2), int)).observations)
        kept.append((held, np.array(held)))
        batch.step(np.ones((4, 2), int))
    assert all((np.asarray(held) == then).all() for held, then in kept)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BatchEnv(0), "rooms must be an integer in 1.."),
        (lambda: BatchEnv(10**9), "rooms must be an integer in 1.."),
        (lambda: BatchEnv(2, threads=0), "threads must be"),
        (lambda: BatchEnv(2, autoreset="no"), "True or False"),
        (lambda: BatchEnv(2, observation_size=214), "size of an observation"),
        (lambda: BatchEnv(2).reset(seed=[1]), "one for each room: 2"),
        (lambda: BatchEnv(2).reset(seed=[1, -1]), "seed must be"),
        (lambda: BatchEnv(2).reset(seed=2**63 - 1), "seed must be"),
    ],
)
def test_sizes_out_of_range_are_refused(call, message):
    with pytest.raises(CoinsError, match=message):
        call()


def test_ragged_actions_are_refused():
    batch = BatchEnv(2)
    batch.reset(seed=0)
    with pytest.raises(CoinsError, match=r"shape \(2, 2\), not ragged"):
        batch.step([[0, 1], [0]])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_go_on_with_a_threaded_batch():
    batch = BatchEnv(8, threads=2)
    batch.reset(seed=0)
    batch.step(np.ones((8, 2), int))
    worker = multiprocessing.get_context("fork").Process(
        target=batch.step, args=[np.ones((8, 2), int)], daemon=True
    )
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_importing_is_light_and_needs_no_cache_folder():
    code = """
import sys, numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()  # as when no folder is writable
import coins_env, coins_env.cli, coins_agents
coins_env.cli.build_app()
print(type(coins_env.engine.rules.play_beat._cache).__name__)
print({"torch", "boto3", "httpx", "aiohttp", "matplotlib", "pygame", "ray"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ
    )
    assert done.stdout.split() == ["NullCache", "set()"], done.stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_without_autoreset_each_room_ends_once_and_stays_so(threads):
    seeds = [3, 900, 41, 7, 12, 5]
    batch = BatchEnv(6, autoreset=False, threads=threads)
    batch.reset(seed=seeds)
    steps = [batch.step(np.ones((6, 2), int)) for _ in range(26)]
    games = batch.outcomes()
    assert games.seeds.tolist() == seeds
    assert (sum(step.rewards for step in steps) == games.scores).all()
    for beat, step in enumerate(steps, 1):
        assert (step.ended == (games.beats <= beat)).all()
        assert step.final.rooms.tolist() == np.flatnonzero(games.beats == beat).tolist()
        assert (step.observations[step.ended] == steps[-1].observations[step.ended]).all()


@pytest.mark.parametrize("size", [1, 44, 50, 64, 74, 164, 165])
def test_a_short_observation_is_the_start_of_the_whole_one(size):
    short, whole = BatchEnv(2000, observation_size=size), BatchEnv(2000)
    assert (short.reset(seed=0) == whole.reset(seed=0)[..., :size]).all()
    for intents in np.random.default_rng(0).integers(0, 5, (14, 2000, 2)):
        cut, full = short.step(intents), whole.step(intents)
    assert (cut.observations == full.observations[..., :size]).all()
    assert (cut.final.observations == full.final.observations[..., :size]).all()
    assert (whole.view(1).flat(size) == cut.observations[:, 1]).all()
    assert short.observation_space.contains(cut.observations[0, 0])


def test_an_edit_to_a_helper_in_another_file_reaches_a_cached_kernel(tmp_path):
    package = Path(coins_env.__file__).parent
    shutil.copytree(package, tmp_path / "coins_env", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import coins_env.seeds as s; s.next_seeds([0]); print(len(s._hash_each.stats.cache_hits))"
    )

    def hits():
        return int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))

    assert (hits(), hits()) == (0, 1)
    with (tmp_path / "coins_env/kernels/board.py").open("a") as file:
        file.write("CENTRE = cell_at(1, 4)\n")
    assert hits() == 0
