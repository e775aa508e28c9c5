"""Our speed beside the peers', in one run. `make speed` installs the peers and runs this.

Times are processor times on one core, unless a line says otherwise. Actions are random and drawn
beforehand, for everyone.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from typing import Any

import numpy as np
import pettingzoo

from benchmarks.speed.timing import Work, race, show
from benchmarks.speed.training import native, policies, recipes, sb3
from coins_env import BatchEnv, Observer, observing, parallel_env
from coins_env.classic import BatchEnv as ClassicBatchEnv

CORES = sorted(os.sched_getaffinity(0))


def batch_work(rooms: int, steps: int, **options: Any) -> Work:
    """Return a function that steps a BatchEnv `steps` times, and returns the room-steps done."""
    return stepping_work(BatchEnv(rooms, **options), steps, choices=5)


def stepping_work(batch: BatchEnv | ClassicBatchEnv, steps: int, choices: int) -> Work:
    """Return a function that plays `steps` steps of random actions in a batch of either game."""
    batch.reset(seed=0)
    actions = np.random.default_rng(0).integers(0, choices, (steps, batch.rooms, 2))

    def run_round() -> int:
        for pairs in actions:
            batch.step(pairs)
        return steps * batch.rooms

    return run_round


def jaxmarl_work(envs: int, steps: int) -> Work:
    """Return a function that plays `steps` compiled steps in `envs` JaxMARL coin games."""
    import jax
    import jaxmarl

    game = jaxmarl.make("coin_game")
    actions = jax.numpy.array(np.random.default_rng(0).integers(0, 5, (steps, 2, envs)))

    def step(carry: Any, pair: Any) -> Any:
        """Step every game once on a pair of action arrays, as the body of `jax.lax.scan`."""
        key, step_key = jax.random.split(carry[0])
        moves = dict(zip(game.agents, pair, strict=True))
        observations, state, rewards, ended, _ = jax.vmap(game.step)(
            jax.random.split(step_key, envs), carry[1], moves
        )
        return (key, state), (
            observations,
            rewards,
            ended,
        )  # returned, or XLA would not compute them

    key = jax.random.PRNGKey(0)
    _, state = jax.vmap(game.reset)(jax.random.split(key, envs))
    rollout = jax.jit(lambda carry, actions: jax.lax.scan(step, carry, actions))

    def run_round() -> int:
        jax.block_until_ready(rollout((key, state), actions))
        return steps * envs

    return run_round


def pettingzoo_work(game: Any, steps: int) -> Work:
    """Return a function that steps a PettingZoo parallel environment `steps` times."""
    game.reset(seed=0)
    choices = game.action_space("player_0").n
    pairs = np.random.default_rng(0).integers(0, choices, (steps, 2)).tolist()

    def run_round() -> int:
        for first, second in pairs:
            game.step({"player_0": first, "player_1": second})
            if not game.agents:
                game.reset()
        return steps

    return run_round


def batch() -> None:
    """Print the speed of BatchEnv beside that of JaxMARL's coin game."""
    contenders = {
        "BatchEnv, 1024 rooms": batch_work(1024, 400),
        "The same with observation_size=64": batch_work(1024, 400, observation_size=64),
        "JaxMARL coin_game, 1024 envs": jaxmarl_work(1024, 100),
    }
    show(race(contenders), "steps")


def classic() -> None:
    """Print the speed of the classic game beside that of JaxMARL's, at three sizes of batch."""
    for rooms in (256, 1024, 4096):
        ours = stepping_work(ClassicBatchEnv(rooms), 1_024_000 // rooms, choices=4)
        contenders = {
            f"The classic game's BatchEnv, {rooms} rooms": ours,
            f"JaxMARL coin_game, {rooms} envs": jaxmarl_work(rooms, 102_400 // rooms),
        }
        show(race(contenders), "steps")


def single() -> None:
    """Print the speed of `parallel_env` beside that of PettingZoo's rock-paper-scissors."""
    contenders = {
        "parallel_env": pettingzoo_work(parallel_env(), 20_000),
        "PettingZoo rps_v2": pettingzoo_work(pettingzoo.make("parallel", "classic/rps-v2"), 1000),
    }
    show(race(contenders), "steps")


def threads() -> None:
    """Print the speed of BatchEnv on two threads beside its speed on one."""
    os.sched_setaffinity(0, CORES[:2])
    contenders = {
        "BatchEnv, 16384 rooms, 2 threads, by the wall clock": batch_work(16384, 25, threads=2),
        "The same on 1 thread": batch_work(16384, 25),
    }
    show(race(contenders, clock=time.perf_counter), "steps")


def scaling() -> None:
    """Print BatchEnv's time per room and beat at three sizes, and its memory per room."""
    sizes = (1000, 10_000, 100_000)
    rates = race({f"{rooms:,} rooms": batch_work(rooms, 2_000_000 // rooms) for rooms in sizes})
    for name, own in rates.items():
        print(f"{name}: {1e9 / statistics.median(own):.0f} ns per room and beat")
    tracemalloc.start()
    env = BatchEnv(100_000)
    env.reset(seed=0)
    print(f"A room takes {tracemalloc.get_traced_memory()[0] / env.rooms:.0f} bytes\n")
    tracemalloc.stop()


def startup() -> None:
    """Print the time from starting Python to a first step, without and with compiled code."""
    code = "import coins_env; b = coins_env.BatchEnv(1); b.reset(); b.step([[0, 0]])"
    with tempfile.TemporaryDirectory() as cache:
        for label in ("First use, which compiles", "Afterwards"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)
            print(f"{label}: {time.perf_counter() - start:.1f} s by the wall clock to a first step")
    print()


SECTIONS = {
    run.__name__: run
    for run in (batch, classic, single, threads, scaling, startup, policies, native, sb3, recipes)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS)
    only = parser.parse_args().only
    if only:
        os.sched_setaffinity(0, CORES[:1])
        with observing(Observer()):  # or an endless run would announce how long it is
            SECTIONS[only]()
    else:  # a process each, so that no section runs beside the threads and memory of another's peer
        for name in SECTIONS:
            subprocess.run([sys.executable, "-m", __package__, "--only", name], check=True)
